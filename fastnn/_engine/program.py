"""A step, written down as calls to the functions of `fastnn.reference`, for either backend."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

Shape = tuple[int, ...]


class Buffer:
    """An array that a program uses. The backend decides where it lives, unless `array` is set.

    A batched buffer has a leading axis for the samples, which `shape` leaves out.
    """

    __slots__ = ("shape", "batched", "array", "storage")

    def __init__(
        self,
        shape: Shape,
        batched: bool = True,
        array: np.ndarray | None = None,
        storage: np.ndarray | None = None,
    ) -> None:
        self.shape, self.batched = shape, batched
        self.array = array
        self.storage = storage  # the padded matrix that `array` is a view of


class PerStep(NamedTuple):
    """A setting that is read from a column of the table of steps."""

    column: int
    offset: int = 0


class Instruction(NamedTuple):
    name: str
    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]
    settings: dict[str, Any]


class Memory(Protocol):
    """What Python code between two segments may do with buffers."""

    step: np.ndarray  # the current row of the table of steps

    def batch(self, shuffle_seed: int | None) -> dict[int, np.ndarray]: ...
    def read(self, buffer: Buffer) -> np.ndarray: ...
    def write(self, buffer: Buffer, values: np.ndarray) -> None: ...


Interlude = Callable[[Memory], None]


class Program:
    """Segments of instructions, with Python code to run between each two."""

    def __init__(
        self, dtype: np.dtype, rows: int, *, training: bool, keep_all: bool = False
    ) -> None:
        self.dtype = dtype
        self.rows = rows  # the largest batch
        self.training = training
        self.measuring = False  # then batch norm alone behaves as in training
        self.mask_seeds: dict[int, int] = {}  # by id of the dropout layer
        self.keep_all = keep_all
        # Python can read these. Any other may be overwritten as soon as it has been used.
        self.kept: set[Buffer] = set()
        self.segments: list[list[Instruction]] = [[]]
        self.interludes: list[Interlude] = []
        self.has_users_pass = False  # a layer or a loss that is written in Python
        self.watches: dict[int, Any] = {}  # by id of a handwritten layer
        self.blamed: str | None = None  # the user's code that first made NaN or infinity
        # By id of the layer: the buffers it has named, for its backward pass and for `trace`.
        self.named: dict[int, dict[str, Buffer]] = {}
        # What changes the model comes last, so that an exception in between changes nothing.
        self.deferred: list[Instruction] = []

    def call(self, name: str, *inputs: Any, out: Any = (), **settings: Any) -> Any:
        """Records `out = name(*inputs, **settings)` and returns `out`: a buffer or a tuple."""
        outputs = out if isinstance(out, tuple) else (out,)
        self.segments[-1].append(Instruction(name, inputs, outputs, settings))
        return out

    def defer(self, name: str, *inputs: Any, **settings: Any) -> None:
        self.deferred.append(Instruction(name, inputs, (), settings))

    def record_deferred(self) -> None:
        self.segments[-1] += self.deferred

    def python(self, interlude: Interlude, *buffers: Buffer | None) -> None:
        """Records Python code that reads or writes these buffers."""
        self.kept.update(buffer for buffer in buffers if buffer is not None)
        self.interludes.append(interlude)
        self.segments.append([])

    def blame_if_not_finite(
        self, code: str, results: list[np.ndarray], memory: Memory, given: Buffer
    ) -> None:
        """Notes that a user's `code` has made NaN or infinity out of finite numbers."""
        if self.blamed or all(np.isfinite(result).all() for result in results):
            return
        values = memory.read(given)
        if np.isfinite(values).all():
            self.blamed = (
                f"{code} gave NaN or infinity for finite numbers from {values.min():.3g} to "
                f"{values.max():.3g}"
            )

    def buffers_of(self, layer: object) -> dict[str, Buffer]:
        return self.named.setdefault(id(layer), {})
