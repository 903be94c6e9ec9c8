"""The optional `out=` argument, kept out of the formulas."""

from __future__ import annotations

from typing import Any

import numpy as np


def deliver(result: Any, out: Any) -> Any:
    """Returns the result, copied into `out` if given.

    For several results, `out` is an array for the first or a tuple with an array or None for each.
    """
    if out is None:
        return result
    if isinstance(result, tuple):
        targets = out if isinstance(out, tuple) else (out,) + (None,) * (len(result) - 1)
        return tuple(deliver(part, target) for part, target in zip(result, targets, strict=True))
    if out.shape != np.shape(result):
        raise ValueError(f"out has shape {out.shape}, but the result has {np.shape(result)}")
    out[...] = result
    return out
