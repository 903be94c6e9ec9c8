"""What a model, or one branch of it, does with its list of layers."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence

from .._graph.tensor import Shape
from .base import Layer

__all__: list[str] = []  # nothing here is public


def as_layers(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    """Checks a list of layers. One that belongs to a model is copied, with its weights."""
    if isinstance(layers, Layer) or not isinstance(layers, Iterable):
        raise TypeError(f"layers must be given as a list, not {layers!r}")
    chain: list[Layer] = []
    seen: set[int] = set()
    for layer in layers:
        if not isinstance(layer, Layer):
            hint = f"; write {layer.__name__}()" if isinstance(layer, type) else ""
            raise TypeError(f"{layer!r} is not a layer{hint}")
        if any(part._guard or id(part) in seen for part in walk([layer])):
            layer = copy.deepcopy(layer)
        seen.update(map(id, walk([layer])))
        chain.append(layer)
    return tuple(chain)


def walk(layers: Iterable[Layer]) -> Iterator[Layer]:
    """Every layer in order, each followed by those inside it."""
    for layer in layers:
        yield layer
        yield from walk(layer._sublayers())


def plan_shapes(layers: Sequence[Layer], shape: Shape) -> Shape:
    """Tells each layer the shape of its input, and returns that of the last output."""
    for position, layer in enumerate(layers):
        try:
            has_weights = layer._built and layer._parameters
            if has_weights and shape != layer.input_shape:
                raise ValueError(f"its weights are for inputs of shape {layer.input_shape}")
            if not has_weights:
                vars(layer).update(output_shape=layer._plan_shapes(shape), input_shape=shape)
        except ValueError as error:
            raise ValueError(f"layer {position}, {layer!r}, given {shape}: {error}") from error
        assert layer.output_shape is not None
        shape = layer.output_shape
    return shape
