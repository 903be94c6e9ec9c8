"""The attributes that a user's layer keeps on `self`, copied and put back like its weights."""

from __future__ import annotations

import copy
import inspect
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .base import FIELDS, BuiltIn, Layer

__all__: list[str] = []  # nothing here is public

Attributes = dict[str, Any]
DEEPEST = 8  # levels of containers that are looked into


def handwritten(layers: Iterable[Layer]) -> list[Layer]:
    return [layer for layer in layers if not isinstance(layer, BuiltIn)]


def attributes_of(layer: Layer) -> Attributes:
    return {name: value for name, value in vars(layer).items() if name not in FIELDS}


def contents(value: Any) -> dict[Any, Any]:
    """What a container or an ordinary object holds, by key, position or name."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Layer):
        return attributes_of(value)
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    return {} if is_code else getattr(value, "__dict__", {})


def digest(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Equal for a value and its copy, whatever it is made of, until either changes."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, zlib.crc32(value.tobytes())
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return digest(_state_of(value))
    if isinstance(value, int | float | str | bytes | np.generic | np.ndarray):
        return repr(value)
    if id(value) in within or len(within) > DEEPEST:
        return None
    if isinstance(value, set):
        return frozenset(value)
    parts = contents(value) or dict(enumerate(value if hasattr(value, "popleft") else ()))
    return type(value), {key: digest(part, (*within, id(value))) for key, part in parts.items()}


def copy_attributes(states: Sequence[Attributes], layers: Sequence[Layer]) -> list[Attributes]:
    """Deep copies, in which `layers` and their parameters stay the very same objects."""
    views = (p.value.array for x in layers for p in x._parameters.values() if p.offset >= 0)
    memo: dict[int, Any] = {id(fixed): fixed for fixed in (*layers, *views)}

    def copied(value: Any) -> Any:
        try:
            return copy.deepcopy(value, memo)
        except TypeError:  # an open file, say, which is not the layer's to take back
            return value

    return [{name: copied(value) for name, value in state.items()} for state in states]


class LayerStates:
    """The attributes of a network's handwritten layers, as a part of its snapshots."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers, self.own = layers, handwritten(layers)

    def copy(self) -> list[Attributes]:
        return copy_attributes(list(map(attributes_of, self.own)), self.layers) if self.own else []

    def restore(self, states: Sequence[Attributes]) -> None:
        for layer, state in zip(self.own, copy_attributes(states, self.layers), strict=False):
            live = vars(layer)
            for name in attributes_of(layer).keys() - state.keys():
                del live[name]
            for name, value in state.items():
                live[name] = _refilled(live[name], value) if name in live else value

    def note_start(self) -> None:
        for layer, state in zip(self.own, self.copy(), strict=True):
            if layer._start is None:
                vars(layer)["_start"] = state

    def reset(self) -> None:
        self.restore([layer._start or {} for layer in self.own])


def _refilled(live: Any, saved: Any) -> Any:
    """Keeps the live object where it can, since the user may hold it too."""
    if type(live) is not type(saved):
        return saved
    if digest(live) == digest(saved):
        return live
    if isinstance(live, list):
        live[:] = saved
    elif isinstance(live, dict):
        live.clear()
        live.update(saved)
    elif isinstance(live, np.random.Generator | np.random.RandomState):
        _set_state(live, _state_of(saved))
    else:
        return saved
    return live


def _state_of(rng: Any) -> Any:
    return rng.get_state() if hasattr(rng, "get_state") else rng.bit_generator.state


def _set_state(rng: Any, state: Any) -> None:
    if hasattr(rng, "set_state"):
        rng.set_state(state)
    else:
        rng.bit_generator.state = state


def _generators_used_by(layer: Layer) -> list[Any]:
    """Those which a copy shares with the layer: global, enclosed or class variables."""
    found: list[Any] = []
    for cls in type(layer).__mro__:
        for member in vars(cls).values() if cls not in (Layer, object) else ():
            found.append(member)
            if inspect.isfunction(member):
                variables = inspect.getclosurevars(member)
                found += [*variables.globals.values(), *variables.nonlocals.values()]
    return [x for x in found if isinstance(x, np.random.Generator | np.random.RandomState)]


class SharedRandomness:
    """The state of the random generators that users' layers may draw on without owning them."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        own = handwritten(layers)
        self.python = random.getstate() if own else None
        shared = [rng for layer in own for rng in (np.random, *_generators_used_by(layer))]
        self.generators = [(rng, _state_of(rng)) for rng in shared]

    def rewind(self) -> None:
        if self.python:
            random.setstate(self.python)
        for rng, state in self.generators:
            _set_state(rng, state)


@contextmanager
def randomness_kept(layers: Iterable[Layer]) -> Iterator[None]:
    """Whatever these layers draw in the block, they will draw again after it."""
    shared = SharedRandomness(layers)
    try:
        yield
    finally:
        shared.rewind()
