"""Convolution and pooling.

Images are (samples, height, width, channels) and W is (filters, height, width, channels). The
kernels see a matrix with a row for each pixel, and W as a matrix with a column for each filter.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..reference._out import deliver
from ..reference.window import Padding, Size, Window, pooling_window
from ._arrays import Shape, expect, expect_axes, floats, matrix, room, rooms
from ._running import ELEMENT, TASK_ROWS, column_sums, run, run_sums, tasks_for


def _image_shape(A: np.ndarray) -> Shape:
    expect_axes("A", A, "samples", "height", "width", "channels")
    return A.shape[1:]


def _output_shape(A: np.ndarray, window: Window, channels: int) -> Shape:
    if max(window) >= 2**31:  # the kernels multiply two of these
        raise ValueError("an image's size, a window, a stride and padding must be less than 2**31")
    return len(A), window.out_height, window.out_width, channels


def _filter_window(A: np.ndarray, W: np.ndarray, stride: Size, padding: Padding) -> Window:
    image = _image_shape(A)
    expect_axes("W", W, "filters", "height", "width", "channels")
    expect("W", W, (*W.shape[:3], image[2]), "with as many channels as A")
    return Window.over(image, (W.shape[1], W.shape[2]), stride, padding)


def _by_filter(W: np.ndarray) -> np.ndarray:
    return W.reshape(len(W), -1).T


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
    if b is None:
        A, W = floats("A W", A, W)
    else:
        A, W, b = floats("A W b", A, W, b)
    window = _filter_window(A, W, stride, padding)
    if b is not None:
        expect("b", b, (len(W),), "a value for each filter")
    Z = room(out, _output_shape(A, window, len(W)), A.dtype, (A, W, b))
    operands = (matrix(A), _by_filter(W), b, matrix(Z))
    run("convolution", b"r--R", operands, len(A), Z.size * W[0].size, (*window,))
    return deliver(Z, out)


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
    dZ, A, W = inputs = floats("dZ A W", dZ, A, W)
    window = _filter_window(A, W, stride, padding)
    expect("dZ", dZ, _output_shape(A, window, len(W)), "that of the convolution's output")
    dA, dW, db = results = rooms(out, (A.shape, W.shape, (len(W),)), inputs)
    dZ, samples, work = matrix(dZ), len(A), dZ.size * W[0].size

    operands = (dZ, _by_filter(W), matrix(dA))
    run("convolution_input_gradient", b"r-R", operands, samples, work, (*window,))
    tasks = min(samples, tasks_for(len(dZ), max(TASK_ROWS, W[0].size)))
    both, sums = (matrix(A), dZ), (_by_filter(dW),)
    run_sums("convolution_weight_gradient", b"rrP", both, sums, samples, tasks, work, (*window,))
    column_sums(dZ, db)
    return deliver(results, out)


def _run_pooling(kernel: str, window: Window, *images: np.ndarray) -> None:
    splits = b"r" * (len(images) - 1) + b"R"
    work = (images[0].size + images[-1].size) * ELEMENT
    run(kernel, splits, tuple(map(matrix, images)), len(images[0]), work, (*window,))


def _pool(kernel: str, A: Any, geometry: tuple, out: Any) -> np.ndarray:
    (A,) = floats("A", A)
    window = pooling_window(_image_shape(A), *geometry)
    pooled = room(out, _output_shape(A, window, A.shape[3]), A.dtype, (A,))
    _run_pooling(kernel, window, A, pooled)
    return deliver(pooled, out)


def _pool_gradient(kernel: str, dout: Any, A: Any, geometry: tuple, out: Any) -> np.ndarray:
    dout, A = inputs = floats("dout A", dout, A)
    window = pooling_window(_image_shape(A), *geometry)
    expect("dout", dout, _output_shape(A, window, A.shape[3]), "that of the pooled images")
    dA = room(out, A.shape, A.dtype, inputs)
    forward_pass = (A, _pool(kernel, A, geometry, None)) if kernel == "max_pool" else ()
    _run_pooling(f"{kernel}_gradient", window, dout, *forward_pass, dA)
    return deliver(dA, out)


def maxpool2d_forward(
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """The largest value in each window; padding never wins."""
    return _pool("max_pool", A, (size, stride, padding), out)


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
    return _pool_gradient("max_pool", dout, A, (size, stride, padding), out)


def avgpool2d_forward(
    A: np.ndarray,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    *,
    out: Any = None,
) -> np.ndarray:
    """The mean of each window; padding counts as zeros."""
    return _pool("average_pool", A, (size, stride, padding), out)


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
    return _pool_gradient("average_pool", dout, A, (size, stride, padding), out)
