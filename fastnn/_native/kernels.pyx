# The compiled kernels and the loop that runs them. Start with dense.pxi, batchnorm.pxi or
# dropout.pxi, each beside its twin in fastnn/reference/.
#
# setup.py compiles this file once for each instruction set and precision, which fix two types:
# `real`, and `vec`, a SIMD register of reals. A kernel is a plain function of matrices and knows
# nothing of threads: stages.pxi hands it one block of rows or columns at a time. It reads its `In`
# matrices and writes its `Out` ones; one whose `data` is NULL is absent.
#
# Rows are padded to whole vectors, so loops need no remainders. Padding is finite in activations
# and zero in parameters and gradients, and it never mixes with real columns.

include "matrix.pxi"
include "sums.pxi"
include "arithmetic.pxi"
include "functions.pxi"
include "reductions.pxi"
include "moving.pxi"
include "lookups.pxi"
include "products.pxi"
include "rows.pxi"
include "shuffling.pxi"
include "dense.pxi"
include "sparse_input.pxi"
include "bundles.pxi"
include "activations.pxi"
include "batchnorm.pxi"
include "batchnorm_by_rows.pxi"
include "layernorm.pxi"
include "dropout.pxi"
include "patches.pxi"
include "convolution.pxi"
include "winograd.pxi"
include "pooling.pxi"
include "losses.pxi"
include "penalties.pxi"
include "updates.pxi"
include "dispatch.pxi"  # written at build time; see signatures.py
include "stages.pxi"
include "replay.pxi"
include "plans.pxi"
include "calling.pxi"
