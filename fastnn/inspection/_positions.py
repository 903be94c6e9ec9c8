"""Names for a model's layers: "3" is the fourth, and "3.1.0" the first of its second branch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral

from ..layers import Inception, Layer
from ..layers.branches import Branching

LayerKey = int | str | Layer


def positions(layers: Sequence[Layer], prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """Every layer with its position, each followed by those inside it."""
    for i, layer in enumerate(layers):
        yield f"{prefix}{i}", layer
        for b, branch in enumerate(layer.branches if isinstance(layer, Branching) else ()):
            yield from positions(branch, f"{prefix}{i}.{b}.")


def position_of(key: LayerKey, layers: Mapping[str, Layer]) -> str:
    """The position meant by an index into `model.layers`, a position, or the layer itself."""
    outer = [position for position in layers if "." not in position]
    if isinstance(key, Integral):
        if not -len(outer) <= int(key) < len(outer):
            raise IndexError(f"there is no layer {key}: the model has {len(outer)} layers")
        return outer[int(key)]
    for position, layer in layers.items():
        if key is layer or (isinstance(key, str) and key == position):
            return position
    raise KeyError(f"{key!r} is no layer of this model; model.summary() lists the positions")


def label(layer: Layer) -> str:
    """A layer's repr, without the layers inside it, which have rows of their own."""
    if isinstance(layer, Branching) and not isinstance(layer, Inception):
        return type(layer).__name__
    return repr(layer)
