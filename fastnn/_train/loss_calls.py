"""Calls a loss of any kind on arrays."""

from __future__ import annotations

import copy
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..losses import RowLoss, runs_natively

# Arrays with a value for each row that a user's loss has kept on `self`.
_BATCHES: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def without_batch(loss: Any) -> Any:
    """The loss as it may be stored: without the training rows that it was last given."""
    if names := [k for k, v in getattr(loss, "__dict__", {}).items() if id(v) in _BATCHES]:
        loss = copy.copy(loss)
        vars(loss).update(dict.fromkeys(names))
    return loss


def loss_value(loss: Any, out: Any, y: Any, weights: np.ndarray | None) -> float:
    if isinstance(loss, RowLoss):
        return loss._on_arrays(out, y, weights, with_gradient=False)[0]
    return call_loss(loss, out.copy(), y, weights)[0]


def call_loss(loss: Any, out: Any, y: Any, weights: np.ndarray | None) -> tuple[float, Any]:
    """Calls any loss on targets that have been checked."""
    if isinstance(loss, RowLoss):
        return loss(out, y, weights)
    if runs_natively(loss):
        return loss._compute(out, y, weights)
    y = np.array(y, dtype=out.dtype if y.dtype.kind == "f" else None)
    y = y[..., None] if out.shape == (*y.shape, 1) else y  # or `out - y` would cross the rows
    held = dict(getattr(loss, "__dict__", {}))
    result = loss(out, y) if weights is None else loss(out, y, sample_weight=weights)
    for name, kept in getattr(loss, "__dict__", {}).items():
        is_new = isinstance(kept, np.ndarray) and kept is not held.get(name)
        if is_new and (kept is y or kept.shape == out.shape):
            _BATCHES[id(kept)] = kept
    if not isinstance(result, tuple) or len(result) != 2 or np.shape(result[1]) != out.shape:
        raise ValueError(
            f"a loss must return (value, gradient), the gradient of shape {out.shape}. To have it "
            "differentiated, give one value for each row, in RowLoss(function)"
        )
    return float(result[0]), np.asarray(result[1])
