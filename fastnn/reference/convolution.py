"""Convolution: a dense layer for each position in the window, summed.

Images are (samples, height, width, channels) and W is (filters, height, width, channels).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ._out import copied_into
from .batchnorm import column_sums
from .window import Padding, Size, Window

__all__ = ["conv2d_backward", "conv2d_forward"]


def conv2d_forward(
    A: np.ndarray,
    W: np.ndarray,
    b: np.ndarray | None = None,
    stride: Size = 1,
    padding: Padding = "same",
    *,
    out: Any = None,
) -> np.ndarray:
    """Z[i, j] = Σ over (y, x) of A[i stride + y, j stride + x] W[:, y, x]ᵀ, plus b."""
    window = Window.over(A.shape[1:], (W.shape[1], W.shape[2]), stride, padding)
    return copied_into(out, convolve(A, W, b, window))


def conv2d_backward(
    dZ: np.ndarray,
    A: np.ndarray,
    W: np.ndarray,
    stride: Size = 1,
    padding: Padding = "same",
    *,
    out: Any = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dA, dW and db."""
    window = Window.over(A.shape[1:], (W.shape[1], W.shape[2]), stride, padding)
    dW, db = convolve_parameter_gradients(dZ, A, window)
    return copied_into(out, (convolve_input_gradient(dZ, W, window), dW, db))


def convolve(A: np.ndarray, W: np.ndarray, b: np.ndarray | None, window: Window) -> np.ndarray:
    padded = window.padded(A)
    Z = np.zeros((len(A), window.out_height, window.out_width, len(W)), A.dtype)
    for y, x, pixels in window.taps():
        Z += np.tensordot(padded[pixels], W[:, y, x].T, axes=1)
    return Z if b is None else Z + b


def convolve_input_gradient(dZ: np.ndarray, W: np.ndarray, window: Window) -> np.ndarray:
    dA = window.padded(np.zeros((len(dZ), window.height, window.width, W.shape[3]), dZ.dtype))
    for y, x, pixels in window.taps():
        dA[pixels] += np.tensordot(dZ, W[:, y, x], axes=1)
    return window.unpadded(dA)


def convolve_parameter_gradients(
    dZ: np.ndarray, A: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    padded = window.padded(A)
    dW = np.empty((dZ.shape[3], window.size_y, window.size_x, A.shape[3]), dZ.dtype)
    for y, x, pixels in window.taps():
        dW[:, y, x] = np.tensordot(dZ, padded[pixels], axes=([0, 1, 2], [0, 1, 2]))
    return dW, column_sums(dZ)
