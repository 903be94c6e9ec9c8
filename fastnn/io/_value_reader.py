"""Settings and attributes from JSON. Users' code is looked up among what the caller passed."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from ..layers import Layer, Module
from ..losses import RowLoss
from ._format import ARRAY_TYPES, BUILT_IN, FUNCTIONS, MissingFunction, is_built_in
from ._ties import TiedLoss, rebound


class ValueReader:
    def __init__(self, read_array: Callable[[str], np.ndarray], named: dict[str, Any]) -> None:
        self.read_array, self.named = read_array, named
        self.seen: dict[str, Any] = {}

    def value(self, data: Any, place: str) -> Any:
        value: Any
        match data:
            case None | bool() | int() | float() | str():
                return data
            case {"same": str(other)}:
                return self.seen[other]
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"row_loss": function, "tied": dict(variables)}:
                given = self.value(function, f"{place}.function")
                layers = [x for x in self.seen.values() if isinstance(x, Layer)]
                return RowLoss(TiedLoss(given, self.attributes(variables, place), layers))
            case {"row_loss": function}:
                return RowLoss(self.value(function, f"{place}.function"))
            case {"library": str(name)} if name in FUNCTIONS:
                return FUNCTIONS[name]
            case {"tuple": list(items), "custom": str(name)}:
                return tuple.__new__(self.users_class(name, tuple), self._items(items, place))
            case {"tuple": list(items)}:
                return tuple(self._items(items, place))
            case {"slice": list(items)}:
                return slice(*self._items(items, place))
            case {"dtype": str(name)} if name in ARRAY_TYPES:
                return np.dtype(name)
            case {"class": str(name), "settings": dict(settings)}:
                return self._built_in(name, settings, place)
            case {"function": str(name)}:
                return self.named.get(name, MissingFunction(name))
            # A container is known before its contents, which may refer back to it.
            case list():
                value = self.seen[place] = []
                value += self._items(data, place)
            case {"dict": list(items)} | {"ordered": list(items)}:
                value = self.seen[place] = {} if "dict" in data else OrderedDict()
                value.update(self._items(items, place))
            case {"custom": str(name), "attributes": dict(attributes)}:
                kind: Any = self.users_class(name, object)
                value = self.seen[place] = kind.__new__(kind)
                set_state(value, self.attributes(attributes, place))
            case {"custom": str(name), "tied": dict(variables)}:
                value = rebound(self.named[name], self.attributes(variables, place))
            case {"method": str(name), "of": owner}:
                value = _method(self.value(owner, place), name)
            case {"custom": str(name)}:
                value = self.named[name]
            case {"array": str(name)}:
                value = self.read_array(name)
            case {"list": str(name)}:
                value = self.read_array(name).ravel().tolist()
            case {"scalar": str(name)}:
                value = self.read_array(name).reshape(())[()]
            case {"generator": dict(state)}:
                value = np.random.Generator(np.random.PCG64(0))
                value.bit_generator.state = state
            case _:
                raise ValueError(f"{place} is of no known kind")
        self.seen[place] = value
        return value

    def attributes(self, data: dict[str, Any], place: str) -> dict[str, Any]:
        return {name: self.value(v, f"{place}.attributes.{name}") for name, v in data.items()}

    def users_class(self, name: str, base: type) -> type:
        kind = self.named[name]
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise ValueError(f"{name} must be a subclass of {base.__name__}; it is {kind!r}")
        return kind

    def _items(self, items: list[Any], place: str) -> list[Any]:
        return [self.value(item, f"{place}.{i}") for i, item in enumerate(items)]

    def _built_in(self, name: str, settings: dict[str, Any], place: str) -> Any:
        kind = BUILT_IN.get(name)
        if kind is None or not dataclasses.is_dataclass(kind):
            raise ValueError(f"{place} is a {name!r}, which this version of fastnn does not have")
        fields = dataclasses.fields(kind)
        optional = {field.name for field in fields if field.default is not dataclasses.MISSING}
        require_keys(place, {*settings, *optional}, {field.name for field in fields})
        return kind(**{key: self.value(v, f"{place}.{key}") for key, v in settings.items()})


def _method(layer: Any, name: str) -> MethodType:
    """A file may name a user's own method, but none of fastnn's other than the ways to call it."""
    is_users = not is_built_in(layer) and not hasattr(Module, name)
    if not isinstance(layer, Layer) or not (is_users or name in ("forward", "__call__")):
        raise ValueError(f"{name!r} is no method of a user's layer")
    return MethodType(getattr(type(layer), name), layer)


def set_state(thing: Any, state: dict[str, Any]) -> None:
    if hasattr(type(thing), "__setstate__"):
        thing.__setstate__(state)
    else:
        vars(thing).update(state)


def require_keys(place: str, data: Any, expected: set[str]) -> None:
    if missing := expected - set(data):
        raise ValueError(f"{place} lacks {min(missing)!r}")
    if unknown := set(data) - expected:
        raise ValueError(f"{place} has the unknown entry {min(unknown)!r}")
