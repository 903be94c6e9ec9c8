"""Holds a graph's matrices while its ops are lowered, and decides how each kind of work is shared.

Decisions that show in the bits (where partial sums are kept, and how many) depend on shapes alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._graph.graph import Graph, Node
from .._graph.op import Op
from .._graph.tensor import Tensor
from .._native.builds import CACHE_LINE, build_for
from .._native.splits import Split, by_rows_or_columns
from .._ops import batches, dense, normalization
from .memory import row_stride
from .schedule import BATCH, WRITING, Matrix, Schedule

TASK_ROWS = 128  # a task with partial sums of its own should have at least this many rows
MOST_PARTIAL_SUMS = 32  # each is a copy of a gradient, to be added up in every step
# That copy also moves between cores, so beyond SHORT_TASKS, each task must have LONG_TASK rows.
SHORT_TASKS, LONG_TASK = 16, 1024
INPUT_TASK_WORK = 3_000_000  # multiply-adds for each share of a wide input
TALL = 8  # times more rows than columns

SUM_PARTIALS = by_rows_or_columns("sum_partials")
SUMS_BY_COLUMNS = Split("column_sums", columns="X sums")
SUMS_BY_ROWS = Split("column_sums", rows="X", partial="sums")


class Planner:
    def __init__(self, graph: Graph, nodes: list[Node], kept: set[Tensor]) -> None:
        self.graph, self.kept = graph, kept
        self.native = build_for(graph.dtype.name)
        self.itemsize, self.lanes = graph.dtype.itemsize, self.native.SIZES["lanes"]
        self.schedule = Schedule(graph.rows)
        self.add = self.schedule.add
        self.matrices: dict[Tensor, Matrix] = {}
        self.temporaries: list[Matrix] = []
        self.updated_by_columns: set[Matrix] = set()
        self.split_inputs: set[Matrix] = set()
        # What the kernels need scratch memory for: a loss's outputs, and convolution.
        self.outputs, self.unfolds_patches = 0, False
        # Stands for the step's row of the table, so that calls which add to it are ordered.
        self.tally = Matrix(1, 1, 1, False)

        self.has_batch_norm = any(node.op is normalization.batchnorm_forward for node in nodes)
        tensors = [x for node in nodes for x in node.inputs + node.outputs if x and x.batched]
        pixels = max((math.prod(x.shape[1:-1]) for x in tensors), default=1)
        self.has_images = pixels > 1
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
        if tasks >= 2 and inputs >= 4 * units and not self.is_tall(X):
            self.tasks_by_extent[inputs] = _task_count(tasks)
            self.split_inputs.add(X)

    def lower(self, op: Op, *operands: Matrix | None, **settings: Any) -> None:
        assert op.lower is not None
        op.lower(self, *operands, **settings)

    def operands(self, node: Node) -> list[Matrix | None]:
        tensors = node.inputs + node.outputs
        return [self.matrix(x) if x and x.column is None else None for x in tensors]

    def matrix(self, tensor: Tensor) -> Matrix:
        matrix = self.matrices.get(tensor)
        if matrix is not None:
            return matrix
        rows, columns = rows_and_columns(tensor)
        if tensor.storage is None:
            matrix = self.temporary(rows, columns, tensor.batched)
            matrix.kept = self.graph.keep_all or tensor in self.kept
        else:
            matrix = Matrix(rows, columns, row_stride(columns, self.itemsize), False)
            matrix.address = self.native.address_of(tensor.storage)
        matrix.transposed, matrix.is_mask = tensor.transposed, tensor.is_mask
        self.matrices[tensor] = matrix
        return matrix

    def temporary(self, rows: int, columns: int, batched: bool = False) -> Matrix:
        is_narrow = batched and columns <= self.lanes
        stride = self.lanes if is_narrow else row_stride(columns, self.itemsize)
        self.temporaries.append(Matrix(rows, columns, stride, batched))
        return self.temporaries[-1]

    def rows(self, matrix: Matrix) -> int:
        return matrix.rows * self.graph.rows

    def pixels(self, matrix: Matrix) -> int:
        """Sums go an image at a time, so that they do not depend on how many images a block has."""
        return matrix.rows if matrix.rows > 1 else 0

    def normal(self, eps: float) -> float:
        """Kernels take a subnormal number for zero, and would divide by it in the padding."""
        return max(eps, float(np.finfo(self.graph.dtype).tiny))

    def is_tall(self, *matrices: Matrix) -> bool:
        """Whether sums over these matrices' rows are best shared by rows, with partial sums."""
        if self.has_images and matrices[0].rows == 1:
            return False  # the blocks are sized for the images; see `pixels`
        widest = max(matrix.columns for matrix in matrices)
        return self.rows(matrices[0]) >= max(TALL * widest, 3 * TASK_ROWS)

    def shares_columns(self, product: Matrix) -> bool:
        """Whether threads should share out a product's columns rather than its rows.

        Then batch norm needs no barrier, and each thread reads only its own weights.
        """
        if product.rows > 1 or self.is_tall(product):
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
            return self.add(SUMS_BY_COLUMNS, X, sums, pixels=0)
        with self.partial_sums(sums) as partial:
            self.add(SUMS_BY_ROWS, X, *partial, pixels=self.pixels(X))


def rows_and_columns(tensor: Tensor) -> tuple[int, int]:
    """Of the matrix that holds it; for a batch, the rows of one sample."""
    shape = tensor.shape or (1,)
    if tensor.transposed:
        return math.prod(shape[1:]), shape[0]
    return math.prod(shape[tensor.batched : -1]), shape[-1]


def _task_count(most: int) -> int:
    """A power of two, which divides evenly on most machines."""
    return 1 << min(max(most, 1), MOST_PARTIAL_SUMS).bit_length() - 1
