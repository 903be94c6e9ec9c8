"""What the conversions to ONNX and PyTorch share. Both keep images channels first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._graph.symbol import Shape
from .._graph.trees import each, leaves
from ..layers import Embedding, Layer
from ..model import Sequential


def require_convertible(model: Sequential, target: str) -> None:
    if model.get_state().input_shape is None:
        raise ValueError("the model has no weights yet: fit it, or call model.build(input_shape)")
    has_own_predict = "predict" in vars(model) or type(model).predict is not Sequential.predict
    if has_own_predict and not _predicts_as_its_layers(model):
        raise ValueError(
            f"cannot convert this {type(model).__name__} to {target}: its own predict does "
            "more than run the layers. For those alone, convert Sequential(list(model.layers))"
        )


def _predicts_as_its_layers(model: Sequential) -> bool:
    try:
        plain = Sequential.predict(model, x := probe_rows(model))
    except (IndexError, FloatingPointError):  # a module may take only ids, or positive numbers
        plain = Sequential.predict(model, x := each(np.ones_like, x))
    own, expected = leaves(model.predict(x)), leaves(plain)
    return len(own) == len(expected) and all(map(np.array_equal, own, expected))


def written_in_numpy(place: str, layer: Layer, target: str) -> ValueError:
    return ValueError(
        f"cannot convert {place} to {target}: {type(layer).__name__} is written in NumPy with its "
        "own backward, so only Python can run it"
    )


def probe_rows(model: Sequential) -> Any:
    """Random rows to compare two networks on. Some are large, to show limits such as a clamp."""
    rng, first = np.random.default_rng(0), model.layers[0]
    if isinstance(first, Embedding):
        return rng.integers(first.count, size=(4, *model.input_shape))
    scales = 0.1, 1, 30, 1e4
    return each(
        lambda shape: np.array([rng.normal(0, s, shape) for s in scales]), model.input_shape
    )


def is_image(shape: Shape) -> bool:
    return len(shape) == 3


def channels_first_order(shape: Shape) -> np.ndarray | None:
    """PyTorch's column i of a flattened row is fastnn's column order[i]. None if they agree."""
    if not is_image(shape) or shape[2] in (1, math.prod(shape)):
        return None
    return np.arange(math.prod(shape)).reshape(shape).transpose(2, 0, 1).ravel()
