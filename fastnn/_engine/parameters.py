"""Parameters, and the flat vectors that hold a model's values, gradients and moments."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..kernels._finite import is_surely_finite
from .memory import allocate, require_memory, row_stride
from .program import Buffer, Shape


class Parameter:
    """One of a layer's arrays. Running statistics count too, with `learned` false."""

    value: Buffer
    gradient: Buffer
    gradient_seen = False  # by the `backward` of a user's layer

    def __init__(self, name: str, shape: Shape, initial: Any, penalized: bool, learned: bool):
        self.name, self.shape, self.penalized, self.learned = name, shape, penalized, learned
        self.initial = initial  # an array, a number, or a function of (shape, rng)
        self.current: np.ndarray | None = None  # what a copy brings along until it has a store
        self.offset = -1  # in the flat vectors, once there is a store
        # The first axis (a layer's units) runs along the rows of the storage.
        self.columns, self.rows = shape[0] if shape else 1, math.prod(shape[1:])

    @property
    def start(self) -> Any:
        return self.initial if self.current is None else self.current

    def size(self, itemsize: int) -> int:
        return self.rows * row_stride(self.columns, itemsize)

    def within(self, flat: np.ndarray) -> Buffer:
        """This parameter's part of a flat vector."""
        storage = flat[self.offset : self.offset + self.size(flat.itemsize)].reshape(self.rows, -1)
        view = storage[:, : self.columns].T.reshape(self.shape)
        return Buffer(self.shape, False, view, storage[:, : self.columns])

    def __getstate__(self) -> dict[str, Any]:
        """A copy is free of the store, and starts from the current values."""
        state = {k: v for k, v in vars(self).items() if k not in ("value", "gradient")}
        if self.offset >= 0:
            state.update(offset=-1, current=np.array(self.value.array, order="C"))
        return state


@dataclass
class Progress:
    """How far training has come. With the seed, this fixes every shuffle and mask to come."""

    steps: int = 0
    epochs: int = 0
    draws: int = 0  # of dropout masks: one for each forward pass in training mode
    moment_steps: int = 0  # steps since the optimizer's moments were zero
    rate_scale: float = 1.0


class Snapshot(NamedTuple):
    values: np.ndarray
    moments: list[np.ndarray]
    progress: Progress


class Store:
    """Everything that training changes."""

    def __init__(self, parameters: list[Parameter], dtype: np.dtype) -> None:
        self.parameters, self.dtype = parameters, dtype
        sizes = [parameter.size(dtype.itemsize) for parameter in parameters]
        self.size = sum(sizes)
        require_memory(2 * self.size * dtype.itemsize, "the weights and their gradients")
        self.values = allocate(self.size, dtype, "the weights")
        self.gradients = allocate(self.size, dtype, "the gradients")
        self.moments: list[np.ndarray] = []
        self.progress = Progress()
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
        self.progress.moment_steps = 0

    def is_finite(self) -> bool:
        return all(is_surely_finite(flat, self.dtype) for flat in (self.values, *self.moments))

    def snapshot(self, reuse: Snapshot | None = None) -> Snapshot:
        if reuse is None or len(reuse.moments) != len(self.moments):
            moments = [moment.copy() for moment in self.moments]
            return Snapshot(self.values.copy(), moments, replace(self.progress))
        reuse.values[...] = self.values
        for saved, moment in zip(reuse.moments, self.moments, strict=True):
            saved[...] = moment
        return reuse._replace(progress=replace(self.progress))

    def restore(self, snapshot: Snapshot) -> None:
        self.values[...] = snapshot.values
        for moment, saved in zip(self.moments, snapshot.moments, strict=True):
            moment[...] = saved
        self.progress = replace(snapshot.progress)


class Guard:
    """Shared by a model and its layers: counts changes of settings, and lets one thread train."""

    def __init__(self) -> None:
        self.version = 0
        self.building = threading.RLock()  # two first uses at once must not both build
        self._lock = threading.Lock()
        self._trainer: int | None = None

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("this model is busy training; wait for that to end, or use a copy")
        self._trainer = threading.get_ident()

    def __exit__(self, *exception: object) -> None:
        self._trainer = None
        self._lock.release()

    def allow_change(self, what: str) -> None:
        if self._trainer not in (None, threading.get_ident()):
            raise RuntimeError(
                f"cannot change {what} while another thread trains the model; use a callback"
            )
