"""Holds a program's matrices while it is lowered, and decides how each kind of work is shared.

Decisions that show in the bits (where partial sums are kept, and how many) depend on shapes alone.
"""

from __future__ import annotations

import math

import numpy as np

from ..kernels._builds import CACHE_LINE, LOSSES, build_for
from ..kernels._running import TASK_ROWS, tasks_for
from .memory import row_stride
from .program import Buffer, Instruction, Program
from .schedule import BATCH, WRITING, Matrix, Schedule

MOST_PARTIAL_SUMS = 32  # each is a copy of a gradient, to be added up in every step
# That copy also moves between cores, so beyond SHORT_TASKS, each task must have LONG_TASK rows.
SHORT_TASKS, LONG_TASK = 16, 1024
INPUT_TASK_WORK = 3_000_000  # multiply-adds for each share of a wide input
FEW_ROWS = 8  # up to here, a product waits for its weights rather than for arithmetic
TALL = 8  # times more rows than columns
# As measured: wider layers fill their vectors well enough with units, and in a smaller batch adding
# up the lanes of dW costs more than bundles save.
WIDEST_BUNDLED, FEWEST_BUNDLED_ROWS = 48, 128
MOST_BUNDLED_WORK = 0.87  # with 64-byte vectors; see `_bundled_work`
ACTIVATIONS = ("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu")
ELEMENTWISE = {"add"} | {f"{name}_{way}" for name in ACTIVATIONS for way in ("forward", "backward")}
TAKE_BUNDLES = {
    *ELEMENTWISE,
    *("dense_forward", "dense_input_gradient", "dense_parameter_gradients"),
    *(f"{name}_loss" for name in LOSSES),
}


