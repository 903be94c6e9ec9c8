"""A line through the numbers, fitted before a network, which learns what it leaves.

A network levels off where its training rows end. The line goes on, and so follows a trend. Each
number has six slopes: below the training rows, in each quarter of them, and above them.
"""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import RidgeCV

from ._table import Table
from ._tabular_inputs import Encoder
from ._tabular_rows import Rows, chunks

BENDS = np.array([[-np.inf], [-0.5], [0], [0.5], [np.inf]])  # in interquartile ranges
MOST_OPTIMISM = 0.05  # of y's variance; beyond this the line has learnt its rows by heart


def fit_slopes(encoder: Encoder, rows: Rows, weights: np.ndarray) -> np.ndarray | None:
    """Ridge regression; only what may trend can bend. Returns shape (6, inputs, outputs)."""
    bends = encoder.scale.may_trend > 0
    width = len(bends) + 4 * bends.sum()
    most = np.clip(10**10 // width**2, 1_000, 20_000)  # the cost is rows × width²
    some = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:most]
    pieces, weights = _pieces(encoder, rows.table[some]), weights[some] / weights[some].mean()
    straight = pieces.sum(axis=1)
    scales = straight.std(axis=0) + 0.1
    X = np.hstack([straight / scales, pieces[:, 1:5, bends].reshape(len(some), -1)])
    y = rows.targets[some].clip(-10, 10).astype(np.float64)
    ridge = RidgeCV(np.logspace(-1, 5, 7)).fit(X, y, weights)  # judged on left-out rows
    own_error = np.mean(weights[:, None] * (y - ridge.predict(X).reshape(y.shape)) ** 2)
    if -ridge.best_score_ - own_error > MOST_OPTIMISM * y.var():
        return None

    common, bent = np.split(ridge.coef_.reshape(rows.outputs, width).T, [len(bends)])
    slopes = np.tile(common / scales[:, None], (6, 1, 1))
    slopes[1:5, bends] += bent.reshape(4, -1, rows.outputs)
    # A trend may have ended, or be a passing swing: go on at the lesser of last and overall slope.
    overall = np.average(slopes[1:5], 0, _lengths(encoder)[..., None] * np.ones(rows.outputs))
    slopes[[0, 5]] = slopes[[1, 4]].clip(np.minimum(overall, 0), np.maximum(overall, 0))
    return slopes


def linear_path(encoder: Encoder, table: Table, slopes: np.ndarray) -> np.ndarray:
    """Return shape (rows, outputs). Unlike `@`, einsum has the same bits on any threads."""
    slopes = slopes.reshape(-1, slopes.shape[-1])
    parts = (_pieces(encoder, table[part]) for part in chunks(len(table), len(slopes)))
    return np.vstack([np.einsum("ij,jk", X.reshape(len(X), -1), slopes) for X in parts])


def _pieces(encoder: Encoder, table: Table) -> np.ndarray:
    """Return how much of each number lies in each stretch, with shape (rows, 6, inputs)."""
    X, bends = encoder.linear_inputs(table)[:, None], BENDS.clip(*encoder.linear_range)
    starts, ends = np.insert(bends, 0, -np.inf, axis=0), np.insert(bends, 5, np.inf, axis=0)
    return X.clip(starts, ends) - np.clip(0, starts, ends)


def _lengths(encoder: Encoder) -> np.ndarray:
    return np.diff(BENDS.clip(*encoder.linear_range), axis=0) + 1e-9
