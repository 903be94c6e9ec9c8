"""The dense layer. Rows are samples, and W has shape (out, in)."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._out import copied_into

__all__ = ["dense_backward", "dense_forward"]


def dense_forward(
    A: np.ndarray, W: np.ndarray, b: np.ndarray | None = None, *, out: Any = None
) -> np.ndarray:
    """Z = A Wᵀ + b"""
    Z = A @ W.T
    return copied_into(out, Z if b is None else Z + b)


def dense_backward(
    dZ: np.ndarray, A: np.ndarray, W: np.ndarray, *, out: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dA = dZ W, dW = dZᵀ A and db = dZᵀ 1."""
    return copied_into(out, (dense_input_gradient(dZ, W), *dense_parameter_gradients(dZ, A)))


def dense_input_gradient(dZ: np.ndarray, W: np.ndarray) -> np.ndarray:
    return dZ @ W


def dense_parameter_gradients(dZ: np.ndarray, A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dZ, A = dZ.reshape(-1, dZ.shape[-1]), A.reshape(-1, A.shape[-1])  # any leading axes are rows
    return dZ.T @ A, dZ.sum(axis=0)
