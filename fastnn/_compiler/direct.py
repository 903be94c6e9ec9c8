"""Runs one op on a caller's arrays, with the checks and the lowering that its record holds."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np

from .._graph.graph import Graph
from .._graph.op import Op
from .._graph.shapes import is_batched
from .._graph.symbol import Rows, Shape, Symbol
from . import threads
from .pace import call_at_best_pace
from .planner import Planner, rows_and_columns, sample_shape
from .program import Program
from .schedule import WRITING, Matrix
from .teams import WORK_TO_JOIN_A_STEP

LINE = 256  # elements in a row, when an array is only a run of numbers


class Function:
    """An op, compiled for inputs of these shapes. `outputs` has a shape and a dtype for each.

    With `transposed`, weights and their gradients are read and written with their first axis last.
    """

    def __init__(
        self, op: Op, dtype: np.dtype, given: tuple, settings: dict[str, Any], transposed: bool
    ) -> None:
        if not op.lower:
            raise NotImplementedError(f"{op} has no lowering, so call its reference instead")
        inputs = [_input(*pair) for pair in zip_longest(given, op.inputs.values())]
        rows = given[0][0] if len(given[0]) > 1 else 1
        with Graph(dtype, rows, training=True) as graph:
            op(*inputs, **settings)
        (node,) = graph.nodes
        named = {name: x for name, x in node.operands().items() if x and x.column is None}
        outputs = [x for name, x in named.items() if name in op.outputs]
        self.outputs = [(x.shape, np.dtype(bool) if x.is_mask else dtype) for x in outputs]

        plan = Planner(graph, graph.nodes, set())
        for position, (name, x) in enumerate(named.items()):
            x.transposed = transposed and not x.batched and len(x.shape) > 1
            sizes = rows_and_columns(sample_shape(x, rows), x.transposed)
            matrix = plan.matrices[x] = Matrix(*sizes, x.shape[-1], x.batched)
            matrix.argument, matrix.transposed = position, x.transposed
            matrix.is_mask = name == "mask"
        program = Program(plan, graph.nodes, {})
        reads = bytes(name in op.inputs for name in named)
        writes = bytes(name in op.outputs or name in op.changes for name in named)
        self._run = plan.native.Function(*program.laid_out(), rows, reads, writes).run
        # A step finds its inputs in the cache. Here, reading them takes as long as writing.
        reading = WRITING * sum(map(math.prod, given))
        self._useful = program.useful_threads + reading / WORK_TO_JOIN_A_STEP
        self._flipped = [x.transposed for x in named.values()]
        self._are_matrices = all(0 < len(x.shape) < 3 for x in named.values()) and not transposed

    def run(self, arrays: list[np.ndarray], told: tuple[float, ...] = ()) -> float:
        """`arrays` are the inputs that are present, then the outputs. Returns what it reports.

        `told` is a row of the table of steps.
        """
        if not self._are_matrices:
            arrays = list(map(_as_matrix, arrays, self._flipped))
        if self._useful < 2 and not threads.forced:  # a small call would feel the detour
            return self._run(arrays, told, 1)
        return call_at_best_pace(self._useful, self, self._run, arrays, told)


def _input(shape: Shape | None, pattern: str) -> Symbol | None:
    if shape is None:
        return None
    return Symbol((Rows(shape[0]), *shape[1:]) if is_batched(pattern) and shape[1:] else shape)


def _as_matrix(X: np.ndarray, flipped: bool) -> np.ndarray:
    return X.reshape(len(X), -1).T if flipped else X.reshape(-1, X.shape[-1])


@lru_cache(512)
def compiled(
    op: Op, dtype: np.dtype, shapes: tuple, transposed: bool = False, **settings: Any
) -> Function:
    _keep_freed_memory()
    return Function(op, dtype, shapes, settings, transposed)


@lru_cache
def _keep_freed_memory() -> None:
    # glibc hands freed memory back to the system once there is twice as much of it as the largest
    # block freed so far, and faulting it in again takes longer than most kernels do. Freeing one
    # large block, never touched, lets the next call's results reuse the memory of the last.
    np.empty(2**24, np.uint8)


def run_on_elements(
    op: Op, arrays: list[np.ndarray], told: tuple[float, ...] = (), **settings: Any
) -> float:
    """For an op that treats all elements alike. The arrays that it writes must be contiguous.

    They are cut into rows of whole vectors and a remainder, so only the remainder needs a copy.
    """
    lines, rest = divmod(arrays[0].size, LINE)
    flat, dtype, reported = [X.ravel() for X in arrays], arrays[0].dtype, 0.0
    for shape, part in (
        ((lines, LINE), slice(lines * LINE)),
        ((1, rest), slice(lines * LINE, None)),
    ):
        if 0 not in shape:
            function = compiled(op, dtype, (shape,) * min(len(arrays), len(op.inputs)), **settings)
            reported += function.run([X[part].reshape(shape) for X in flat], told)
    return reported
