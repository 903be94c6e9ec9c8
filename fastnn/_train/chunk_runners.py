"""The compiled plans that predict a chunk of rows, and how large a chunk should be."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .._compiler.native import NativeRunner
from .._data.reading import check_range
from .._data.sources import READABLE, Dataset, FewEntries, Source
from .._graph import steps
from .._graph.graph import Node
from .._graph.symbol import is_batch
from .._graph.trees import each, leaves
from .._ops import batches
from .._ops.dense import FEW_ROWS
from .._ops.lookups import look_up
from .._ops.moving import reshape
from ..layers.recording import Recording, row_shape
from ..layers.repeatable import require_repeatable
from .ids import require_no_mask_as_index
from .lengths import outputs_for
from .network import Network
from .sharing import shared_fact, shared_runner

CHUNK_WORK = 2.2e9  # multiply-adds between two chances to press Ctrl-C
CHUNK_ELEMENTS = 2**21  # in the arrays that hold a whole chunk
MOST_ROWS = 16384
SIZES_KEPT = 8  # lengths of sequence, and sizes of a batch to which a graph is pinned


class ChunkRunners:
    """For inputs of one shape. Each calling thread borrows a runner of its own."""

    def __init__(self, network: Network, shape: Any = None, rows: int = 1) -> None:
        """`shape` is for sequences of another length, and `rows` how many there are."""
        self.network = network
        self.input_shape = shape or network.input_shape
        self.output_shape = outputs_for(network, self.input_shape, rows)
        # Runners not in use. A few rows get a graph of their own, split by columns.
        self.idle: list[Any] = []
        self.idle_for_few: list[NativeRunner] = []
        self.idle_for_sparse: list[NativeRunner] = []
        # These are settled by the first graph, which a module may only give for the right size.
        self.first_graph: Recording | None = None
        self.first_inputs: Any = None
        self.native = self.as_one_batch = self.may_complain = False
        self.rows = 0

    def is_outdated(self) -> bool:
        """A graph for one size of batch is checked when it is borrowed."""
        return not self.as_one_batch and bool(self.first_graph and self.first_graph.is_outdated())

    def chunk_rows_for(self, source: Source, rows: int) -> int:
        """For so many rows of a source, once it is clear that the graph reads it rightly."""
        size = self.chunk_rows(rows)
        if self.may_complain and self.first_graph:
            require_no_mask_as_index(self.first_graph, self.first_inputs, source)
        return size

    def chunk_rows(self, rows: int) -> int:
        """For data with so many."""
        if not self.rows:
            job, find = ("chunks", self.input_shape), partial(self._survey, rows)
            facts = shared_fact(self.network, job, find)
            self.as_one_batch, self.native, self.may_complain, self.rows = facts
        return rows if self.as_one_batch else self.rows

    def _survey(self, rows: int) -> tuple[bool, bool, bool, int]:
        graph, x, _ = self._record_with_python(rows if self.network.modules else 1)
        require_repeatable(graph)
        nodes, self.first_inputs, self.first_graph = graph.work(), x, graph
        as_one_batch = graph.is_pinned or any(map(mixes_rows, nodes))
        native = not as_one_batch and self._is_all_compiled(graph, nodes)
        return as_one_batch, native, bool(graph.complaints), _rows_in_a_chunk(graph, nodes, native)

    def _is_all_compiled(self, graph: Recording, nodes: list[Node]) -> bool:
        """Alone, the kernels take one array and give one. Noise needs to know the chunk."""
        has_dicts = isinstance(self.input_shape, dict) or isinstance(self.output_shape, dict)
        is_plain = self.network.backend == "native" and not (has_dicts or graph.streams)
        return is_plain and all(node.op.lower for node in nodes)

    def room(self, rows: int) -> Any:
        return each(lambda shape: np.empty((rows, *shape), self.network.dtype), self.output_shape)

    def is_one_plain_chunk(self, X: Any) -> bool:
        return (
            self.native
            and type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1:] == self.input_shape
            and 0 < len(X) <= self.rows
            and X.dtype is self.network.dtype
            and X.flags.aligned
        )

    def rows_of_plain_dict(self, X: Any) -> int:
        """Those of a dict that is one chunk and needs no converting or checking; otherwise 0."""
        shapes, dtype = self.input_shape, self.network.dtype
        if not (type(X) is type(shapes) is dict and X.keys() == shapes.keys()):
            return 0
        if self.as_one_batch or self.network.backend != "native":  # NumPy's would not copy X
            return 0
        first = next(iter(X.values()))
        rows = len(first) if type(first) is np.ndarray and first.ndim else 0
        is_plain = (
            type(x) is np.ndarray
            and x.dtype is dtype
            and x.shape == (rows, *shapes[key])
            and abs(x).max() < 2**24  # so finite, and exact as an id
            for key, x in X.items()
        )
        return rows if 0 < rows <= self.rows and all(is_plain) else 0

    def readable(self, X: np.ndarray) -> np.ndarray:
        as_it_is = self.native and X.dtype in READABLE and X.flags.aligned
        return X if as_it_is else self.in_precision(X)

    def in_precision(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return X.astype(self.network.dtype, order="C")

    def is_one_native_call(self, data: Dataset) -> bool:
        """Whether the kernels can predict all of it at once, with nothing to complain of."""
        if data.inputs.shape != self.input_shape:
            return False
        fits = data.rows <= self.chunk_rows(data.rows)
        return fits and self.native and not self.may_complain

    def elements_for(self, data: Dataset) -> int:
        """In its inputs and outputs."""
        return data.rows * (math.prod(self.input_shape) + math.prod(self.output_shape))

    @contextmanager
    def looks(self, data: Dataset, count: int) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """A plan, its inputs and room for its outputs, for native code to predict so many times."""
        X = self.readable(data.inputs.take(data.all_rows()))
        runner, idle = self._borrow_native(len(X))
        yield runner.plan, X.reshape(len(X), -1).view(X.dtype.type), self.room(count * len(X))
        idle.append(runner)

    def _borrow_native(self, count: int) -> tuple[NativeRunner, list[Any]]:
        """A runner for so many rows, and the list to return it to."""
        idle, rows = (self.idle_for_few, FEW_ROWS) if count <= FEW_ROWS else (self.idle, self.rows)
        try:
            return idle.pop(), idle
        except IndexError:
            job, make = ("predict", self.input_shape), partial(self._record_natively, rows)
            return shared_runner(self.network, job, make, rows, training=False), idle

    def run_natively(self, X: np.ndarray, out: np.ndarray) -> bool:
        runner, idle = self._borrow_native(len(X))
        finite = runner.predict(X, out)
        if runner.graph.complaints:
            runner.graph.raise_complaints()
        idle.append(runner)
        return finite

    def run_on_entries(self, source: Source, rows: Any, out: np.ndarray, name: str) -> bool:
        """Whether that gave the outputs. If they are not finite, the dense way will say why."""
        if not (self.native and isinstance(source, FewEntries)):
            return False
        try:
            runner = self.idle_for_sparse.pop()
        except IndexError:
            longer = _rows_in_a_sparse_chunk(self._record_natively(self.rows, sparse=True))
            runner = self._record_natively(longer, sparse=True)
        finite = runner.predict_rows(source.bindings("inputs"), rows, out)
        self.idle_for_sparse.append(runner)
        if not finite:
            check_range(name, source, self.network.dtype)
        return finite

    def _record_natively(self, rows: int, sparse: bool = False) -> NativeRunner:
        with self.network.recording(rows, training=False) as graph:
            shapes = {"inputs": graph.batch(self.input_shape)}
            x = batches.gather(shapes=shapes, rows=rows, shuffle_seed=None)
            graph.sparse_input = x if sparse else None
            batches.check_finite(x, scale=1.0)
            out: Any = graph.forward(self.network.layers, x)
            batches.check_finite(out, scale=1.0)
            batches.scatter(out)
        return NativeRunner(graph)

    def run_with_python(self, X: Any, out: Any, first: int) -> str | None:
        """Returns what a user's layer is to blame for, if anything."""
        rows = len(leaves(X)[0])
        runner, x, output = self._borrow(rows if self.as_one_batch else self.rows)
        table = steps.new_table(1)
        table[0, steps.ROWS], table[0, steps.COUNT] = rows, first
        runner.step, runner.graph.blamed = table[0], None
        each(runner.write, x, X)
        runner.run(table)
        each(lambda room, symbol: np.copyto(room, runner.read(symbol)), out, output)
        blamed = runner.graph.blamed
        self.idle.append((runner, x, output))
        if self.as_one_batch:
            del self.idle[:-SIZES_KEPT]
        return blamed

    def _borrow(self, rows: int) -> tuple[Any, Any, Any]:
        for kept in [kept for kept in self.idle if kept[0].graph.rows == rows]:
            try:
                self.idle.remove(kept)
            except ValueError:  # another thread was quicker
                continue
            if not (self.as_one_batch and kept[0].graph.is_outdated()):
                return kept
        graph, x, output = self._record_with_python(rows)
        return self.network.runner(graph), x, output

    def _record_with_python(self, rows: int) -> tuple[Recording, Any, Any]:
        with self.network.recording(rows, training=False) as graph:
            x = each(graph.input, self.input_shape)
            graph.kept.update(leaves(output := graph.forward(self.network.layers, x)))
        if (shape := each(row_shape, output)) != self.output_shape:
            raise ValueError(
                f"the model was built with outputs of shape {self.output_shape}, but for a batch "
                f"of {rows} its modules now give {shape}"
            )
        return graph, x, output


