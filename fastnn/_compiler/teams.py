"""How many threads a step can use, and each of its stages. Work is counted in multiply-adds."""

from __future__ import annotations

from collections import defaultdict

from .._ops.batches import GATHER_COLUMNS
from .._ops.dense import FORWARD_BY_INPUTS
from .schedule import BATCH, Stage
from .threads import most_threads

# A thread is worth having for this much work between two barriers. Below that, moving the data
# between cores costs more than the thread saves.
WORK_TO_JOIN_A_STEP = 700_000
WORK_TO_JOIN_A_PHASE = 300_000


def _work_by_phase(stages: list[Stage]) -> dict[int, float]:
    work: dict[int, float] = defaultdict(float)
    for stage in stages:
        work[stage.phase] += stage.work
    return work


def useful_threads(stages: list[Stage]) -> float:
    """Judges by the phases that take the time, since the others can run on fewer threads."""
    phases = _work_by_phase(stages).values()
    return sum(work * work for work in phases) / max(1, sum(phases)) / WORK_TO_JOIN_A_STEP


def limit_small_phases(stages: list[Stage]) -> None:
    """Stages that split the same columns get the same limit, so that their shares line up."""
    by_phase, by_extent = _work_by_phase(stages), defaultdict(list)
    for stage in stages:
        by_extent[stage.extent].append(by_phase[stage.phase])
    for stage in stages:
        alike = [by_phase[stage.phase]] if stage.extent == BATCH else by_extent[stage.extent]
        stage.most_threads = most_threads(sum(alike) / len(alike) / WORK_TO_JOIN_A_PHASE)


def spread_input_columns(stages: list[Stage], threads: int) -> None:
    """A wide input is cut into a fixed, small number of tasks. That must not bound a large team.

    Only the forward product needs those tasks, for its partial sums, and samples are independent.
    """
    for stage in stages:
        if stage.extent != BATCH and 0 < stage.tasks < threads:
            splits = {call.split for call in stage.calls}
            if FORWARD_BY_INPUTS in splits:
                stage.by_samples_too = splits <= {GATHER_COLUMNS, FORWARD_BY_INPUTS}
            else:
                stage.tasks = 0
