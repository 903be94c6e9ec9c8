"""The flat vectors that hold a model's values, gradients and moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._compiler.memory import allocate, require_memory
from .._data.finite import is_surely_finite
from ..layers.parameter import Parameter
from ..layers.state import LayerStates


@dataclass
class Progress:
    """How far training has come. With the seed, this fixes every shuffle and mask to come."""

    steps: int = 0
    epochs: int = 0
    draws: int = 0  # of dropout masks: one for each forward pass in training mode
    moment_steps: int = 0  # steps since the optimizer's moments were zero
    rate_scale: float = 1.0
    schedule_start: int = 0  # the step at which the optimizer's built-in schedule began
    missed: tuple[int, ...] = ()  # for each parameter, those of `moment_steps` that it sat out

    def copy(self) -> Progress:
        return Progress(**vars(self))

    def count(self, steps: int, frozen: tuple[bool, ...]) -> None:
        """`frozen` has a flag for each parameter, or is empty if none is frozen."""
        self.steps += steps
        self.moment_steps += steps
        if frozen:
            before = self.missed or (0,) * len(frozen)
            self.missed = tuple(n + steps * out for n, out in zip(before, frozen, strict=True))


class SetAside(NamedTuple):
    """A running average whose place a measurement has taken; see statistics.py."""

    position: int  # of the parameter in the store
    average: np.ndarray
    measured: np.ndarray


class Snapshot(NamedTuple):
    values: np.ndarray
    moments: list[np.ndarray]
    progress: Progress
    set_aside: tuple[SetAside, ...] = ()
    attributes: Sequence[dict] = ()  # of each handwritten layer


def flattened(
    arrays: dict[Parameter, np.ndarray], every: list[Parameter], dtype: np.dtype
) -> np.ndarray:
    """A moment from its arrays. `every` lists all the parameters of a built network."""
    flat = allocate(sum(p.size(dtype.itemsize) for p in every), dtype, "the moments")
    for parameter, array in arrays.items():
        parameter.within(flat).array[...] = array  # type: ignore[index]
    return flat


class Store:
    """Everything that training changes."""

    def __init__(self, parameters: list[Parameter], dtype: np.dtype, attributes: LayerStates):
        self.parameters, self.dtype, self.attributes = parameters, dtype, attributes
        sizes = [parameter.size(dtype.itemsize) for parameter in parameters]
        self.size = sum(sizes)
        require_memory(2 * self.size * dtype.itemsize, "the weights and their gradients")
        self.values = allocate(self.size, dtype, "the weights")
        self.gradients = allocate(self.size, dtype, "the gradients")
        self.moments: list[np.ndarray] = []
        self.progress = Progress()
        self.set_aside: tuple[SetAside, ...] = ()
        offset = 0
        for parameter, size in zip(parameters, sizes, strict=True):
            parameter.offset = offset
            parameter.value = parameter.within(self.values)
            parameter.gradient = parameter.within(self.gradients)
            offset += size

    def start_moments(self, count: int) -> None:
        vectors = 2 + count + (1 + count)  # with the snapshot that `fit` keeps
        require_memory(vectors * self.values.nbytes, "training this network")
        self.moments = [allocate(self.size, self.dtype, "the moments") for _ in range(count)]
        self.progress.moment_steps, self.progress.missed = 0, ()

    def is_finite(self) -> bool:
        return all(is_surely_finite(flat, self.dtype) for flat in (self.values, *self.moments))

    def snapshot(self, reuse: Snapshot | None = None, attributes: bool = True) -> Snapshot:
        """`reuse` is an earlier one, whose memory may be taken."""
        vectors = [self.values, *self.moments]
        if reuse is None or len(reuse.moments) != len(self.moments):
            values, *moments = (vector.copy() for vector in vectors)
        else:
            values, moments = reuse.values, reuse.moments
            for saved, vector in zip((values, *moments), vectors, strict=True):
                saved[...] = vector
        states = self.attributes.copy() if attributes else ()
        return Snapshot(values, moments, self.progress.copy(), self.set_aside, states)

    def restore(self, snapshot: Snapshot) -> None:
        self.values[...] = snapshot.values
        for moment, saved in zip(self.moments, snapshot.moments, strict=True):
            moment[...] = saved
        self.progress, self.set_aside = snapshot.progress.copy(), snapshot.set_aside
        self.attributes.restore(snapshot.attributes)
