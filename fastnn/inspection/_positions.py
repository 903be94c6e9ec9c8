"""Names for a model's layers.

"3" is the fourth, "3.1.0" the first of its second branch, and "3.up" a module's attribute `up`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import NamedTuple

from ..layers import Inception, Layer, Module
from ..layers.branches import Branching

LayerKey = int | str | Layer
LONGEST_LABEL = 60  # of a module; beyond it, the settings are left out


class Place(NamedTuple):
    position: str
    layer: Layer
    home: str  # the position that it goes by, which is another if it is shared


def places(layers: Sequence[Layer]) -> Iterator[Place]:
    """Every layer, each followed by those inside it; a shared one wherever it is kept."""
    homes = {id(layer): str(i) for i, layer in enumerate(layers)}

    def visit(position: str, layer: Layer) -> Iterator[Place]:
        yield Place(position, layer, home := homes.setdefault(id(layer), position))
        for path, inner in _inside(layer).items() if home == position else ():
            yield from visit(f"{position}.{path}", inner)

    for i, layer in enumerate(layers):
        yield from visit(str(i), layer)


def _inside(layer: Layer) -> dict[str, Layer]:
    if isinstance(layer, Module):
        return layer._named_sublayers()
    branches = layer.branches if isinstance(layer, Branching) else ()
    return {f"{b}.{i}": x for b, branch in enumerate(branches) for i, x in enumerate(branch)}


def positions(layers: Sequence[Layer]) -> Iterator[tuple[str, Layer]]:
    """Every layer once, with the position that it goes by."""
    return ((position, layer) for position, layer, home in places(layers) if position == home)


def position_of(key: LayerKey, layers: Sequence[Layer]) -> str:
    """The position meant by an index into the model's `layers`, a position, or the layer itself."""
    if isinstance(key, Integral):
        if not -len(layers) <= int(key) < len(layers):
            raise IndexError(f"there is no layer {key}: the model has {len(layers)} layers")
        return str(int(key) % len(layers))
    for position, layer, home in places(layers):
        if key is layer or (isinstance(key, str) and key == position):
            return home
    raise KeyError(f"{key!r} is no layer of this model; model.summary() lists the positions")


def label(layer: Layer) -> str:
    """A layer's repr, without the layers inside it, which have rows of their own."""
    if isinstance(layer, Branching) and not isinstance(layer, Inception):
        return type(layer).__name__
    text = repr(layer)
    is_wordy = len(text) > LONGEST_LABEL or any(repr(x) in text for x in layer._sublayers())
    return type(layer).__name__ if isinstance(layer, Module) and is_wordy else text
