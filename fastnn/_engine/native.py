"""The native backend: lowers a program, plans it, and has the compiled loop replay it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..kernels import _threads
from ..kernels._builds import LOSSES
from ..kernels._crowding import crowding
from ..kernels._threads import most_threads, threads_for
from . import layout, lower_bundles, lower_layers, lower_training, steps, teams
from .contest import ALONE, LARGEST_STEP, Contest
from .encoding import encode
from .fusion import fused_segments
from .memory import allocate
from .planner import ELEMENTWISE, FEW_ROWS, Planner
from .program import Buffer, Program
from .runner import Runner
from .schedule import LOCAL, Matrix, Stage
from .sending import Sender
from .sources import SUBSET, Dataset

GATHERING = 40  # multiply-adds that take as long as fetching a value from a shuffled row
BYTES = np.dtype(np.uint8)


def _gather(
    plan: Planner, *outputs: Matrix, places: list[int], rows: int, shuffle_seed: int | None
) -> None:
    picked = plan.temporary(1, 1, batched=True)
    picked.stride = 8 // plan.itemsize  # 64-bit row numbers, side by side
    plan.add("pick_rows", (picked,), ("R",), (rows, shuffle_seed is not None, shuffle_seed or 0))
    for place, output in zip(places, outputs, strict=True):
        flat = output
        if output.rows > 1:
            flat = plan.temporary(1, output.rows * output.columns, batched=True)
        kernel = "gather_bundles" if output.bundle else "gather"
        split, work = "-C" if flat in plan.split_inputs else "rR", plan.rows(flat) * flat.columns
        plan.add(kernel, (picked, flat), (split,), (place,), GATHERING * work)
        if flat is not output:
            plan.add("reshape", (flat, output), ("rR",))


def _lowerings() -> dict[str, Callable[..., None]]:
    table: dict[str, Any] = {**vars(lower_layers), **vars(lower_training), "gather": _gather}
    table["check_finite"] = lambda plan, X: plan.add("check_finite", (X,), ("r",), (1,))
    table["scatter"] = lambda plan, X: plan.add("scatter", (X,), ("r",), (X.rows,))
    for name in [*ELEMENTWISE, "relu_dropout_backward"]:
        table[name] = partial(lower_layers.elementwise, name)
    for name in ("max_pool", "max_pool_gradient", "average_pool", "average_pool_gradient"):
        table[name] = partial(lower_layers.pooling, name)
    for name in LOSSES:
        table[f"{name}_loss"] = partial(lower_training.loss, f"{name}_loss")
    return table


LOWERINGS = _lowerings()
BUNDLED_LOWERINGS = LOWERINGS | vars(lower_bundles)


class NativeRunner(Runner):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        plan = Planner(program)
        lowerings = BUNDLED_LOWERINGS if plan.bundle else LOWERINGS
        self.bounds = [0]  # of the segments, in stages
        for segment in fused_segments(program):
            if plan.bundle:
                segment = lower_bundles.parameter_gradients_first(segment)
            for name, inputs, outputs, settings in segment:
                operands = [plan.matrix(x) if type(x) is Buffer else x for x in inputs + outputs]
                lowerings[name](plan, *operands, **settings)
            plan.schedule.barrier()
            self.bounds.append(len(plan.schedule.stages))
        named = [b for names in program.named.values() for b in names.values()]
        for buffer in [*program.kept, *named * program.keep_all]:  # some only Python uses
            plan.matrix(buffer)

        stages = plan.schedule.in_order()
        for stage in stages:
            layout.size_blocks(stage, plan)
        self.work = sum(stage.work for stage in stages)
        self.useful_threads = teams.useful_threads(stages)
        most = most_threads(self.useful_threads)
        if most > 1 and program.training:  # `predict` may bring any number of rows
            teams.limit_small_phases(stages)
            teams.spread_input_columns(stages, most)
        self.contest = Contest() if program.training and self.work <= LARGEST_STEP else None
        self.matrices = {buffer: m for buffer, m in plan.matrices.items() if m.kept}
        self.plan = self._compile(plan, stages, most)

    def _compile(self, plan: Planner, stages: list[Stage], threads: int) -> Any:
        program = self.program
        shared, local = layout.place(plan, threads)
        widest = max((matrix.columns for matrix in plan.temporaries), default=0)
        convolves = any("convolution" in call.kernel for stage in stages for call in stage.calls)
        scratch = plan.native.scratch_bytes(widest, plan.outputs, convolves)
        own, sending_stages = scratch + local, []
        if threads > 1 and program.training and not program.interludes:
            sender = Sender(stages, program.rows, plan.itemsize, start=own)
            own, sending_stages = sender.end, sender.stages
        purpose = f"a batch of {program.rows:,} rows"
        self.arena = allocate(shared + threads * own, BYTES, purpose, zeroed=False)
        self.base = plan.native.address_of(self.arena)
        for matrix in plan.temporaries:
            if matrix.address is not None:
                matrix.address += scratch if matrix.layout == LOCAL else self.base
        encoded = encode(stages + sending_stages, program.rows, plan.itemsize)
        first_sending_stage = len(stages) if sending_stages else 0
        workspace = self.arena[shared:]
        return plan.native.Plan(*encoded, workspace, threads, program, first_sending_stage)

    def _bind(self, data: Dataset | None) -> None:
        self.data = data
        self.plan.unbind()
        if data is not None and data.bindings is not None:
            for place, array in data.bindings:
                self.plan.bind(place, array)
            if data.subset is not None:
                self.plan.bind(SUBSET, data.subset)

    def threads_for(self, rows: float) -> int:
        return threads_for(self.useful_threads * rows / self.program.rows)

    def run(self, table: np.ndarray) -> None:
        """May stop before the table's end, but takes at least one step."""
        if self.program.interludes:
            super().run(table)
        elif self.contest and not _threads.forced and (team := self._team_for(table)) > 1:
            table = table[: self.contest.most_steps(self.program.rows)]
            started = perf_counter()
            self._replay(0, table, 1 if self.contest.side == ALONE else team)
            rows = table[:, steps.ROWS] @ table[:, steps.DONE]
            self.contest.record(perf_counter() - started, rows)
        else:
            self.run_segment(0, table)

    def run_segment(self, segment: int, table: np.ndarray) -> None:
        self._replay(segment, table, self._team_for(table))

    def _team_for(self, table: np.ndarray) -> int:
        return self.threads_for(table[0, steps.ROWS] if len(table) == 1 else self.program.rows)

    def _replay(self, segment: int, table: np.ndarray, threads: int) -> None:
        self.step, self.threads = table[0], threads
        stages, last = self.bounds[segment : segment + 2], segment == len(self.program.interludes)
        crowding.watch(self.threads, self.plan.run, table, *stages, self.threads, last)

    def predict(self, X: np.ndarray, out: np.ndarray) -> bool:
        """Runs an inference program on all of X, and says whether X and `out` were finite."""
        threads = self.threads_for(max(len(X), FEW_ROWS))
        return crowding.watch(threads, self.plan.predict, X, out, threads)

    def _stored(self, matrix: Matrix) -> np.ndarray:
        """A view of the step's values, with their padding."""
        assert matrix.address is not None
        size = matrix.size(int(self.step[steps.ROWS]) if matrix.batched else 1)
        shape = (size // matrix.stride, matrix.stride)
        return np.ndarray(shape, self.program.dtype, self.arena, matrix.address - self.base)

    def read(self, buffer: Buffer) -> np.ndarray:
        if buffer.array is not None:
            return buffer.array.copy()
        matrix = self.matrices[buffer]
        values = self._stored(matrix)
        if matrix.bundle:
            values = _by_sample(values, matrix).reshape(-1, matrix.columns)
            values = values[: int(self.step[steps.ROWS])]
        values = values[:, : matrix.columns].copy()
        return values.reshape((-1, *buffer.shape) if buffer.batched else buffer.shape)

    def write(self, buffer: Buffer, values: np.ndarray) -> None:
        if buffer.array is not None:
            buffer.array[...] = values
            return
        matrix = self.matrices[buffer]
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
