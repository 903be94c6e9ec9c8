"""Groups kernel calls into stages, and stages into phases with a barrier after each.

A call comes with the ways that threads may split it; see _native/splits.py. It goes as early as the
calls it depends on allow. It needs no barrier after them if they are all in one stage and split the
shared operands the way it does: then a thread only touches what it wrote itself. That one rule
fuses dense, batch norm, activation and dropout by columns, a gradient with its update, or a whole
narrow network by rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from .._native.splits import Split

BATCH = 0  # the extent of a stage that is split by samples
WRITING = 12  # multiply-adds that take as long as writing a value
SHARED, LOCAL, PANELS = "shared", "local", "panels"  # layouts; see `place` in layout.py


class Matrix:
    """A symbol as the kernels see it. A batched one has `rows` for each sample."""

    transposed = is_mask = kept = False
    copies = 1
    bundle = 0  # samples in a stored row, if it is bundled; see bundles.py
    layout: str | None = None  # None unless it lives in the step's own memory
    address = 0
    argument: int | None = None  # its position, if it is an array of a direct call
    overwrites: tuple[Matrix, ...] = ()  # inputs whose memory this may take, if one is dead
    shape: tuple[int, ...] = ()  # that of its symbol; for a batch, of one sample's share

    def __init__(self, rows: int, columns: int, stride: int, batched: bool) -> None:
        self.rows, self.columns, self.stride, self.batched = rows, columns, stride, batched
        self.uses: list[Use] = []
        self.since_written: list[Use] = []  # the last write and the reads after it

    def size(self, samples: int) -> int:
        """The elements that this many samples take, with their padding."""
        return (-(-samples // self.bundle) if self.bundle else samples * self.rows) * self.stride


class Call(NamedTuple):
    op: str
    split: Split
    operands: tuple[Matrix | None, ...]
    settings: dict[str, Any]


class Stage:
    """Calls that are all split along one dimension, of length `extent`."""

    SHARING = ("extent", "unit", "block", "tasks", "most_threads", "by_samples_too")
    unit = 1  # shares start at multiples of this
    block = 0
    tasks = 0  # if not 0, the number of shares, whatever the number of threads
    most_threads = 2**31
    by_samples_too = False
    work = 0.0

    def __init__(self, phase: int, extent: int) -> None:
        self.phase, self.extent = phase, extent
        self.calls: list[Call] = []


class Use(NamedTuple):
    stage: Stage
    position: int  # of the call in the stage
    share: str
    writes: bool


def _extent(operands: tuple[Matrix | None, ...], split: Split) -> int:
    for matrix, share in zip(operands, split.shares, strict=True):
        if matrix and share == "columns":
            return matrix.columns
        if matrix and share == "rows":
            return BATCH if matrix.batched else matrix.rows
    return 1


class Schedule:
    def __init__(self, rows: int) -> None:
        self.rows = rows  # in the largest batch
        self.stages: dict[tuple[int, int], Stage] = {}
        self.first_phase = 0  # that new calls may join
        self.phases = 0
        self.op = ""  # that the next calls belong to

    def add(
        self,
        splits: Split | tuple[Split, ...],
        *operands: Matrix | None,
        work: float = 0.0,
        like: Any = None,
        **settings: Any,
    ) -> None:
        """Schedules a call with the split that lets it run first.

        `work` is its multiply-adds. Those that writing its results is worth are added here; a
        call whose effort they do not show names the operand that it is `like` instead.
        """
        options = (splits,) if isinstance(splits, Split) else splits
        if operands[0] and operands[0].bundle:  # a bundle has no columns to share out
            options = options[:1]
        placed = [self._earliest(operands, split) for split in options]
        phase, extent, split = min(placed, key=lambda option: option[0])
        stage = self.stages.get((phase, extent))
        if stage is None:
            stage = self.stages[phase, extent] = Stage(phase, extent)
            self.phases = max(self.phases, phase + 1)
        for matrix, share, writes in zip(operands, split.shares, split.writes, strict=True):
            if matrix:
                matrix.uses.append(use := Use(stage, len(stage.calls), share, writes))
                if writes:
                    matrix.since_written = []
                    written = like or matrix
                    work += WRITING * written.size(self.rows if written.batched else 1)
                matrix.since_written.append(use)
        stage.calls.append(Call(self.op, split, operands, settings))
        stage.work += work

    def _earliest(
        self, operands: tuple[Matrix | None, ...], split: Split
    ) -> tuple[int, int, Split]:
        phase, extent = self.first_phase, _extent(operands, split)
        for matrix, share, writes in zip(operands, split.shares, split.writes, strict=True):
            # A read waits only for the last write, so a weight may have any number of readers.
            for earlier in matrix.since_written[: None if writes else 1] if matrix else ():
                if earlier.stage.phase >= phase and (writes or earlier.writes):
                    same_share = earlier.share == share or extent == 1  # one thread does it all
                    phase = earlier.stage.phase + (earlier.stage.extent != extent or not same_share)
        return phase, extent, split

    def barrier(self) -> None:
        """Later calls come after everything so far."""
        self.first_phase = self.phases

    def in_order(self) -> list[Stage]:
        return sorted(self.stages.values(), key=lambda stage: stage.phase)
