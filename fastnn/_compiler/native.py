"""The native backend: compiles a graph, and has the compiled loop replay it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph import steps
from .._graph.graph import Graph
from .._graph.symbol import Symbol
from .._native.builds import FACTS, build_for
from .._ops.dense import FEW_ROWS
from .memory import allocate
from .pace import at_best_pace, call_at_best_pace
from .program import Segment, compile_step
from .runner import Runner
from .schedule import Matrix

BYTES = np.dtype(np.uint8)


class NativeRunner(Runner):
    call_seconds: np.ndarray | None = None  # if asked for, the time of each call, on one thread

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.program = compile_step(graph)
        self.encoded = self.program.laid_out()
        self._set_up(self.encoded, graph)

    def _set_up(self, encoded: tuple, kept_alive: Any) -> None:
        program, graph = self.program, self.graph
        self.pieces, self.work = program.pieces, program.work
        stages, calls, shared, own = encoded
        size, purpose = shared + program.most_threads * own, f"a batch of {graph.rows:,} rows"
        self.arena = allocate(size, BYTES, purpose, zeroed=False)
        native, threads = build_for(graph.dtype.name), program.most_threads
        self.plan = native.Plan(stages, calls, self.arena, shared, threads, kept_alive)

    def _bind(self, data: Any) -> None:
        self.data = data
        self.plan.unbind()
        for place, array in (data and data.bindings) or ():
            self.plan.bind(FACTS.PLACES[place], array)

    def run(self, table: np.ndarray) -> None:
        if self.needs_python or not self.pieces:
            super().run(table)
        else:
            self._run_segment(self.pieces[0], table, whole_steps=True)
            self.graph.raise_complaints()

    def _run_segment(self, segment: Segment, table: np.ndarray, whole_steps: bool = False) -> None:
        def replay(threads: int, most_steps: int | None) -> float:
            self.plan.run(table[:most_steps], *segment, threads, whole_steps, self.call_seconds)
            return float(table[:, steps.DONE].sum()) if whole_steps else 1.0

        self.step = table[0]
        rows = int(table[0, steps.ROWS]) if len(table) == 1 else self.graph.rows
        timed = self.call_seconds is not None
        at_best_pace(1 if timed else self._useful(rows), (self.work, segment, rows), replay)

    def predict(self, X: np.ndarray, out: np.ndarray) -> bool:
        """Runs an inference graph on all of X, and says whether X and `out` were finite."""
        if self.program.most_threads == 1:  # one row would feel the detour
            return self.plan.predict(X, out, 1)
        useful = self._useful(max(len(X), FEW_ROWS))
        return call_at_best_pace(useful, (self.work, len(X)), self.plan.predict, X, out)

    def predict_rows(self, bindings: Any, rows: slice | np.ndarray, out: np.ndarray) -> bool:
        """The same for any number of rows of a source that the kernels read themselves."""
        start, subset = (rows.start, []) if isinstance(rows, slice) else (0, [("subset", rows)])
        try:
            for place, array in (*bindings, *subset):
                self.plan.bind(FACTS.PLACES[place], array)
            for first in range(0, len(out), self.graph.rows):
                chunk, table = out[first : first + self.graph.rows], steps.new_table(1)
                table[0, steps.START], table[0, steps.ROWS] = start + first, len(chunk)
                self.plan.bind(FACTS.PLACES["outputs"], chunk)
                self.run(table)
                if table[0, steps.LOSS] != 0:
                    return False
        finally:
            self.plan.unbind()
        return True

    def _useful(self, rows: int) -> float:
        return self.program.useful_threads * rows / self.graph.rows

    def _stored(self, matrix: Matrix) -> np.ndarray:
        """A view of the step's values, with their padding."""
        size = matrix.size(int(self.step[steps.ROWS]) if matrix.batched else 1)
        dtype = bool if matrix.is_mask else self.graph.dtype
        return np.ndarray((size // matrix.stride, matrix.stride), dtype, self.arena, matrix.address)

    def _view(self, symbol: Symbol) -> np.ndarray:
        matrix = self.program.plan.matrices[symbol]
        values = self._stored(matrix)
        if matrix.bundle:
            values = _by_sample(values, matrix).reshape(-1, matrix.columns)
            values = values[: int(self.step[steps.ROWS])]
        shape = (-1, *symbol.shape[1:]) if symbol.batched else symbol.shape
        return values[:, : matrix.columns].reshape(shape)

    def write(self, symbol: Symbol, values: np.ndarray) -> None:
        matrix = self.program.plan.matrices[symbol.root]
        stored, values = self._stored(matrix), values.reshape(-1, matrix.columns)
        if matrix.bundle:
            bundles = _by_sample(stored, matrix)
            bundles[...] = np.resize(values, bundles.shape)  # anything may fill the empty lanes
        else:
            stored[:, matrix.columns :] = 0
            stored[:, : matrix.columns] = values


def _by_sample(bundles: np.ndarray, matrix: Matrix) -> np.ndarray:
    """A view with axes for the bundle, the sample in it, and the unit."""
    units, samples = matrix.columns, matrix.bundle
    return bundles[:, : units * samples].reshape(-1, units, samples).swapaxes(1, 2)
