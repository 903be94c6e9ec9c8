"""Notices validation rows that have missed the scaler which the training rows went through.

A `Pipeline` hands `X_val` to its last step untransformed. A scaler leaves an exact mark on the rows
that it was fitted to, such as a mean of 0, and raw rows then lie further off than drift takes them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import row_norms

EXACT = 1e-5  # a scaler's mark survives float32 to about this
FAR = 7.0  # standard deviations, on average over a row; a steady trend stays under 4
FAR_IF_ROUND = 1.5  # raw numbers are often round, and scaled ones are not
MOST_COLUMNS = 128  # of a wider table, evenly spaced ones stand for all
MOST_CELLS = 2**22

ROUTING = (
    "A Pipeline passes X_val on untransformed, unless it is routed: call "
    "sklearn.set_config(enable_metadata_routing=True), make the pipeline with "
    'make_pipeline(scaler, model.set_fit_request(X_val=True, y_val=True), transform_input=["X_val"]'
    "), and call its fit(X, y, X_val=X_val, y_val=y_val). Outside a pipeline, give "
    "X_val=scaler.transform(X_val)."
)


def require_same_scale(X: Any, X_val: Any) -> None:
    """Raises where `X` is exactly scaled and `X_val` plainly is not.

    Both are numeric arrays or CSR matrices with the same columns. NaN marks a missing value.
    """
    if X.ndim != 2 or 0 in (*X.shape, *X_val.shape):
        return
    if sign := _unscaled_rows(X, X_val) or _unscaled_columns(*_some_columns(X, X_val)):
        raise ValueError(f"X has been scaled, but X_val has not: {sign}. {ROUTING}")


def _unscaled_rows(X: Any, X_val: Any) -> str | None:
    """`Normalizer` gives every row a size of 1, by one of three norms."""
    for norm in (row_norms, lambda A: abs(A).sum(axis=1), lambda A: abs(A).max(axis=1)):
        sizes, val_sizes = (_dense(norm(_some_rows(A))).ravel() for A in (X, X_val))
        sizes, val_sizes = sizes[sizes > 0], val_sizes[val_sizes > 0]
        if X.shape[1] > 1 and len(sizes) and len(val_sizes) and _is(sizes, 1).all():
            typical = np.median(val_sizes)
            if not 0.5 <= typical <= 2:
                return f"rows have a norm of 1 in X, and of about {typical:.3g} in X_val"
    return None


def _unscaled_columns(X: np.ndarray, X_val: np.ndarray) -> str | None:
    varies = np.fmax.reduce(X) > np.fmin.reduce(X)
    usable = varies & np.any(X % 1 > 0, axis=0)  # counts and flags bear marks by chance
    X, X_val = X[:, usable], X_val[:, usable]
    if not usable.any():
        return None
    low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    mean, std = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
    lower, median, upper = np.nanquantile(X, [0.25, 0.5, 0.75], axis=0)
    spans_all = _is(low, low.min()) & _is(high, high.max())
    centred = _is(mean / std, 0) | (_is(median, 0) & _is(upper - lower, 1))  # PCA centres too
    scaled = centred | _is(std, 1) | _is(np.maximum(-low, high), 1)
    scaled |= spans_all & (spans_all.sum() > 1)
    if not scaled.any():
        return None

    outside = (X_val < low) | (X_val > high)
    distances = np.where(outside, abs(X_val - mean) / std, 0)[:, scaled]
    distance = np.median(distances.mean(axis=1))
    if distance > FAR or (
        distance > FAR_IF_ROUND and _only_val_is_round(X[:, scaled], X_val[:, scaled])
    ):
        return f"its values lie {distance:.3g} standard deviations from those of X"
    if centred.any() and _huddles(X[:, centred] / std[centred], X_val[:, centred] / std[centred]):
        return "its values lie far closer to 0 than those of X"
    return None


def _huddles(X: np.ndarray, X_val: np.ndarray) -> bool:
    """Whether all validation rows fit into a small cube around 0 that few training rows do."""
    reach = np.nan_to_num(abs(X_val)).max()
    inside = ~np.any(abs(X) > reach, axis=1)
    return len(np.unique(X_val, axis=0)) >= 10 and reach < 1 + EXACT and inside.mean() < 0.1


def _only_val_is_round(X: np.ndarray, X_val: np.ndarray) -> bool:
    """In half of the columns, and in more than one, which could be a grid."""
    pairs = zip(X.T, X_val.T, strict=True)
    count = sum(_round_share(val) > 0.9 and _round_share(train) < 0.5 for train, val in pairs)
    return count >= max(2, X.shape[1] / 2)


def _round_share(values: np.ndarray) -> float:
    """The share of the distinct values that have three decimals at most."""
    distinct = np.unique(values[np.isfinite(values)])
    return np.isclose(distinct, distinct.round(3), rtol=2e-7, atol=0).sum() / max(1, len(distinct))


def _is(values: np.ndarray, mark: float) -> np.ndarray:
    return abs(values - mark) < EXACT


def _some_rows(A: Any) -> Any:
    return A[:: 1 + A.shape[0] // 256].astype(np.float64)


def _some_columns(X: Any, X_val: Any) -> tuple[np.ndarray, np.ndarray]:
    """A mark is exact only over all rows, so it is columns that are left out."""
    count = min(X.shape[1], MOST_COLUMNS, max(8, MOST_CELLS // X.shape[0]))
    columns = np.linspace(0, X.shape[1] - 1, count).astype(int)
    return _dense(X[:, columns]), _dense(X_val[:, columns])


def _dense(A: Any) -> np.ndarray:
    return np.asarray(A.toarray() if scipy.sparse.issparse(A) else A, np.float64)
