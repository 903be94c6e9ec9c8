"""Settings, and the attributes of users' objects, to JSON and back.

Code is never stored. A user's class or function is written as a name, and is read by looking that
name up among the objects which the caller passed.
"""

from __future__ import annotations

import copyreg
import dataclasses
import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..layers import Layer
from ..layers.state import NOTES
from ..losses import RowLoss
from ._format import ARRAY_TYPES, BUILT_IN, FUNCTIONS, MissingFunction, is_built_in

LONGEST_IN_JSON = 256  # safetensors limits the description to 100 MB, but not the arrays


class ValueWriter:
    """A `place`, such as "optimizer.lr", names a value in errors and its array in the file.

    With `pickling`, users' objects are only named, since they are pickled beside the file.
    """

    def __init__(self, pickling: bool) -> None:
        self.pickling = pickling
        self.arrays: dict[str, np.ndarray] = {}
        self.named: dict[str, Any] = {}
        self.required: list[str] = []
        self._seen: dict[int, tuple[str, Any]] = {}  # holds the value, so that its id stays taken

    def remember(self, value: Any, place: str) -> None:
        """Two attributes that share one random generator, say, must share one after loading."""
        self._seen[id(value)] = place, value

    def name(self, thing: Any, place: str, required: bool = True) -> str:
        """Its own name; or its place, for a lambda or where that name is taken."""
        name = getattr(thing, "__name__", None)
        if not (isinstance(name, str) and name.isidentifier()):
            name = place
        if self.named.get(name, thing) is not thing:
            name = place
        while self.named.setdefault(name, thing) is not thing:
            name += "_"
        if required and name not in self.required:
            self.required.append(name)
        return name

    def setting(self, value: Any, place: str) -> Any:
        """Something that fastnn itself holds. A function here is not needed for predicting."""
        if type(value) is tuple:
            return list(value)
        if isinstance(value, MissingFunction):
            return {"function": value.name}
        if callable(value) and not is_built_in(value) and not _is_plain_object(value):
            return {"function": self.name(value, place, required=False)}
        return self.value(value, place)

    def value(self, value: Any, place: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is tuple:
            return {"tuple": self._items(value, place)}
        if kind is RowLoss:
            return {"row_loss": self.setting(value.function, f"{place}.function")}
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return {"tuple": self._items(value, place), "custom": self.name(kind, place)}
        if callable(value) and FUNCTIONS.get(name := getattr(value, "__name__", "")) is value:
            return {"library": name}
        if is_built_in(value) and dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            settings = {
                name: self.setting(getattr(value, name), f"{place}.{name}") for name in names
            }
            return {"class": kind.__name__, "settings": settings}
        if isinstance(value, np.dtype) and value.name in ARRAY_TYPES:
            return {"dtype": value.name}
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        self.remember(value, place)
        return self._shareable(value, place)

    def attributes(self, state: Any, place: str) -> dict[str, Any]:
        if not isinstance(state, dict):
            raise _cannot_store(place, "an object whose state is not a dict")
        stored = {name: value for name, value in state.items() if name != NOTES}
        return {name: self.value(v, f"{place}.attributes.{name}") for name, v in stored.items()}

    def _items(self, values: Any, place: str) -> list[Any]:
        return [self.value(item, f"{place}.{i}") for i, item in enumerate(values)]

    def _shareable(self, value: Any, place: str) -> Any:
        kind = type(value)
        if kind is list and len(value) > LONGEST_IN_JSON and _are_alike(value):
            self.arrays[place] = np.array(value)
            return {"list": place}
        if kind is list:
            return self._items(value, place)
        if kind is dict:
            return {"dict": self._items(map(list, value.items()), place)}
        if kind is OrderedDict:
            return {"ordered": self._items(map(list, value.items()), place)}
        is_array = kind in (np.ndarray, np.memmap)
        if (is_array or isinstance(value, np.generic)) and value.dtype.name in ARRAY_TYPES:
            self.arrays[place] = np.array(value, order="C")
            return {"array" if is_array else "scalar": place}
        if self.pickling:
            return {"custom": self.name(value, place)}
        if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
            return {"generator": value.bit_generator.state}
        if isinstance(value, Layer) and value._parameters:
            raise _cannot_store(place, "a layer with weights that is not in the model's list")
        if _is_plain_object(value):
            name = self.name(kind, place)
            return {
                "custom": name,
                "attributes": self.attributes(value.__getstate__() or {}, place),
            }
        if callable(value):
            return {"custom": self.name(value, place)}
        raise _cannot_store(place, f"an object of type {kind.__name__}")


def _are_alike(values: list[Any]) -> bool:
    """Whether an array gives these values back as they are."""
    kinds = set(map(type, values))
    return kinds in ({float}, {bool}) or (kinds == {int} and max(map(abs, values)) < 2**63)


def _is_plain_object(value: Any) -> bool:
    """Whether its class and its attributes are all there is to it, as `pickle` would judge."""
    with suppress(TypeError):
        match value.__reduce_ex__(2):
            case (maker, (kind,), _, None, None):
                return maker is vars(copyreg)["__newobj__"] and kind is type(value)
    return False


def _cannot_store(place: str, what: str) -> TypeError:
    return TypeError(
        f"cannot save {place}: it is {what}. A model file stores numbers, text, arrays, lists, "
        "tuples, dicts, generators from default_rng, and objects made of these. Leave it out in "
        "your class's __getstate__, or use pickle"
    )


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
            case {"row_loss": function}:
                return RowLoss(self.value(function, f"{place}.function"))
            case {"library": str(name)} if name in FUNCTIONS:
                return FUNCTIONS[name]
            case {"tuple": list(items), "custom": str(name)}:
                return tuple.__new__(self.users_class(name, tuple), self._items(items, place))
            case {"tuple": list(items)}:
                return tuple(self._items(items, place))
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
