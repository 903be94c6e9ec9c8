"""The built-in losses of many epochs' outputs at once, with the bits of one at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.sources import Dataset
from ..losses import MAE, MSE, AnyLoss, BinaryCrossEntropy, CrossEntropy, Huber, Poisson
from ..reference.losses import log_softmax

SUMMED_AT_ONCE = 8192  # NumPy converts more terms than this to float64, and sums them, in parts


def _huber(Z: np.ndarray, y: np.ndarray, delta: float) -> np.ndarray:
    clipped = np.clip(Z - y, -delta, delta)
    return clipped * (Z - y - clipped / 2)


def _cross_entropy(Z: np.ndarray, y: np.ndarray, label_smoothing: float) -> np.ndarray:
    classes = Z.shape[-1]
    if y.shape[-1] != classes:
        y = (y == np.arange(classes)).astype(Z.dtype)
    if label_smoothing:
        y = y * (1 - label_smoothing) + label_smoothing / classes
    return -(y * log_softmax(Z)).sum(axis=-1, keepdims=True)


# What `fastnn.reference` takes the mean of.
TERMS: dict[type, Callable[..., np.ndarray]] = {
    MSE: lambda Z, y: (Z - y) ** 2,
    MAE: lambda Z, y: np.abs(Z - y),
    Huber: _huber,
    Poisson: lambda Z, y: np.exp(Z) - y * Z,
    BinaryCrossEntropy: lambda Z, y: np.maximum(Z, 0) - Z * y + np.log1p(np.exp(-np.abs(Z))),
    CrossEntropy: _cross_entropy,
}


def stacked_losses(loss: AnyLoss | Any, Z: np.ndarray, data: Dataset) -> list[float] | None:
    """Z is (epochs, rows, outputs). None for a loss or a shape that must go one at a time."""
    ignores_some = getattr(loss, "ignore_index", None) is not None
    if type(loss) not in TERMS or ignores_some or Z.ndim != 3 or Z[0].size > SUMMED_AT_ONCE:
        return None
    assert data.targets is not None
    rows = data.all_rows()
    with np.errstate(all="ignore"):
        y = np.ascontiguousarray(data.targets.take(rows).reshape(data.rows, -1), Z.dtype)
        terms = TERMS[type(loss)](Z, y, **loss._settings())  # type: ignore[union-attr]
        if data.weights is not None:
            weights = data.weights.take(rows).reshape(-1, 1)
            terms = np.where(weights == 0, 0, terms) * weights
        means = terms.reshape(len(Z), -1).astype(np.float64).mean(axis=1)
        return (means * data.rows / data.rows).tolist()  # `evaluate` rounds so, for its chunks