class Planner:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.native = build_for(program.dtype.name)
        self.itemsize = program.dtype.itemsize
        self.vector_bytes = self.native.VECTOR_LANES * self.itemsize
        self.schedule = Schedule(program.rows)
        self.add = self.schedule.add
        self.matrices: dict[Buffer, Matrix] = {}
        self.temporaries: list[Matrix] = []
        self.outputs = 0  # of the loss
        self.masks: dict[Matrix, tuple[float, ...]] = {}  # how to draw each again
        self.update_split: dict[Matrix, str] = {}  # by gradient: "r" or "c"
        self.backpropagated: set[Matrix] = set()  # gradients that are multiplied by a W'
        # Stands for the step's row of the table, so that calls which add to it are ordered.
        self.tallies = Matrix(1, 1, 1, False)
        self.tallies.address = 0

        instructions = [instruction for part in program.segments for instruction in part]
        self.has_batch_norm = any(i.name == "batchnorm_forward" for i in instructions)
        # Python gathers some forms of data. They must get the same plan, and so the same bits.
        work = [i for i in instructions if i.name != "gather"]
        batches = [b for i in work for b in i.inputs + i.outputs if _is_batch(b)]
        pixels = max((math.prod(batch.shape[:-1]) for batch in batches), default=1)
        self.has_images = pixels > 1
        self.largest_weights = max(
            (math.prod(i.inputs[1].shape) for i in instructions if i.name == "dense_forward"),
            default=0,
        )
        self.bundle = self.native.BUNDLE_SAMPLES if self._is_narrow(work) else 0
        worth_sending = max(SHORT_TASKS, program.rows * pixels // LONG_TASK)
        self.tasks = _task_count(min(tasks_for(program.rows * pixels), worth_sending, program.rows))
        self.tasks_by_extent = {BATCH: self.tasks}
        self.split_inputs: set[Matrix] = set()
        if program.training and work and (first := work[0]).name == "dense_forward":
            self._consider_splitting(self.matrix(first.inputs[0]), first.outputs[0].shape[0])

    def _is_narrow(self, instructions: list[Instruction]) -> bool:
        """Whether vectors are better filled with samples than with units.

        This shows in the bits, so it rests on what `fit` and `trace` both record: the layers.
        """
        dense = [i for i in instructions if i.name == "dense_forward"]
        layers = [(i.inputs[0].shape[-1], i.outputs[0].shape[-1]) for i in dense]
        return (
            self.program.training
            and not self.program.has_users_pass  # NumPy is slow to take bundles apart
            and 0 < max(map(max, layers), default=0) <= WIDEST_BUNDLED
            and self.program.rows >= FEWEST_BUNDLED_ROWS
            and all(map(_can_be_bundled, instructions))
            and (self.vector_bytes < 64 or self._bundled_work(layers) <= MOST_BUNDLED_WORK)
        )

    def _bundled_work(self, layers: list[tuple[int, int]]) -> float:
        """Multiply-adds with bundles over those without, counting the ones on padding.

        Adding up the lanes of dW costs about as much as half a bundle more.
        """
        rows, lanes, bundle = (
            self.program.rows,
            self.native.VECTOR_LANES,
            self.native.BUNDLE_SAMPLES,
        )
        weights = sum(inputs * units for inputs, units in layers)
        padded_weights = sum(inputs * math.ceil(units / lanes) * lanes for inputs, units in layers)
        return (math.ceil(rows / bundle) + 0.5) * bundle * weights / (rows * padded_weights)

    def _consider_splitting(self, X: Matrix, units: int) -> None:
        """Threads share out the columns of an input that is far wider than the first layer.

        Then neither X nor W ever moves between cores; only partial sums of the small Z do.
        """
        rows, inputs = self.program.rows, X.columns
        tasks = min(max(2, rows * inputs * units // INPUT_TASK_WORK), inputs // max(units, 64))
        if tasks >= 2 and inputs >= 4 * units and not (X.bundle or self.is_tall(X)):
            self.tasks_by_extent[inputs] = _task_count(tasks)
            self.split_inputs.add(X)

    def matrix(self, buffer: Buffer) -> Matrix:
        matrix = self.matrices.get(buffer)
        if matrix is None:
            storage = buffer.storage
            if storage is None:
                *pixels, columns = buffer.shape
                matrix = self.temporary(math.prod(pixels), columns, buffer.batched)
                if self.bundle and buffer.batched:
                    matrix.bundle = self.bundle
                    matrix.stride = row_stride(columns * self.bundle, self.itemsize)
                matrix.kept = self.program.keep_all or buffer in self.program.kept
            else:
                rows, columns = storage.shape
                matrix = Matrix(rows, columns, row_stride(columns, self.itemsize), False)
                matrix.address = self.native.address_of(storage)
            self.matrices[buffer] = matrix
        return matrix

    def temporary(self, rows: int, columns: int, batched: bool = False) -> Matrix:
        lanes = self.native.VECTOR_LANES
        stride = lanes if batched and columns <= lanes else row_stride(columns, self.itemsize)
        self.temporaries.append(Matrix(rows, columns, stride, batched))
        return self.temporaries[-1]

    def rows(self, matrix: Matrix) -> int:
        return matrix.rows * self.program.rows

    def pixels(self, matrix: Matrix) -> int:
        """Sums go an image at a time, so that they do not depend on how many images a block has."""
        return matrix.rows if matrix.rows > 1 else 0

    def normal(self, eps: float) -> float:
        """Kernels take a subnormal number for zero, and would divide by it in the padding."""
        return max(eps, float(np.finfo(self.program.dtype).tiny))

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
        if not self.program.training:
            return self.program.rows <= FEW_ROWS and product.columns >= 128
        wide_enough = product.columns * self.itemsize >= 2 * CACHE_LINE
        return wide_enough and (self.has_batch_norm or product.columns > self.rows(product))

    def partial(self, like: Matrix, rows: int | None = None) -> Matrix:
        matrix = self.temporary(rows or like.rows, like.columns)
        matrix.copies = self.tasks
        return matrix

    def sum_partials(self, partial: Matrix, total: Matrix) -> None:
        split = "rR" if total.rows > 1 else "cC"
        gap = partial.rows * partial.stride
        work = self.tasks * gap * WRITING
        self.add("sum_partials", (partial, total), (split,), (self.tasks, gap), work)

    def column_sums(self, X: Matrix, sums: Matrix) -> None:
        if self.is_tall(X):
            partial = self.partial(sums)
            self.add("column_sums", (X, partial), ("rP",), (self.pixels(X),))
            self.sum_partials(partial, sums)
        else:
            self.add("column_sums", (X, sums), ("cC",))


def _task_count(most: int) -> int:
    """A power of two, which divides evenly on most machines."""
    return 1 << min(most, MOST_PARTIAL_SUMS).bit_length() - 1


def _can_be_bundled(instruction: Instruction) -> bool:
    return instruction.name in TAKE_BUNDLES or not any(map(_is_batch, instruction.inputs))


def _is_batch(operand: object) -> bool:
    return isinstance(operand, Buffer) and operand.batched
