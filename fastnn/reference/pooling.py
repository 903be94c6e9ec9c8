"""Max and average pooling. The stride defaults to the window's size."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ._out import copied_into
from .window import Padding, Size, Window, pooling_window

__all__ = ["avgpool2d_backward", "avgpool2d_forward", "maxpool2d_backward", "maxpool2d_forward"]


def maxpool2d_forward(
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """The largest value in each window; padding never wins."""
    return copied_into(out, max_pool(A, pooling_window(A.shape[1:], size, stride, padding)))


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
    window = pooling_window(A.shape[1:], size, stride, padding)
    return copied_into(out, max_pool_gradient(dout, A, max_pool(A, window), window))


def avgpool2d_forward(
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """The mean of each window; padding counts as zeros."""
    return copied_into(out, average_pool(A, pooling_window(A.shape[1:], size, stride, padding)))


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
    window = pooling_window(A.shape[1:], size, stride, padding)
    return copied_into(out, average_pool_gradient(dout, window))


def max_pool(A: np.ndarray, window: Window) -> np.ndarray:
    padded = window.padded(A, -np.inf)
    return reduce(np.maximum, (padded[pixels] for _, _, pixels in window.taps())).copy()


def max_pool_gradient(
    dout: np.ndarray, A: np.ndarray, maximum: np.ndarray, window: Window
) -> np.ndarray:
    padded = window.padded(A, -np.inf)
    dA, unclaimed = np.zeros_like(padded), dout.copy()
    for _, _, pixels in window.taps():
        claimed = unclaimed * (padded[pixels] == maximum)
        dA[pixels] += claimed
        unclaimed -= claimed
    return window.unpadded(dA)


def max_pool_with_winners(A: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Also the first place in each window that holds the maximum, or -1 if that is NaN."""
    maximum, padded = max_pool(A, window), window.padded(A, np.nan)
    winners = np.full_like(maximum, -1)
    for place, (_, _, pixels) in enumerate(window.taps()):
        winners[(winners < 0) & (padded[pixels] == maximum)] = place
    return maximum, winners


def gradient_of_winners(dout: np.ndarray, winners: np.ndarray, window: Window) -> np.ndarray:
    dA = _padded_zeros(dout, window)
    for place, (_, _, pixels) in enumerate(window.taps()):
        dA[pixels] += np.where(winners == place, dout, 0)
    return window.unpadded(dA)


def average_pool(A: np.ndarray, window: Window) -> np.ndarray:
    padded = window.padded(A)
    total = reduce(np.add, (padded[pixels] for _, _, pixels in window.taps()))
    return total / (window.size_y * window.size_x)


def average_pool_gradient(dout: np.ndarray, window: Window) -> np.ndarray:
    dA = _padded_zeros(dout, window)
    for _, _, pixels in window.taps():
        dA[pixels] += dout / (window.size_y * window.size_x)
    return window.unpadded(dA)


def _padded_zeros(dout: np.ndarray, window: Window) -> np.ndarray:
    shape = (len(dout), window.height, window.width, dout.shape[3])
    return window.padded(np.zeros(shape, dout.dtype))
