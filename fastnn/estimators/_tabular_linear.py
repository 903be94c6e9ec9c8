"""A straight line through the numbers, fitted before a network, which learns what it leaves.

A network levels off where its training rows end. The line goes on, and so follows a trend.
"""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import RidgeCV

from ._table import Table
from ._tabular_inputs import Encoder
from ._tabular_rows import Rows, chunks


def fit_slopes(encoder: Encoder, rows: Rows, weights: np.ndarray) -> np.ndarray:
    """Ridge regression, with the penalty that predicts left-out rows best."""
    inputs = len(encoder.varying)
    most = np.clip(10**10 // inputs**2, 1_000, 20_000)  # the cost is rows × inputs²
    some = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:most]
    X = encoder.linear_inputs(rows.table[some])
    y = rows.targets[some].clip(-10, 10).astype(np.float64)
    scales = X.std(axis=0) + 0.1
    ridge = RidgeCV(np.logspace(-1, 5, 7)).fit(X / scales, y, weights[some] / weights[some].mean())
    return (ridge.coef_.reshape(rows.outputs, inputs) / scales).T


def linear_path(encoder: Encoder, table: Table, slopes: np.ndarray) -> np.ndarray:
    """Return shape (rows, outputs). Unlike `@`, einsum has the same bits on any threads."""
    parts = (encoder.linear_inputs(table[part]) for part in chunks(len(table), len(slopes)))
    return np.vstack([np.einsum("ij,jk", X, slopes) for X in parts])
