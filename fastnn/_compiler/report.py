"""Times a step, and describes its plan in words."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from .._graph.graph import Node
from .._printing import printable
from .native import NativeRunner
from .runner import Runner
from .schedule import BATCH, Stage

MOST_STEPS, ENOUGH_SECONDS = 500, 0.2
FUSED = {"then_relu": "relu_forward", "relu_slope": "relu_backward"}


def describe(runner: Runner, step: np.ndarray, max_lines: int | None = None) -> str:
    """`step` is a table of one step, which the runner takes again and again on one thread."""
    stages = runner.program.stages if isinstance(runner, NativeRunner) else []
    runner.run(step.copy())  # the first is slow
    runner.seconds = defaultdict(float)
    call_seconds = np.zeros(sum(len(stage.calls) for stage in stages))
    if isinstance(runner, NativeRunner):
        runner.call_seconds = call_seconds
    count, started = 0, time.perf_counter()
    while not count or (count < MOST_STEPS and time.perf_counter() - started < ENOUGH_SECONDS):
        runner.run(step.copy())
        count += 1

    total, times = call_seconds.sum() + sum(runner.seconds.values()), iter(call_seconds)
    lines, by_op = [], defaultdict[str, float](float)
    for piece in runner.pieces:
        if isinstance(piece, Node):
            by_op[piece.op.name] += (share := runner.seconds[id(piece)] / total)
            lines.append(_line(f"in Python: {piece.op.name}", "", share))
            continue
        for number in range(piece.first, piece.end):
            lines.append(f"stage {number + 1}, {_sharing(stages[number])}")
            for op, kernels, seconds in _ops_in(stages[number], times):
                by_op[op] += seconds / total
                lines.append(_line(f"  {op}", kernels, seconds / total))
            if number + 1 == piece.end or stages[number + 1].phase > stages[number].phase:
                lines.append("barrier")

    threads = runner.program.most_threads if isinstance(runner, NativeRunner) else 1
    in_python = sum(runner.seconds.values()) / total
    summary = [
        f"A training step on {runner.graph.rows:,} rows takes about {1e6 * total / count:,.0f} µs "
        f"on one thread, and can use {threads}.",
        f"Stages: {len(stages)}. Barriers: {lines.count('barrier')}. "
        + (f"In Python: {in_python:.0%} of the time." if in_python else "Nothing runs in Python."),
    ]
    shares = [
        _line(f"  {op}", "", share) for op, share in sorted(by_op.items(), key=lambda x: -x[1])
    ]
    return printable(
        "\n".join([*summary, "", *_shortened(lines, max_lines), "", "By op:", *shares])
    )


def _shortened(lines: list[str], most: int | None) -> list[str]:
    """A loop in a module is unrolled, so its plan may say the same a thousand times."""
    if most is None or len(lines) <= most:
        return lines
    start, end = most // 2, len(lines) - (most - most // 2)
    gap = f"... {end - start:,} more lines, which max_lines=None shows ..."
    return [*lines[:start], gap, *lines[end:]]


def _ops_in(stage: Stage, times: Iterator[float]) -> Iterator[tuple[str, str, float]]:
    """Each run of calls for one kind of op: its name, its kernels and their time."""
    for op, run in groupby(stage.calls, key=lambda call: call.op):
        calls = list(run)
        kernels = Counter(call.split.kernel for call in calls)
        listed = [name + f" ×{count}" * (count > 1) for name, count in kernels.items()]
        listed += {f"{FUSED[key]} (fused)" for c in calls for key in FUSED if c.settings.get(key)}
        yield op, ", ".join(listed), sum(next(times) for _ in calls)


def _sharing(stage: Stage) -> str:
    if stage.extent == 1:
        return "on one thread"
    along = "the samples" if stage.extent == BATCH else f"{stage.extent:,} columns or weight rows"
    return f"threads share {along}" + f", in {stage.tasks} tasks" * (stage.tasks > 1)


def _line(op: str, kernels: str, share: float) -> str:
    return f"{op:<36}{share:>6.1%}   {kernels}".rstrip()
