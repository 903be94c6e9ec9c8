"""Moving values about: what flattening, concatenation and residual connections need."""

from __future__ import annotations

import numpy as np

__all__: list[str] = []  # nothing here is public


def reshape(A: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return A.reshape(len(A), *shape)


def add(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return A + B


def concatenate(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, axis=-1)


def take_columns(A: np.ndarray, first: int, count: int) -> np.ndarray:
    return A[..., first : first + count]