def mixes_rows(node: Node) -> bool:
    """Whether its result depends on which rows are in the batch."""
    reads_batch = any(x and x.batched for x in node.inputs)
    return node.op is batches.count_rows or (reads_batch and not is_batch(node.outputs[0].shape))  # type: ignore[union-attr]


def _rows_in_a_chunk(graph: Recording, nodes: list[Node], native: bool) -> int:
    """Natively, most of a chunk's arrays exist for only a few rows at a time."""
    work, elements = 1.0, sum(math.prod(x.shape) for x in graph.kept)
    for op, inputs, (out, *_), _ in nodes:
        if out and out.batched:
            weights = sum(math.prod(x.shape) for x in inputs if x and not x.batched)
            work += math.prod(out.shape) + weights * math.prod(out.shape[:-1]) * (op is not look_up)
            elements += math.prod(out.shape) if op is reshape or not native else 0
    cores = min(os.cpu_count() or 1, 16) if native else 1
    affordable = min(CHUNK_WORK / work, CHUNK_ELEMENTS / elements) * graph.rows
    return int(max(cores, min(MOST_ROWS, affordable)))


def _rows_in_a_sparse_chunk(runner: NativeRunner) -> int:
    """Given the plan for a dense chunk's rows, which shows whether they are ever made dense."""
    rows, matrices = runner.graph.rows, runner.program.plan.temporaries
    elements = sum(matrix.size(rows) for matrix in matrices if matrix.batched and matrix.uses)
    affordable = min(CHUNK_WORK / runner.work, CHUNK_ELEMENTS / elements) * rows
    return int(max(rows, min(MOST_ROWS, affordable)))
