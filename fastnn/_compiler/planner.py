"""Holds a graph's matrices while its ops are lowered, and decides how each kind of work is shared.

Decisions that show in the bits (where partial sums are kept, and how many) depend on shapes alone.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._graph.graph import Graph, Node
from .._graph.op import Op
from .._graph.symbol import Shape, Symbol
from .._native.builds import CACHE_LINE, build_for
from .._native.splits import Split, by_rows_or_columns
from .._ops import batches, dense, normalization
from .._ops.broadcasting import SUMS_BY_COLUMNS, SUMS_BY_ROWS
from .._ops.products import times_matrix
from .memory import allocate, row_stride
from .schedule import BATCH, WRITING, Matrix, Schedule

TASK_ROWS = 128  # a task with partial sums of its own should have at least this many rows
MOST_PARTIAL_SUMS = 32  # each is a copy of a gradient, to be added up in every step
# That copy also moves between cores, so beyond SHORT_TASKS, each task must have LONG_TASK rows.
SHORT_TASKS, LONG_TASK = 16, 1024
INPUT_TASK_WORK = 3_000_000  # multiply-adds for each share of a wide input
FEW_PIXELS = 8  # rows for each sample; with more, the samples count as images or sequences
FEW_USES = 4  # of one weight in a forward pass
TALL = 8  # times more rows than columns

SUM_PARTIALS = by_rows_or_columns("sum_partials")


class Planner:
    def __init__(self, graph: Graph, nodes: list[Node], kept: set[Symbol]) -> None:
        self.graph, self.kept = graph, kept
        self.native = build_for(graph.dtype.name)
        self.itemsize, self.lanes = graph.dtype.itemsize, self.native.SIZES["lanes"]
        self.schedule = Schedule(graph.rows)
        self.add = self.schedule.add
        self.matrices: dict[Symbol, Matrix] = {}
        self.temporaries: list[Matrix] = []
        self.updated_by_columns: set[Matrix] = set()
        self.split_inputs: set[Matrix] = set()
        self.arrays: dict[Any, np.ndarray] = {}  # constants and tables, which the kernels point at
        # What the kernels need scratch memory for: a loss's outputs, and convolution.
        self.outputs, self.unfolds_patches = 0, False
        # Stands for the step's row of the table, so that calls which add to it are ordered.
        self.tally = Matrix(1, 1, 1, False)

        self.has_batch_norm = any(node.op is normalization.batchnorm_forward for node in nodes)
        symbols = [x for node in nodes for x in node.inputs + node.outputs if x and x.batched]
        pixels = max((math.prod(x.shape[:-1]) for x in symbols), default=1)
        self.most_pixels = pixels = max(1, pixels // graph.rows)
        products = [node for node in nodes if node.op in (dense.dense_forward, times_matrix)]
        if pixels > 1 and products and not any("window" in node.settings for node in nodes):
            pixels = _usual_pixels(products, graph.rows)
        self.usual_pixels, self.has_images = pixels, pixels > FEW_PIXELS
        uses = Counter(node.inputs[1] for node in products)
        self.is_recurrent = max(uses.values(), default=0) > FEW_USES
        weights = [node.inputs[1] for node in nodes if node.op is dense.dense_forward]
        self.largest_weights = max((math.prod(W.shape) for W in weights if W), default=0)
        worth_moving = max(SHORT_TASKS, graph.rows * pixels // LONG_TASK)
        self.tasks = _task_count(min(graph.rows * pixels // TASK_ROWS, worth_moving, graph.rows))
        self.tasks_by_extent = {BATCH: self.tasks}

    def consider_splitting_input(self, nodes: list[Node]) -> None:
        """Threads share out the columns of an input that is far wider than the first layer.

        Then neither X nor W ever moves between cores; only partial sums of the small Z do.
        """
        gathers = (batches.gather, batches.gather_in_python)
        first = next((node for node in nodes if node.op not in gathers), None)
        if not (self.graph.training and first and first.op is dense.dense_forward):
            return
        X, rows = self.matrix(first.operands()["A"]), self.graph.rows
        units, inputs = first.operands()["W"].shape
        tasks = min(max(2, rows * inputs * units // INPUT_TASK_WORK), inputs // max(units, 64))
        is_flat = X.batched and X.rows == 1
        if is_flat and tasks >= 2 and inputs >= 4 * units and not self.is_tall(X):
            self.tasks_by_extent[inputs] = _task_count(tasks)
            self.split_inputs.add(X)

    def lower(self, op: Op, *operands: Matrix | None, **settings: Any) -> None:
        assert op.lower is not None
        op.lower(self, *operands, **settings)

    def operands(self, node: Node) -> list[Matrix | None]:
        symbols = node.inputs + node.outputs
        return [self.matrix(x) if x and x.column is None else None for x in symbols]

    def matrix(self, symbol: Symbol) -> Matrix:
        matrix = self.matrices.get(symbol)
        if matrix is not None:
            return matrix
        shape = sample_shape(symbol, self.graph.rows)
        rows, columns = rows_and_columns(shape, symbol.transposed)
        if symbol.array is None:
            matrix = self.temporary(rows, columns, symbol.batched)
            matrix.kept = self.graph.keep_all or symbol in self.kept
        else:
            matrix = Matrix(rows, columns, row_stride(columns, self.itemsize), False)
            storage = self._padded(symbol, matrix) if symbol.storage is None else symbol.storage
            matrix.address = self.native.address_of(storage)
        matrix.shape, matrix.transposed, matrix.is_mask = shape, symbol.transposed, symbol.is_mask
        self.matrices[symbol] = matrix
        return matrix

    def _padded(self, constant: Symbol, matrix: Matrix) -> np.ndarray:
        storage = self.arrays[constant] = allocate(matrix.size(1), self.graph.dtype, "a constant")
        values = np.reshape(constant.array, (matrix.rows, -1))  # type: ignore[arg-type]
        storage.reshape(matrix.rows, -1)[:, : matrix.columns] = values
        return storage

    def in_place(self, vector: np.ndarray) -> Matrix:
        """A few numbers that a kernel reads one by one, so that they need no padding."""
        matrix = Matrix(1, len(vector), len(vector), False)
        matrix.address = self.native.address_of(vector)
        return matrix

    def table(self, integers: np.ndarray) -> Matrix:
        integers = np.ascontiguousarray(integers, np.int64)
        return self.in_place(self.arrays.setdefault(integers.tobytes(), integers))

    def in_order(self, splits: tuple[Split, ...], out: Matrix) -> tuple[Split, ...]:
        """Given by rows and by columns, puts first the split to take if both are as early."""
        return splits if out.batched or out.rows > 1 else splits[::-1]

    def temporary(self, rows: int, columns: int, batched: bool = False) -> Matrix:
        is_narrow = batched and columns <= self.lanes
        stride = self.lanes if is_narrow else row_stride(columns, self.itemsize)
        self.temporaries.append(Matrix(rows, columns, stride, batched))
        return self.temporaries[-1]

    def rows(self, matrix: Matrix) -> int:
        return matrix.rows * (self.graph.rows if matrix.batched else 1)

    def pixels(self, matrix: Matrix) -> int:
        """Sums go an image at a time, so that they do not depend on how many images a block has."""
        return matrix.rows if matrix.rows > 1 else 0

    def normal(self, eps: float) -> float:
        """Kernels take a subnormal number for zero, and would divide by it in the padding."""
        return max(eps, float(np.finfo(self.graph.dtype).tiny))

    def is_tall(self, *matrices: Matrix) -> bool:
        """Whether sums over these matrices' rows are best shared by rows, with partial sums."""
        if not matrices[0].batched or self.graph.rows * self.usual_pixels < 3 * TASK_ROWS:
            return False
        if self.has_images and matrices[0].rows == 1:
            return False  # the blocks are sized for the images; see `pixels`
        widest = max(matrix.columns for matrix in matrices)
        return self.rows(matrices[0]) >= max(TALL * widest, 3 * TASK_ROWS)

    def shares_columns(self, product: Matrix) -> bool:
        """Whether threads should share out a product's columns rather than its rows.

        Then batch norm needs no barrier, and each thread reads only its own weights. But a
        recurrent network would need two barriers for each position, and by rows needs none.
        """
        if product.rows > 1 or self.is_tall(product) or self.is_recurrent:
            return False
        if not self.graph.training:
            return self.graph.rows <= dense.FEW_ROWS and product.columns >= 128
        wide_enough = product.columns * self.itemsize >= 2 * CACHE_LINE
        return wide_enough and (self.has_batch_norm or product.columns > self.rows(product))

    def by_columns(self, gradient: Matrix) -> bool:
        """How a parameter's gradient was shared out."""
        return gradient in self.updated_by_columns or (gradient.rows == 1 and not gradient.batched)

    def partial(self, rows: int, columns: int) -> Matrix:
        """A matrix of which each task has a copy."""
        matrix = self.temporary(rows, columns)
        matrix.copies = self.tasks
        return matrix

    @contextmanager
    def partial_sums(self, *totals: Matrix | None) -> Iterator[list[Matrix | None]]:
        """Gives a partial matrix for each total, and afterwards adds its copies up into that."""
        partials = [total and self.partial(total.rows, total.columns) for total in totals]
        yield partials
        for partial, total in zip(partials, totals, strict=True):
            if partial and total:
                self.sum_partials(partial, total, by_columns=total.rows == 1)

    def sum_partials(self, partial: Matrix, total: Matrix, by_columns: bool) -> None:
        tasks, gap = partial.copies, partial.size(self.graph.rows if partial.batched else 1)
        work = 0 if partial.batched else tasks * gap * WRITING
        self.add(SUM_PARTIALS[by_columns], partial, total, tasks=tasks, gap=gap, work=work)

    def column_sums(self, X: Matrix, sums: Matrix) -> None:
        if not self.is_tall(X):
            return self.add(SUMS_BY_COLUMNS, X, sums, pixels=0, onto=False)
        with self.partial_sums(sums) as partial:
            self.add(SUMS_BY_ROWS, X, *partial, pixels=self.pixels(X), onto=False)


def _usual_pixels(products: list[Node], samples: int) -> int:
    """The rows for each sample where most multiply-adds are: one, in a recurrent network."""
    work: Counter[int] = Counter()
    for node in products:
        A, W = node.inputs[:2]
        if A and W and A.batched:
            work[math.prod(A.shape[:-1]) // samples] += math.prod(A.shape[:-1] + W.shape)
    return max(work, key=work.__getitem__, default=1)


def sample_shape(symbol: Symbol, samples: int) -> Shape:
    """For a batch, that of one sample's share. A batch of single numbers is stored as a column."""
    if not symbol.batched:
        return symbol.shape or (1,)
    return (symbol.shape[0] // samples, *(symbol.shape[1:] or (1,)))


def rows_and_columns(shape: Shape, transposed: bool) -> tuple[int, int]:
    """Of the matrix that holds an array of this shape."""
    return (math.prod(shape[1:]), shape[0]) if transposed else (math.prod(shape[:-1]), shape[-1])


def _task_count(most: int) -> int:
    """A power of two, which divides evenly on most machines."""
    return 1 << min(max(most, 1), MOST_PARTIAL_SUMS).bit_length() - 1
