"""Convolution and pooling. The kernels see an image as a matrix with a row for each pixel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.op import Op
from .._native.splits import Split, by_rows_or_columns
from ..reference import convolution, pooling
from ..reference.window import Window
from . import dense, winograd
from .onnx import Value, Writer
from .plan import Matrix, Planner

IMAGES, POOLED = "samples height width channels", "samples out_height out_width channels"
FILTERS, FILTERED = "filters size_y size_x channels", "samples out_height out_width filters"

FORWARD = Split("conv2d_forward", rows="A Z")
INPUT_GRADIENT = Split("conv2d_input_gradient", rows="dZ dA")
DW_BY_SAMPLES = Split("conv2d_weight_gradient", rows="dZ A", partial="dW")
DW_BY_ROWS = Split("conv2d_weight_gradient", rows="dW", unblocked=True)  # each block reads all dZ


def _is_dense(window: Window) -> bool:
    """A 1×1 convolution that visits every pixel once is a dense layer on pixels."""
    return window[4:] == (1, 1, 1, 1, 0, 0)


def _lower_forward(
    plan: Planner, A: Matrix, W: Matrix, b: Matrix | None, Z: Matrix, window: Window
) -> None:
    if _is_dense(window):
        return dense.lower_forward(plan, A, W, b, Z)
    plan.unfolds_patches = True
    if winograd.suits(A, Z, window):
        return winograd.lower_forward(plan, A, W, b, Z, window)
    plan.add(FORWARD, A, W, b, Z, window=window, work=plan.rows(Z) * W.rows * W.columns)


def _lower_backward(
    plan: Planner,
    dZ: Matrix,
    A: Matrix,
    W: Matrix,
    dA: Matrix | None,
    dW: Matrix | None,
    db: Matrix | None,
    window: Window,
    mostly_zeros: bool = False,
) -> None:
    if _is_dense(window):
        return dense.lower_backward(plan, dZ, A, W, dA, dW, db)
    plan.unfolds_patches = True
    settings: dict[str, Any] = dict(window=window, work=plan.rows(dZ) * W.rows * W.columns)
    by_tiles = winograd.suits(A, dZ, window) and not mostly_zeros
    by_samples = plan.is_tall(dZ) and plan.rows(dZ) >= plan.tasks * W.rows // 2
    if dA and by_tiles:
        winograd.lower_input_gradient(plan, dZ, W, dA, window)
    elif dA:
        plan.add(INPUT_GRADIENT, dZ, W, dA, **settings)
    if dW and by_tiles:
        winograd.lower_weight_gradient(plan, dZ, A, dW, window, by_samples)
    elif dW and by_samples:
        with plan.partial_sums(dW) as sums:
            plan.add(DW_BY_SAMPLES, dZ, A, *sums, **settings)
    elif dW:
        plan.add(DW_BY_ROWS, dZ, A, dW, **settings)
    if db:
        plan.column_sums(dZ, db)


def _wanted_gradients(
    dZ: np.ndarray,
    A: np.ndarray,
    W: np.ndarray,
    window: Window,
    wanted: tuple[bool, ...] = (True,) * 3,
) -> tuple[np.ndarray | None, ...]:
    dA = convolution.convolve_input_gradient(dZ, W, window) if wanted[0] else None
    if not any(wanted[1:]):
        return dA, None, None
    return dA, *convolution.convolve_parameter_gradients(dZ, A, window)


def _onnx_convolve(
    writer: Writer, A: Value, W: np.ndarray, b: np.ndarray | None, window: Window
) -> Value:
    if not writer.is_float64:
        return writer.slide("Conv", A, window, W.transpose(0, 3, 1, 2), b)
    patches = writer.reshape(writer.patches(A, window), 0, 0, 0, W[0].size)
    Z = writer.node("MatMul", patches, W.reshape(len(W), -1).T)
    return Z if b is None else writer.node("Add", Z, b)


convolve_backward = Op(
    _wanted_gradients,
    {"dZ": FILTERED, "A": IMAGES, "W": FILTERS},
    {"dA": IMAGES, "dW": FILTERS, "db": "filters"},
    name="convolve_backward",
    optional=("dA", "dW", "db"),
    lower=_lower_backward,
)
convolve = Op(
    convolution.convolve,
    {"A": IMAGES, "W": FILTERS, "b": "filters"},
    {"Z": FILTERED},
    gradient=lambda dZ, A, W, window: convolve_backward(dZ, A, W, window=window),
    lower=_lower_forward,
    onnx=_onnx_convolve,
)


def _pooling(function: Callable[..., Any], *operands: dict[str, str], **record: Any) -> Op:
    """Channels are independent, and so are samples."""
    splits = by_rows_or_columns(function.__name__)

    def lower(plan: Planner, *matrices: Matrix, window: Window) -> None:
        plan.add(splits, *matrices, window=window)

    return Op(function, *operands, lower=lower, **record)


def _onnx_average_pool(writer: Writer, A: Value, window: Window) -> Value:
    if writer.is_float64:
        return writer.node("ReduceMean", writer.patches(A, window), axes=(3, 4), keepdims=0)
    image = window.height, window.width
    if window == Window.over(image, size=image, stride=image, padding="valid"):
        return writer.node("GlobalAveragePool", writer.arranged(A, channels_first=True))
    return writer.slide("AveragePool", A, window, count_include_pad=1)


max_pool_gradient = _pooling(
    pooling.max_pool_gradient, {"dout": POOLED, "A": IMAGES, "maximum": POOLED}, {"dA": IMAGES}
)
max_pool = _pooling(
    pooling.max_pool,
    {"A": IMAGES},
    {"out": POOLED},
    gradient=lambda dout, A, out, window: max_pool_gradient(dout, A, out, window=window),
    onnx=lambda writer, A, window: writer.slide("MaxPool", A, window),
)
max_pool_with_winners = _pooling(
    pooling.max_pool_with_winners, {"A": IMAGES}, {"out": POOLED, "winners": POOLED}
)
gradient_of_winners = _pooling(
    pooling.gradient_of_winners, {"dout": POOLED, "winners": POOLED}, {"dA": IMAGES}
)
average_pool_gradient = _pooling(pooling.average_pool_gradient, {"dout": POOLED}, {"dA": IMAGES})
average_pool = _pooling(
    pooling.average_pool,
    {"A": IMAGES},
    {"out": POOLED},
    gradient=lambda dout, window: average_pool_gradient(dout, window=window),
    onnx=_onnx_average_pool,
)
