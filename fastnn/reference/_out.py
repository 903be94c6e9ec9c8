"""The optional `out=` argument, kept out of the formulas."""

from __future__ import annotations

from typing import Any

import numpy as np


def copied_into(out: Any, result: Any) -> Any:
    """Returns the result, copied into `out` if given.

    For several results, `out` is an array for the first or a tuple with an array or None for each.
    """
    if out is None or out is result:
        return result
    if isinstance(result, tuple):
        targets = out if isinstance(out, tuple) else (out,) + (None,) * (len(result) - 1)
        return tuple(copied_into(*pair) for pair in zip(targets, result, strict=True))
    if out.shape != np.shape(result):
        raise ValueError(f"out has shape {out.shape}, but the result has {np.shape(result)}")
    out[...] = result
    return out
