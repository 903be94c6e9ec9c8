"""Inverted dropout: what is kept grows by 1 / (1 - p), so that inference needs no scaling."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import below_one
from ._out import copied_into
from .hashing import random_mask

__all__ = ["dropout_backward", "dropout_forward"]


def dropout_forward(
    A: np.ndarray, p: float, seed: int = 0, *, mask: np.ndarray | None = None, out: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns A ∘ M / (1 - p) and the mask M, which is drawn from `seed` unless it is given."""
    p = below_one("p", p)
    mask = random_mask(A.shape, p, seed) if mask is None else np.asarray(mask, dtype=bool)
    return copied_into(out, (A * mask * (1 / (1 - p)), mask))


def dropout_backward(
    dout: np.ndarray, mask: np.ndarray, p: float, *, out: Any = None
) -> np.ndarray:
    """dA = dout ∘ M / (1 - p)"""
    return dropout_forward(dout, p, mask=mask, out=None if out is None else (out, None))[0]
