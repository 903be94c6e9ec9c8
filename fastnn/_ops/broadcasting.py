"""Broadcasting, and summing down to a shape. Each is the other's gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.op import Op
from .._graph.symbol import Shape, Symbol, are_alike
from .._native.splits import Split, by_rows_or_columns
from ..reference import arrays as reference
from . import views
from .plan import Matrix, Planner

ONE, OUT = {"A": "..."}, {"out": "..."}

COPY = by_rows_or_columns("copy_matrix")
SUMS_BY_COLUMNS = Split("column_sums", columns="X sums")
SUMS_BY_ROWS = Split("column_sums", rows="X", partial="sums")
REDUCE_COLUMNS = Split("reduce_columns", rows="X out")
REDUCE_ROWS = Split("reduce_rows", rows="X out"), Split("reduce_rows", columns="X out")


def given_shape(*inputs: Shape, shape: Shape, **settings: Any) -> Shape:
    """The shape rule of an op that is told its result's shape."""
    return shape


def lower_copy(plan: Planner, A: Matrix, out: Matrix) -> None:
    out.overwrites = (A,)
    plan.add(plan.in_order(COPY, out), A, out)


def lower_reduction(plan: Planner, A: Matrix, out: Matrix, largest: bool) -> None:
    """Rows first, as that works on whole vectors, and then what is left of the columns."""
    if (A.batched, A.rows, A.columns) == (out.batched, out.rows, out.columns):
        return lower_copy(plan, A, out)  # only axes of one are dropped
    if (A.batched, A.rows) != (out.batched, out.rows):
        X = out if out.columns == A.columns else plan.temporary(out.rows, A.columns, out.batched)
        if out.rows == 1 and not (out.batched or largest):
            plan.column_sums(A, X)
        else:
            targets = np.broadcast_to(np.arange(out.rows).reshape(out.shape[:-1]), A.shape[:-1])
            split, gap = (REDUCE_ROWS, out.rows) if out.batched else (REDUCE_ROWS[1], 0)
            plan.add(split, A, plan.table(targets.ravel()), X, gap=gap, largest=largest, like=A)
        A = X
    if A is not out:
        plan.add(REDUCE_COLUMNS, A, out, largest=largest, like=A)


def _lower_broadcast(plan: Planner, A: Matrix, out: Matrix, shape: Shape) -> None:
    views.read(plan, A, views.View.of(A).broadcast(out.shape), out)


broadcast: Op = Op(
    lambda A, shape: np.broadcast_to(A, shape),
    ONE,
    OUT,
    name="broadcast",
    shape_rule=given_shape,
    gradient=lambda d, A: summed_like(d, A),
    lower=_lower_broadcast,
    onnx=lambda writer, A, shape: writer.node("Expand", A, writer.sizes(shape)),
)
sum_to: Op = Op(
    reference.sum_to,
    ONE,
    OUT,
    shape_rule=given_shape,
    gradient=lambda d, A: broadcast(d, shape=A.shape),
    lower=lambda plan, A, out, shape: lower_reduction(plan, A, out, largest=False),
    onnx=lambda writer, A, shape: writer.reduce("ReduceSum", A, shape),
)


def summed_like(d: Symbol, A: Symbol) -> Symbol:
    """The gradient of A, from that of A as it was broadcast."""
    return d if are_alike(d.shape, A.shape) else sum_to(d, shape=A.shape)
