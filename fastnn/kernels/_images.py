"""Convolution and pooling.

Images are (samples, height, width, channels) and W is (filters, height, width, channels).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._ops import images
from ..reference.window import Padding, Size, Window, pooling_window
from ._arrays import expect, floats, numbers
from ._calling import call

__all__ = [
    "avgpool2d_backward",
    "avgpool2d_forward",
    "conv2d_backward",
    "conv2d_forward",
    "maxpool2d_backward",
    "maxpool2d_forward",
]


def _axes_after_first(name: str, X: Any, first: str) -> tuple[int, ...]:
    shape = numbers(name, X).shape
    if len(shape) != 4:
        raise ValueError(
            f"{name} must have the axes ({first}, height, width, channels), not {shape}"
        )
    return shape[1:]


def _within_limits(window: Window) -> Window:
    if max(window) >= 2**31:  # the kernels multiply two of these
        raise ValueError("an image's size, a window, a stride and padding must be less than 2**31")
    return window


def _filter_window(A: Any, W: Any, stride: Size, padding: Padding) -> Window:
    image, (height, width, _) = (
        _axes_after_first("A", A, "samples"),
        _axes_after_first("W", W, "filters"),
    )
    return _within_limits(Window.over(image, (height, width), stride, padding))


def _pooling_window(A: Any, size: Size, stride: Size | None, padding: Padding) -> Window:
    image = _axes_after_first("A", A, "samples")
    return _within_limits(pooling_window(image, size, stride, padding))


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
    inputs, window = (A, W) if b is None else (A, W, b), _filter_window(A, W, stride, padding)
    return call(images.convolve, inputs, out, transposed=True, window=window)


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
    window = _filter_window(A, W, stride, padding)
    return call(images.convolve_backward, (dZ, A, W), out, transposed=True, window=window)


def maxpool2d_forward(
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """The largest value in each window; padding never wins."""
    return call(images.max_pool, (A,), out, window=_pooling_window(A, size, stride, padding))


def maxpool2d_backward(
    dout: np.ndarray,
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """dA: the first pixel that holds a window's maximum takes that window's gradient."""
    (dout, A), window = floats(("dout", "A"), (dout, A)), _pooling_window(A, size, stride, padding)
    maximum = call(images.max_pool, (A,), None, window=window)
    return call(images.max_pool_gradient, (dout, A, maximum), out, window=window)


def avgpool2d_forward(
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """The mean of each window; padding counts as zeros."""
    return call(images.average_pool, (A,), out, window=_pooling_window(A, size, stride, padding))


def avgpool2d_backward(
    dout: np.ndarray,
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """dA: each window's gradient, spread evenly over its pixels. Only A's shape matters."""
    (dout, A), window = floats(("dout", "A"), (dout, A)), _pooling_window(A, size, stride, padding)
    expect("dout", dout, (len(A), *window[2:4], A.shape[3]), "that of the pooled images")
    return call(images.average_pool_gradient, (dout,), out, window=window)
