# The compiled kernels and the loop that runs them.
#
# setup.py compiles this file once for each instruction set and precision, which fix the types
# `real` and `vec`. A kernel is a plain function of matrices and knows nothing of threads:
# stages.pxi hands it one block of rows or columns at a time.
#
# Rows are padded to whole vectors, so loops need no remainders. Padding is finite in activations
# and zero in parameters and gradients, and it never mixes with real columns.

include "matrix.pxi"
include "rows.pxi"
include "shuffling.pxi"
include "dense.pxi"
include "bundles.pxi"
include "activations.pxi"
include "batchnorm.pxi"
include "layernorm.pxi"
include "dropout.pxi"
include "patches.pxi"
include "convolution.pxi"
include "pooling.pxi"
include "losses.pxi"
include "penalties.pxi"
include "updates.pxi"
include "sending.pxi"
include "dispatch.pxi"
include "stages.pxi"
include "balance.pxi"
include "replay.pxi"
include "boundary.pxi"
