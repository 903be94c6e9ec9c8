"""A straight line through the numbers, fitted before a network, which learns what it leaves.

A network levels off where its training rows end. The line goes on, and so follows a trend. Slopes
have the shape (3, inputs, outputs): within the range of the training rows, below it and above it.
"""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import RidgeCV

from ._table import Table
from ._tabular_inputs import Encoder
from ._tabular_rows import Rows, chunks

MOST_OPTIMISM = 0.05  # of y's variance; beyond this the line has learnt its rows by heart


def fit_slopes(encoder: Encoder, rows: Rows, weights: np.ndarray) -> np.ndarray | None:
    """Ridge regression, with the penalty that predicts left-out rows best."""
    inputs = len(encoder.varying)
    most = np.clip(10**10 // inputs**2, 1_000, 20_000)  # the cost is rows × inputs²
    some = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:most]
    X, weights = encoder.linear_inputs(rows.table[some]), weights[some] / weights[some].mean()
    y = rows.targets[some].clip(-10, 10).astype(np.float64)
    scales = X.std(axis=0) + 0.1
    ridge = RidgeCV(np.logspace(-1, 5, 7)).fit(X / scales, y, weights)
    residuals = y - ridge.predict(X / scales).reshape(y.shape)
    optimism = -ridge.best_score_ - np.mean(weights[:, None] * residuals**2)
    if optimism > MOST_OPTIMISM * y.var():
        return None
    slopes = (ridge.coef_.reshape(rows.outputs, inputs) / scales).T

    # A trend may have ended. So it goes on no faster than in the last quarter of the rows.
    low, high = np.quantile(X, [0.25, 0.75], axis=0)
    ends = [_slopes_of(residuals, X, weights[:, None] * outer) for outer in (low >= X, high <= X)]
    limits = np.minimum(slopes, 0), np.maximum(slopes, 0)
    return np.array([slopes, *(np.clip(slopes + change, *limits) for change in ends)])


def _slopes_of(y: np.ndarray, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Those of each column of y on each column of X alone, which has its own weights."""
    X = X - np.average(X, axis=0, weights=weights)
    return (weights * X).T @ y / (np.sum(weights * X**2, axis=0)[:, None] + 1e-9)


def linear_path(encoder: Encoder, table: Table, slopes: np.ndarray) -> np.ndarray:
    """Return shape (rows, outputs). Unlike `@`, einsum has the same bits on any threads."""
    parts, (low, high) = [], encoder.linear_range
    for part in chunks(len(table), 3 * len(low)):
        X = encoder.linear_inputs(table[part])
        pieces = np.hstack([X.clip(low, high), np.minimum(X - low, 0), np.maximum(X - high, 0)])
        parts.append(np.einsum("ij,jk", pieces, slopes.reshape(3 * len(low), -1)))
    return np.vstack(parts)
