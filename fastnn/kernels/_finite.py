"""Looks through a large array for NaN and infinity, on every core."""

from __future__ import annotations

import numpy as np

from ._arrays import FLOAT32, FLOAT64
from ._running import ELEMENT, LINE, run

LINES_AT_A_TIME = 2**16  # so that Ctrl-C is heard


def is_surely_finite(X: np.ndarray, dtype: np.dtype) -> bool:
    """True if every value is finite, even as `dtype`. False may also mean "look more closely"."""
    if X.dtype not in (FLOAT32, FLOAT64) or not (X.flags.forc and X.flags.aligned):
        return False
    # This many times a float64 overflows a little before the float64 itself overflows float32.
    scale = 2.0**897 if X.itemsize > dtype.itemsize else 1.0
    flat, whole = X.ravel("K"), X.size // LINE * LINE
    lines = flat[:whole].reshape(-1, LINE)
    parts = [lines[i : i + LINES_AT_A_TIME] for i in range(0, len(lines), LINES_AT_A_TIME)]
    if whole < X.size:
        parts.append(flat[None, whole:])
    return all(
        run("check_finite", b"r", (part,), len(part), part.size * ELEMENT // 4, (scale,)) == 0
        for part in parts
    )
