"""What the conversions to ONNX and PyTorch share. Both keep images channels first."""

from __future__ import annotations

import math

import numpy as np

from .._graph.symbol import Shape
from ..layers.base import BuiltIn
from ..model import Sequential
from ._format import placed


def require_convertible(model: Sequential, target: str) -> None:
    if model.input_shape is None:
        raise ValueError("the model has no weights yet: fit it, or call model.build(input_shape)")
    for place, layer in placed(model.layers).items():
        if not isinstance(layer, BuiltIn):
            raise ValueError(
                f"cannot convert {place} to {target}: {type(layer).__name__} is written in NumPy, "
                "and only built-in layers convert"
            )
    if "predict" in vars(model) or type(model).predict is not Sequential.predict:
        x = probe_rows(model.input_shape)
        if not np.array_equal(model.predict(x.copy()), Sequential.predict(model, x)):
            raise ValueError(
                f"cannot convert this {type(model).__name__} to {target}: its own predict does "
                "more than run the layers. For those alone, convert Sequential(list(model.layers))"
            )


def probe_rows(shape: Shape) -> np.ndarray:
    """Random rows to compare two networks on. Some are large, to show limits such as a clamp."""
    rng = np.random.default_rng(0)
    return np.array([rng.normal(0, scale, shape) for scale in (0.1, 1, 30, 1e4)])


def is_image(shape: Shape) -> bool:
    return len(shape) == 3


def channels_first_order(shape: Shape) -> np.ndarray | None:
    """PyTorch's column i of a flattened row is fastnn's column order[i]. None if they agree."""
    if not is_image(shape) or shape[2] in (1, math.prod(shape)):
        return None
    return np.arange(math.prod(shape)).reshape(shape).transpose(2, 0, 1).ravel()
