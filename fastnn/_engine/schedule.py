"""Groups kernel calls into stages, and stages into phases with a barrier after each.

A call comes with the ways it may be split between threads, each a letter for every operand:

    r  by rows        c  by columns        p  each task sums into its own copy
    -  not at all     s  not at all, and the call runs on one thread

A capital means that the operand is written. A call goes as early as the calls it depends on allow.
It needs no barrier after them if they are all in one stage and split the shared operands the way
it does: then a thread only touches what it wrote itself. That one rule fuses dense, batch norm,
activation and dropout by columns, a gradient with its update, or a whole narrow network by rows.
"""

from __future__ import annotations

from typing import NamedTuple

BATCH = 0  # the extent of a stage that is split by samples
WRITING = 12  # multiply-adds that take as long as writing a value
SHARED, LOCAL, PANELS = range(3)  # layouts; see `place` in layout.py


class Matrix:
    """A buffer as the kernels see it. A batched one has `rows` for each sample.

    If `bundle` is not 0, a stored row holds that many samples; see src_c/bundles.h.
    """

    __slots__ = (
        *("rows", "columns", "stride", "batched", "kept", "copies", "address"),
        *("uses", "since_written", "overwrites", "layout", "bundle"),
    )

    def __init__(self, rows: int, columns: int, stride: int, batched: bool) -> None:
        self.rows, self.columns, self.stride, self.batched = rows, columns, stride, batched
        self.kept = False
        self.copies = 1
        self.address: int | None = None
        self.uses: list[Use] = []
        self.since_written: list[Use] = []  # the last write and the reads after it
        self.overwrites: Matrix | None = None  # an input whose memory this may take, if it is dead
        self.layout = SHARED
        self.bundle = 0

    def size(self, samples: int) -> int:
        """The elements that this many samples take, with their padding."""
        return (-(-samples // self.bundle) if self.bundle else samples * self.rows) * self.stride


class Call(NamedTuple):
    kernel: str
    operands: tuple[Matrix | None, ...]
    split: str
    numbers: tuple[float, ...]


class Stage:
    __slots__ = (
        "phase",
        "extent",
        "calls",
        "block",
        "unit",
        "tasks",
        "work",
        "most_threads",
        "by_samples_too",
    )

    def __init__(self, phase: int, extent: int) -> None:
        self.phase, self.extent = phase, extent
        self.calls: list[Call] = []
        self.block = self.tasks = 0
        self.unit = 1  # shares start at multiples of this
        self.work = 0.0
        self.most_threads = 2**31
        self.by_samples_too = False


class Use(NamedTuple):
    stage: Stage
    position: int  # of the call in the stage
    letter: str


def _extent(operands: tuple[Matrix | None, ...], split: str) -> int:
    for matrix, letter in zip(operands, split.lower(), strict=True):
        if matrix is not None and letter in "rc":
            return matrix.columns if letter == "c" else BATCH if matrix.batched else matrix.rows
    return 1


class Schedule:
    def __init__(self, rows: int) -> None:
        self.rows = rows  # in the largest batch
        self.stages: dict[tuple[int, int], Stage] = {}
        self.first_phase = 0  # that new calls may join
        self.phases = 0

    def add(
        self,
        kernel: str,
        operands: tuple[Matrix | None, ...],
        splits: tuple[str, ...],
        numbers: tuple[float, ...] = (),
        work: float = 0.0,
    ) -> None:
        """Schedules a call with the split that lets it run first.

        `work` is its multiply-adds. Those that writing its results is worth are added here.
        """
        phase, extent, split = self._earliest(operands, splits[0])
        for other in splits[1:]:
            option = self._earliest(operands, other)
            if option[0] < phase:
                phase, extent, split = option
        stage = self.stages.get((phase, extent))
        if stage is None:
            stage = self.stages[phase, extent] = Stage(phase, extent)
            self.phases = max(self.phases, phase + 1)
        for matrix, letter in zip(operands, split, strict=True):
            if matrix is not None:
                use = Use(stage, len(stage.calls), letter)
                matrix.uses.append(use)
                if letter.isupper():
                    matrix.since_written = [use]
                    work += WRITING * matrix.size(self.rows if matrix.batched else 1)
                else:
                    matrix.since_written.append(use)
        stage.calls.append(Call(kernel, operands, split, numbers))
        stage.work += work

    def _earliest(self, operands: tuple[Matrix | None, ...], split: str) -> tuple[int, int, str]:
        phase, extent = self.first_phase, _extent(operands, split)
        for matrix, letter in zip(operands, split, strict=True):
            if matrix is None:
                continue
            for stage, _, earlier in matrix.since_written:
                if stage.phase >= phase and (letter.isupper() or earlier.isupper()):
                    same_share = stage.extent == extent and earlier.lower() == letter.lower()
                    phase = stage.phase if same_share else stage.phase + 1
        return phase, extent, split

    def barrier(self) -> None:
        """Later calls come after everything so far."""
        self.first_phase = self.phases

    def in_order(self) -> list[Stage]:
        return sorted(self.stages.values(), key=lambda stage: stage.phase)
