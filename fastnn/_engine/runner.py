"""What both backends share, and the NumPy backend."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..reference.hashing import shuffled_rows
from . import steps
from .program import Buffer, Instruction, PerStep, Program
from .sources import Dataset

_REFERENCE_MODULES = (
    "activations batchnorm branches convolution dense dropout layernorm losses penalties pooling "
    "updates"
)


class Runner:
    """Runs a program. One thread at a time may use it."""

    step: np.ndarray
    data: Dataset | None = None
    work = 0.0  # a rough cost of one full step, in multiply-adds
    threads = 1

    def __init__(self, program: Program) -> None:
        self.program = program

    def bound(self, data: Dataset) -> Runner:
        """Within `with`, steps read this data, which has the form that the program was made for."""
        self._bind(data)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._bind(None)

    def _bind(self, data: Dataset | None) -> None:
        self.data = data

    def run(self, table: np.ndarray) -> None:
        """Runs a step for each row of the table, and marks the row as done."""
        for i in range(len(table)):
            self.run_segments(table[i : i + 1], 0, len(self.program.segments))

    def run_segments(self, step: np.ndarray, first: int, end: int) -> None:
        for segment in range(first, end):
            if segment > first:
                self.program.interludes[segment - 1](self)
            self.run_segment(segment, step)

    def run_segment(self, segment: int, table: np.ndarray) -> None:
        raise NotImplementedError

    def read(self, buffer: Buffer) -> np.ndarray:
        """A copy of a kept buffer."""
        raise NotImplementedError

    def write(self, buffer: Buffer, values: np.ndarray) -> None:
        raise NotImplementedError

    def batch(self, shuffle_seed: int | None) -> dict[int, np.ndarray]:
        """The current step's rows of each source, gathered in NumPy."""
        assert self.data is not None
        start, count, epoch = (int(self.step[c]) for c in (steps.START, steps.ROWS, steps.EPOCH))
        rows = np.arange(start, start + count)
        if shuffle_seed is not None:
            rows = shuffled_rows(rows, self.data.rows, shuffle_seed + epoch)
        if self.data.subset is not None:
            rows = self.data.subset[rows]
        return {place: source.take(rows) for place, source in self.data.sources().items()}


@cache
def _reference_functions() -> dict[str, Callable[..., Any]]:
    functions: dict[str, Any] = {}
    for module in _REFERENCE_MODULES.split():
        functions |= vars(import_module(f"fastnn.reference.{module}"))
    return functions


class NumpyRunner(Runner):
    """Calls the functions of `fastnn.reference`, one instruction at a time."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.arrays: dict[Buffer, np.ndarray] = {}

    def run_segment(self, segment: int, table: np.ndarray) -> None:
        self.step = table[0]
        with np.errstate(all="ignore"):  # divergence is reported once, by the training loop
            for instruction in self.program.segments[segment]:
                self._execute(instruction)
        self.step[steps.DONE] = segment == len(self.program.interludes)

    def _execute(self, instruction: Instruction) -> None:
        name, inputs, outputs, settings = instruction
        results = _reference_functions()[name](
            *map(self._resolve, inputs), **{k: self._resolve(v) for k, v in settings.items()}
        )
        if outputs:
            results = results if isinstance(results, tuple) else (results,)
            for output, result in zip(outputs, results, strict=True):
                if isinstance(output, PerStep):
                    self.step[output.column] += result
                elif output is not None:
                    self.write(output, result)

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, Buffer):
            return self.arrays[value] if value.array is None else value.array
        if isinstance(value, PerStep):
            number = self.step[value.column]
            return float(number) if value.column == steps.RATE else int(number) + value.offset
        return value

    def read(self, buffer: Buffer) -> np.ndarray:
        return np.array(self._resolve(buffer), self.program.dtype, order="C")

    def write(self, buffer: Buffer, values: np.ndarray) -> None:
        if buffer.array is not None:
            buffer.array[...] = values
        else:
            values = np.asarray(values, bool if values.dtype == bool else self.program.dtype)
            self.arrays[buffer] = values
