"""Settings and attributes as JSON. Code is never stored: a user's class or function is a name."""

from __future__ import annotations

import copyreg
import dataclasses
import math
from collections import OrderedDict
from contextlib import suppress
from types import MethodType
from typing import Any

import numpy as np

from ..layers import Layer
from ..layers.state import NOTES
from ..losses import RowLoss
from ._format import ARRAY_TYPES, FUNCTIONS, MissingFunction, is_built_in
from ._ties import TiedLoss, closure_of, layers_named, rebound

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
        self.own_layers: set[int] = set()  # by id, while values that must follow them are written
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
        if kind is slice:
            return {"slice": self._items((value.start, value.stop, value.step), place)}
        if kind is RowLoss:
            return self._row_loss(value.function, f"{place}.function")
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

    def is_tied(self, value: Any) -> bool:
        return bool(self.own_layers) and any(layers_named(value, self.own_layers))

    def _row_loss(self, function: Any, place: str) -> dict[str, Any]:
        if isinstance(function, TiedLoss):
            function, variables = function.function, function.variables
        elif self.is_tied(function) and not _is_plain_object(function):
            variables = self._tied_variables(function)
        else:
            return {"row_loss": self.setting(function, place)}
        bare = rebound(function, dict.fromkeys(variables))
        return {"row_loss": self.setting(bare, place), "tied": self.attributes(variables, place)}

    def _tied_variables(self, function: Any) -> dict[str, Any]:
        """Those of its closure that are the model or its layers, or lists or dicts of these."""

        def is_own(value: Any) -> bool:
            if type(value) in (list, tuple, dict):
                items = value.values() if isinstance(value, dict) else value
                return bool(items) and all(map(is_own, items))
            return id(value) in self.own_layers

        return {name: value for name, value in closure_of(function).items() if is_own(value)}

    def _tied_function(self, function: Any, place: str) -> dict[str, Any]:
        if isinstance(function, MethodType) and isinstance(function.__self__, Layer):
            return {"method": function.__name__, "of": self.value(function.__self__, place)}
        variables = self._tied_variables(function)
        if self.is_tied(bare := rebound(function, dict.fromkeys(variables))):
            raise cannot_follow(place)
        return {"custom": self.name(bare, place), "tied": self.attributes(variables, place)}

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
        is_tied = self.is_tied(value)
        if is_tied and not _is_plain_object(value):
            return self._tied_function(value, place)
        if self.pickling and not is_tied:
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


def cannot_follow(place: str) -> TypeError:
    return TypeError(
        f"cannot save or copy {place}: it names a layer of the model in a way that would not "
        "follow it to the new model. Keep that layer in an attribute, and reach it from self"
    )


def _cannot_store(place: str, what: str) -> TypeError:
    return TypeError(
        f"cannot save {place}: it is {what}. A model file stores numbers, text, arrays, lists, "
        "tuples, dicts, generators from default_rng, and objects made of these. Leave it out in "
        "your class's __getstate__, or use pickle"
    )
