"""The random generators that users' layers draw on without owning them."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .base import Layer
from .built_in import BuiltIn

__all__: list[str] = []  # nothing here is public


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
                variables = inspect.getclosurevars(inspect.unwrap(member))
                found += [*variables.globals.values(), *variables.nonlocals.values()]
    return [x for x in found if isinstance(x, np.random.Generator | np.random.RandomState)]


class SharedRandomness:
    """The state of the random generators that users' layers may draw on without owning them."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        own = [layer for layer in layers if not isinstance(layer, BuiltIn)]
        random = sys.modules.get("random")  # if nothing has imported it, nothing draws from it
        self.python = [(random, random.getstate())] if own and random else []
        shared = [rng for layer in own for rng in (np.random, *_generators_used_by(layer))]
        self.generators = [(rng, _state_of(rng)) for rng in shared]

    def states(self) -> list[Any]:
        return [state for _, state in self.python + self.generators]

    def rewind(self) -> None:
        for random, state in self.python:
            random.setstate(state)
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
