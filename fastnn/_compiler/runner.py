"""What both backends share, and the NumPy backend."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph import steps
from .._graph.graph import PAUSE, Graph, Node
from .._graph.steps import PerStep
from .._graph.symbol import Symbol, is_batch


class Runner:
    """Runs a graph. One thread at a time may use it."""

    pieces: Sequence[Any]
    step: np.ndarray  # the current row of the table of steps
    data: Any = None
    work = 0.0  # a rough cost of one full step, in multiply-adds
    seconds: dict[int, float] | None = None  # if asked for, by the id of each node that Python runs

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @property
    def needs_python(self) -> bool:
        """Whether every step returns to Python."""
        return any(isinstance(piece, Node) for piece in self.pieces)

    def bound(self, data: Any) -> Runner:
        """Within `with`, steps read this data, which has the form that the graph was made for."""
        self._bind(data)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._bind(None)

    def _bind(self, data: Any) -> None:
        self.data = data

    def run(self, table: np.ndarray) -> None:
        """Runs a step for each row of the table, and marks the row as done. May stop early."""
        for row in range(len(table)):
            self._run_pieces(table[row : row + 1], self.pieces)
            table[row, steps.DONE] = 1

    def run_half(self, table: np.ndarray, second: bool) -> None:
        """Runs one step up to the graph's pause, or on from it."""
        pause = [isinstance(piece, Node) and piece.op is PAUSE for piece in self.pieces].index(True)
        self._run_pieces(table, self.pieces[pause + 1 :] if second else self.pieces[:pause])

    def _run_pieces(self, table: np.ndarray, pieces: Sequence[Any]) -> None:
        self.step = table[0]
        for piece in pieces:
            if not isinstance(piece, Node):
                self._run_segment(piece, table)
            elif self.seconds is None:
                self._run_reference(piece)
            else:
                started = time.perf_counter()
                self._run_reference(piece)
                self.seconds[id(piece)] += time.perf_counter() - started
        self.graph.raise_complaints()

    def _run_reference(self, node: Node) -> None:
        op, inputs, outputs, settings = node
        get = self.read if op.is_users else self._view
        arrays = [x and (get(x) if x.array is None else x.array) for x in inputs]
        given = {name: self._setting(value) for name, value in settings.items()}
        if "runner" in op.asks:
            given["runner"] = self
        if "wanted" in op.asks:
            given["wanted"] = tuple(map(bool, outputs))
        if op.is_users:
            results = op.reference(*arrays, **given)
        else:
            with np.errstate(all="ignore"):  # divergence is reported once, by the training loop
                results = op.reference(*arrays, **given)
        for out, result in zip(outputs, results if len(outputs) > 1 else [results], strict=False):
            if out and out.column is not None:
                self.step[out.column] += result
            elif out and out.array is not None:
                out.array[...] = result
            elif out:
                self.write(out, result)

    def _setting(self, value: Any) -> Any:
        if type(value) is tuple and is_batch(value):
            return (value[0] // self.graph.rows * int(self.step[steps.ROWS]), *value[1:])
        if not isinstance(value, PerStep):
            return value
        number = self.step[value.column]
        return float(number) if value.column == steps.RATE else int(number) + value.offset

    def read(self, symbol: Symbol) -> np.ndarray:
        """A copy of a kept symbol."""
        symbol = symbol.root
        values = self._view(symbol) if symbol.array is None else symbol.array
        return np.array(values, bool if symbol.is_mask else self.graph.dtype, order="C")

    def write(self, symbol: Symbol, values: np.ndarray) -> None:
        raise NotImplementedError

    def _view(self, symbol: Symbol) -> np.ndarray:
        raise NotImplementedError

    def _run_segment(self, segment: Any, table: np.ndarray) -> None:
        raise NotImplementedError


class NumpyRunner(Runner):
    """Calls each op's reference."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.pieces = graph.work()
        self.arrays: dict[Symbol, np.ndarray] = {}

    def write(self, symbol: Symbol, values: np.ndarray) -> None:
        self.arrays[symbol.root] = np.asarray(values, bool if symbol.is_mask else self.graph.dtype)

    def _view(self, symbol: Symbol) -> np.ndarray:
        return self.arrays[symbol]
