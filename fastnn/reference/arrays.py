"""Those of the ops behind a module's NumPy that are not themselves functions of NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

__all__: list[str] = []  # nothing here is public

Shape = tuple[int, ...]
Spans = tuple[range | None, ...]  # the positions to take along each axis; None is all of them


def share_if_larger(A: np.ndarray, B: np.ndarray, C: np.ndarray) -> np.ndarray:
    """B's share of the gradient A of maximum(B, C). A tie gives each a half."""
    return np.where(B > C, A, np.where(B == C, A / 2, 0))


def softmax(Z: np.ndarray) -> np.ndarray:
    exponentials = np.exp(Z - Z.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sum_to(A: np.ndarray, shape: Shape) -> np.ndarray:
    """Undoes broadcasting from this shape, by adding up the copies."""
    return A.sum(axis=_spread_axes(A, shape)).reshape(shape)


def max_to(A: np.ndarray, shape: Shape) -> np.ndarray:
    return A.max(axis=_spread_axes(A, shape)).reshape(shape)


def _spread_axes(A: np.ndarray, shape: Shape) -> tuple[int, ...]:
    padded = (1,) * (A.ndim - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(padded) if size == 1)


def as_slices(spans: Spans) -> tuple[slice, ...]:
    return tuple(
        slice(None) if s is None else slice(s.start, s.stop if s.stop >= 0 else None, s.step)
        for s in spans
    )


def cut(A: np.ndarray, spans: Spans) -> np.ndarray:
    return A[as_slices(spans)]


def assemble(*parts: np.ndarray, places: tuple[Spans, ...], shape: Shape) -> np.ndarray:
    """Zeros, with each part added in at its place."""
    out = np.zeros(shape, parts[0].dtype)
    for part, spans in zip(parts, places, strict=True):
        out[as_slices(spans)] += part
    return out


def look_up(A: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
    return np.take(A, indices.astype(np.intp), axis)


def add_at(d: np.ndarray, indices: np.ndarray, axis: int, shape: Shape) -> np.ndarray:
    """Zeros, with each of d's values added in where `look_up` would find it."""
    out = np.zeros(shape, d.dtype)
    places: Any = (slice(None),) * axis + (indices.astype(np.intp),)
    np.add.at(out, places, d)
    return out


def times_matrix(A: np.ndarray, B: np.ndarray, transposed: bool) -> np.ndarray:
    return A @ (B.T if transposed else B)


def outer_sum(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Aᵀ B, where all but the last axis count as rows."""
    return A.reshape(-1, A.shape[-1]).T @ B.reshape(-1, B.shape[-1])


def stacked_product(A: np.ndarray, B: np.ndarray, swap_a: bool, swap_b: bool) -> np.ndarray:
    return (A.swapaxes(-1, -2) if swap_a else A) @ (B.swapaxes(-1, -2) if swap_b else B)


def grouped_product(A: np.ndarray, B: np.ndarray, transposed: bool) -> np.ndarray:
    """B is a stack of matrices, and each sample of A has one row for each of them."""
    return stacked_product(A, B, False, transposed)


def grouped_outer_sum(A: np.ndarray, B: np.ndarray, shape: Shape) -> np.ndarray:
    """An `outer_sum` for each matrix of a stack with this shape."""
    A, B = (np.moveaxis(X.reshape(-1, *shape[:-2], X.shape[-1]), 0, -2) for X in (A, B))
    return stacked_product(A, B, True, False)
