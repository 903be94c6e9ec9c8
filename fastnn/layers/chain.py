"""What a model, or one branch of it, does with its list of layers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._graph.trees import Shapes, each
from .base import Layer
from .built_in import BuiltIn
from .recording import Recording, row_shape

__all__: list[str] = []  # nothing here is public

DEEPEST = 8  # lists within lists
TRIAL_ROWS = 6  # for planning, where no data says how many a batch will have


def held_in(value: Any, kind: type, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The objects of this kind in a value, or in its lists, tuples and dicts, with their paths."""
    if isinstance(value, kind):
        yield path, value
    elif isinstance(value, list | tuple | dict) and depth < DEEPEST:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, kind | list | tuple | dict):
                yield from held_in(item, kind, f"{path}.{key}", depth + 1)


def walk(layers: Iterable[Layer], seen: set[int] | None = None) -> Iterator[Layer]:
    """Every layer in order, each followed by those inside it. A shared one comes once."""
    seen = set() if seen is None else seen
    for layer in layers:
        if id(layer) not in seen:
            seen.add(id(layer))
            yield layer
            yield from walk(layer._sublayers(), seen)


def _listed(layer: Layer) -> Iterator[Layer]:
    """The layer and those in its branches: all that got their place from a list."""
    yield layer
    for inner in layer._sublayers() if isinstance(layer, BuiltIn) else ():
        yield from _listed(inner)


def as_layers(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    """Checks a list of layers. One that is repeated, or belongs to a model, is copied."""
    if isinstance(layers, Layer) or not isinstance(layers, Iterable):
        raise TypeError(f"layers must be given as a list, not {layers!r}")
    given = list(layers)
    for layer in given:
        if not isinstance(layer, Layer):
            hint = f"; write {layer.__name__}()" if isinstance(layer, type) else ""
            hint = hint or "; call it in the forward of a Module" * callable(layer)
            raise TypeError(f"{layer!r} is not a layer{hint}")
    chain, seen = _free_of_models(given), set[int]()
    for position, layer in enumerate(list(chain)):
        if not seen.isdisjoint(map(id, _listed(layer))):
            _require_untied(layer, chain)
            layer = chain[position] = copy.deepcopy(layer)
        seen.update(map(id, _listed(layer)))
    return tuple(chain)


def _free_of_models(layers: list[Layer]) -> list[Layer]:
    """With copies, weights and all, for those that belong to a model. What was shared still is."""
    parts = list(walk(layers))
    if not any(part._guard for part in parts):
        return layers
    copies = {id(part): part for part in parts if not part._guard}
    for part in list(copies.values()):
        for name, value in vars(part).items() if part._sublayers() else ():
            if any(inner._guard for _, inner in held_in(value, Layer)):
                vars(part)[name] = copy.deepcopy(value, copies)
    return [copy.deepcopy(layer, copies) for layer in layers]


def _require_untied(layer: Layer, chain: list[Layer]) -> None:
    inside = set(map(id, walk([layer])))
    for module in walk(chain):
        for part in (
            () if id(module) in inside or isinstance(module, BuiltIn) else module._sublayers()
        ):
            if id(part) in inside and any(x._has_weights or x._parameters for x in walk([part])):
                raise ValueError(
                    f"{layer!r} is listed twice, and the copy would no longer share {part!r} with "
                    f"{module!r}. To use a layer twice, call it twice in a module's forward"
                )


def plan_shapes(
    layers: Sequence[Layer],
    shape: Shapes,
    rows: int = TRIAL_ROWS,
    dtype: Any = np.float32,
    adopt: Callable[[], None] = lambda: None,
) -> Any:
    """Tells each layer the shape of its input, and returns that of the last output.

    `adopt` is called whenever a module's `build` may have added layers.
    """
    planned, members, output = dict[int, Layer](), dict[int, Layer](), None

    def enrol() -> None:
        adopt()
        members.update({id(layer): layer for layer in walk(layers)})

    enrol()
    for training in (False, True):  # a module may use some of its layers only in training
        with Recording(dtype, rows, training=training) as recording:
            recording.planned, recording.members, recording.adopt = planned, members, enrol
            out = recording.forward(layers, each(recording.input, shape))
        output = each(row_shape, out) if output is None else output
        if planned.keys() >= members.keys():
            break
    assert output is not None
    return output
