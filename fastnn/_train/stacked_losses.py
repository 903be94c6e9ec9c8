"""The built-in losses of many epochs' outputs at once, with the bits of one at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.sources import Dataset
from ..losses import MAE, MSE, AnyLoss, BinaryCrossEntropy, CrossEntropy, Huber, Poisson
from ..reference import losses as reference

SUMMED_AT_ONCE = 8192  # NumPy converts more terms than this to float64, and sums them, in parts


def _cross_entropy(Z: np.ndarray, y: np.ndarray, label_smoothing: float) -> np.ndarray:
    shares = reference.class_shares(Z, y, label_smoothing)
    return reference.cross_entropy_terms(reference.log_softmax(Z), shares)


TERMS: dict[type, Callable[..., np.ndarray]] = {
    MSE: reference.mse_terms,
    MAE: reference.mae_terms,
    Huber: reference.huber_terms,
    Poisson: reference.poisson_terms,
    BinaryCrossEntropy: reference.binary_cross_entropy_terms,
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
