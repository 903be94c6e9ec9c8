"""What the conversions to ONNX and PyTorch share. Both keep images channels first."""

from __future__ import annotations

import math

import numpy as np

from .._engine.program import Shape
from ..layers import Conv2D, Layer
from ..layers.base import BuiltIn
from ..layers.pooling import Pooling
from ..model import Sequential
from ..reference.window import Window
from ._format import placed


def require_convertible(model: Sequential, target: str) -> None:
    if model.input_shape is None:
        raise ValueError("the model has no weights yet: fit it, or call model.build(input_shape)")
    for place, layer in placed(model.layers):
        if not isinstance(layer, BuiltIn):
            raise ValueError(
                f"cannot convert {place} to {target}: {type(layer).__name__} is written in NumPy, "
                "and only built-in layers convert"
            )


def input_of(layer: Layer) -> Shape:
    assert layer.input_shape is not None
    return layer.input_shape


def is_image(shape: Shape) -> bool:
    return len(shape) == 3


def window_of(layer: Conv2D | Pooling) -> tuple[Window, tuple[int, int, int, int]]:
    """The layer's window, and its padding as (top, left, bottom, right)."""
    window = layer._window(input_of(layer))
    before = window.top, window.left
    after = (window.size_y // 2, window.size_x // 2) if layer.padding == "same" else before
    return window, (*before, *after)


def channels_first_order(shape: Shape) -> np.ndarray | None:
    """PyTorch's column i of a flattened row is fastnn's column order[i]. None if they agree."""
    if not is_image(shape) or shape[2] in (1, math.prod(shape)):
        return None
    return np.arange(math.prod(shape)).reshape(shape).transpose(2, 0, 1).ravel()
