"""Looks through a large array for NaN and infinity, on every core."""

from __future__ import annotations

import numpy as np

from .._compiler.direct import run_on_elements
from .._ops.batches import check_finite

AT_A_TIME = 2**24  # elements, so that Ctrl-C is heard
FEW = 2**15  # up to here, NumPy is done before a kernel would be planned


def is_surely_finite(X: np.ndarray, dtype: np.dtype) -> bool:
    """True if every value is finite, even as `dtype`. False may also mean "look more closely"."""
    if X.dtype not in (np.float32, np.float64) or not (X.flags.forc and X.flags.aligned):
        return False
    if X.size <= FEW:
        return not X.size or bool(np.abs(X).max() <= np.finfo(dtype).max)
    # This many times a float64 overflows a little before the float64 itself overflows float32.
    scale, flat = 2.0**897 if X.itemsize > dtype.itemsize else 1.0, X.ravel("K")
    parts = (flat[first : first + AT_A_TIME] for first in range(0, X.size, AT_A_TIME))
    return all(run_on_elements(check_finite, [part], scale=scale) == 0 for part in parts)
