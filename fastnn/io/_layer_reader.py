"""The layers of a description, with their settings, attributes and parameters but no weights."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from .._checks import flag, whole_number
from .._graph.symbol import Shape
from ..layers import Embedding, Inception, Layer, Module, Residual
from ..layers.branches import Branching
from ..layers.built_in import BuiltIn
from ..layers.chain import plan_shapes, walk
from ..layers.state import ABSENT, FIELDS, notes_on
from ._format import BUILT_IN
from ._value_reader import ValueReader, require_keys, set_state


class LayerReader(ValueReader):
    def layers(self, entries: Any) -> tuple[tuple[Layer, ...], dict[str, Layer]]:
        """The model's list; and every layer by its place, in the order of their weights."""
        self.made: dict[str, tuple[Layer, dict[str, Any]]] = {}
        chain = self._chain(entries, "layers")
        _require_listed_once(chain, set())
        for place, (layer, entry) in self.made.items():  # an attribute may be any of the layers
            _require_listed_once([layer], set())
            self._restore(layer, entry, place)
        places = {id(layer): place for place, (layer, _) in self.made.items()}
        held = list(walk(chain))
        if places.keys() != set(map(id, held)):
            raise ValueError("its modules' attributes do not hold the sublayers that it lists")
        return chain, {places[id(layer)]: layer for layer in held}

    def _chain(self, entries: Any, prefix: str) -> tuple[Layer, ...]:
        if not isinstance(entries, list):
            raise ValueError(f"{prefix} is not a list of layers")
        return tuple(self._layer(entry, f"{prefix}.{i}") for i, entry in enumerate(entries))

    def _layer(self, entry: dict[str, Any], place: str) -> Layer:
        kind: Any
        if "same" in entry:
            return self.made[entry["same"]][0]
        if "custom" in entry:
            kind = self.users_class(entry["custom"], Layer)
        elif not issubclass(kind := BUILT_IN.get(entry["class"], object), Layer):
            raise ValueError(f"{place} is a {entry['class']!r}, which is no layer of this fastnn")
        layer = self.seen[place] = Layer.__new__(kind)
        self.made[place] = layer, entry
        settings = {name: self.value(v, f"{place}.{name}") for name, v in entry["settings"].items()}
        if kind._checks.keys() - settings.keys():
            settings = _defaults(kind) | settings
        require_keys(place, settings, set(kind._checks))
        for name, setting in settings.items():  # assigning checks each
            Layer.__setattr__(layer, name, setting)
        if kind is Inception:
            vars(layer)["_description"] = str(entry["shown_as"])
        if isinstance(layer, Branching):
            branches = entry["branches"]
            if not branches or (isinstance(layer, Residual) and len(branches) != 2):
                raise ValueError(f"{place} has the wrong number of branches")
            vars(layer)["_branches"] = tuple(
                self._chain(branch, f"{place}.branches.{i}") for i, branch in enumerate(branches)
            )
        for path, inner in entry["sublayers"].items() if isinstance(layer, Module) else ():
            self._layer(inner, f"{place}.sublayers.{path}")
        return layer

    def _restore(self, layer: Layer, entry: dict[str, Any], place: str) -> None:
        if not isinstance(layer, BuiltIn):
            for name, options in entry["parameters"].items():
                self._declare(layer, name, options, f"{place}.{name}")
        if isinstance(layer, Embedding):
            layer._build(())
        if "custom" in entry or isinstance(layer, Module):
            attributes = self.attributes(entry["attributes"], place)
            methods = () if "custom" in entry else dir(type(layer))
            if taken := set(attributes) & {*FIELDS, *layer._checks, *layer._parameters, *methods}:
                raise ValueError(f"{place} has an attribute with the reserved name {min(taken)!r}")
            set_state(layer, {**vars(layer), **attributes})
        for path, *value in self.value(entry.get("start", []), f"{place}.start"):
            if path[0] not in entry["attributes"]:
                raise ValueError(f"{place} has a start for the unknown attribute {path[0]!r}")
            notes_on(layer).start[tuple(path)] = value[0] if value else ABSENT
        if "input_shape" in entry:
            _mark_built(layer, entry, place)

    def _declare(self, layer: Layer, name: str, options: dict[str, Any], place: str) -> None:
        if "init" in options:
            initial, shape = self.value(options["init"], f"{place}.init"), options["shape"]
            if not callable(initial):
                raise ValueError(f"{place}.init is not an initializer")
        else:
            initial, shape = self.read_array(f"initial.{place}"), None
        penalized, learned = options["penalized"], options.get("learned", True)
        layer._add(name, initial, shape, flag(name, penalized), flag(name, learned))


def _mark_built(layer: Layer, entry: dict[str, Any], place: str) -> None:
    """A layer that its model never calls has no shapes."""
    given, output = (
        None if entry[key] is None else read_shapes(f"{place}.{key}", entry[key])
        for key in ("input_shape", "output_shape")
    )
    if isinstance(layer, BuiltIn) and given is not None:
        if ".sublayers." in place or isinstance(layer, Embedding):  # its input may be no batch
            layer._build(given)
        elif (planned := plan_shapes([layer], given)) != output:
            raise ValueError(f"{place} gives shape {planned}, not {output}")
    vars(layer).update(input_shape=given, output_shape=output, _built=True)


def _defaults(kind: type[Layer]) -> dict[str, Any]:
    """For the settings that a layer has gained since the file was written."""
    ours = next((base for base in kind.__mro__ if base in BUILT_IN.values()), Layer)
    arguments = inspect.signature(ours.__init__).parameters.values()  # type: ignore[misc]
    return {a.name: a.default for a in arguments if a.name in kind._checks and a.default != a.empty}


def _require_listed_once(chain: Sequence[Layer], seen: set[int]) -> None:
    """Lists copy a repeated layer, so only modules share."""
    for layer in chain:
        if id(layer) in seen:
            raise ValueError(f"a {type(layer).__name__} is listed twice")
        seen.add(id(layer))
        _require_listed_once(layer._sublayers() if isinstance(layer, Branching) else (), seen)


def read_shapes(name: str, data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _shape(f"{name}[{key!r}]", sizes) for key, sizes in data.items()}
    return _shape(name, data)


def _shape(name: str, sizes: Any) -> Shape:
    if not isinstance(sizes, list):
        raise ValueError(f"{name} is not a shape")
    return tuple(whole_number(f"each size in {name}", size) for size in sizes)
