"""Getting a batch out of the caller's arrays, and predictions back into one."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._graph import steps
from .._graph.op import Op
from .._graph.symbol import Shape
from .._native.builds import FACTS
from .._native.splits import Split
from ..reference.hashing import shuffled_rows
from .moving import RESHAPE
from .plan import Matrix, Planner

GATHERING = 40  # multiply-adds that take as long as fetching a value from a shuffled row

PICK_ROWS = Split("pick_rows", rows="picked")
GATHER, GATHER_COLUMNS = Split("gather", rows="picked out"), Split("gather", columns="out")
COUNT_ROWS = Split("count_rows", alone=True)
CHECK_FINITE, SCATTER = Split("check_finite", rows="X"), Split("scatter", rows="X")


def rows_of_step(runner: Any, rows: int, shuffle_seed: int | None) -> np.ndarray:
    """Which of a data set's `rows` make up the current batch."""
    start, count, epoch = (int(runner.step[c]) for c in (steps.START, steps.ROWS, steps.EPOCH))
    picked = np.arange(start, start + count)
    return picked if shuffle_seed is None else shuffled_rows(picked, rows, shuffle_seed + epoch)


def _gather(runner: Any, shapes: dict[str, Shape], **order: Any) -> Any:
    """The step's rows of the sources that `shapes` names."""
    batch = runner.data.take(rows_of_step(runner, **order), shapes)
    arrays = [batch[place].reshape(-1, *shape[1:]) for place, shape in shapes.items()]
    return arrays if len(arrays) > 1 else arrays[0]


def pick_rows(plan: Planner, rows: int, shuffle_seed: int | None) -> Matrix:
    picked = plan.temporary(1, 1, batched=True)
    picked.stride = 8 // plan.itemsize  # 64-bit row numbers, side by side
    plan.add(PICK_ROWS, picked, n=rows, shuffled=shuffle_seed is not None, seed=shuffle_seed or 0)
    return picked


def _lower_gather(plan: Planner, *outputs: Matrix, shapes: Any, **order: Any) -> None:
    picked = pick_rows(plan, **order)
    for name, out in zip(shapes, outputs, strict=True):
        flat = plan.temporary(1, out.rows * out.columns, batched=True) if out.rows > 1 else out
        split = GATHER_COLUMNS if flat in plan.split_inputs else GATHER
        work = GATHERING * plan.rows(flat) * flat.columns
        plan.add(split, picked, flat, place=FACTS.PLACES[name], work=work)
        if flat is not out:
            plan.add(RESHAPE, flat, out)


gather = Op(
    _gather,
    {},
    {"batches": "..."},
    name="gather",
    shape_rule=lambda shapes, **_: list(shapes.values()),
    lower=_lower_gather,
)
# For data that the kernels cannot read.
gather_in_python = replace(gather, name="gather_in_python", lower=None)


count_rows = Op(
    lambda runner: runner.step[steps.ROWS],
    {},
    {"count": ""},
    name="count_rows",
    lower=lambda plan, count: plan.add(COUNT_ROWS, count),
    onnx=lambda writer: writer.cast(writer.reshape(writer.batch_size())),
)


def _finiteness(X: np.ndarray, scale: float) -> float:
    return 0.0 if np.isfinite(X * scale).all() else math.nan


check_finite = Op(
    _finiteness,
    {"X": "..."},
    {"value": ""},
    name="check_finite",
    reports=steps.LOSS,
    lower=lambda plan, X, value, scale: plan.add(CHECK_FINITE, X, scale=scale),
)


def _natively(X: np.ndarray) -> None:
    raise NotImplementedError("only the native backend writes into the caller's array")


scatter = Op(
    _natively,
    {"X": "..."},
    name="scatter",
    lower=lambda plan, X: plan.add(SCATTER, X, rows_per_sample=X.rows),
)
