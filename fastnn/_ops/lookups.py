"""Indexing by an array of whole numbers. Its gradient adds rows up, in the order of the batch."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from .._graph.op import Op
from .._graph.symbol import Shape
from .._native.splits import Split
from ..reference import arrays as reference
from .broadcasting import OUT, given_shape
from .onnx import Value, Writer
from .plan import Matrix, Planner

CHECK = Split("check_indices", rows="X out")
# By whether the table and the indices are batches.
LOOK_UP = {
    (False, True): Split("look_up", rows="indices out"),
    (True, False): Split("look_up", rows="table out"),
    (False, False): Split("look_up", alone=True),
}
ADD_BY_SAMPLES = Split("add_at", rows="d table")
ADD_BY_TABLE_ROWS = Split("add_at", rows="table", unblocked=True)  # each block reads all indices


@dataclass
class Complaint:
    """Where a step leaves a value that it could not use. Never 0, which is a valid index."""

    kind: type[Exception]
    message: str  # with {} for the value
    value: np.ndarray = field(compare=False)

    def raise_if_made(self, every: list[Complaint]) -> None:
        if value := self.value[0]:
            for complaint in every:
                complaint.value[0] = 0
            error = self.kind(self.message.replace("{}", f"{value:.10g}", 1))
            vars(error)["is_complaint"] = True
            raise error


def is_complaint(error: BaseException) -> bool:
    return "is_complaint" in vars(error)


def _checked(X: np.ndarray, size: int, wraps: bool, complaint: Complaint) -> np.ndarray:
    valid = ((-size if wraps else 0) <= X) & (size > X) & (np.floor(X) == X)
    if not valid.all():
        complaint.value[0] = X[~valid][-1]
    return np.where(valid, X, 0) % size


def _lower_check(
    plan: Planner, X: Matrix, out: Matrix, size: int, wraps: bool, complaint: Complaint
) -> None:
    plan.add(CHECK, X, plan.in_place(complaint.value), out, size=size, wraps=wraps)


def _onnx_check(writer: Writer, X: Value, size: int, wraps: bool, complaint: Complaint) -> Value:
    """ONNX cannot raise, and it wraps and rounds indices. But a Gather past the end is an error."""
    inside = writer.node("Min", writer.node("Max", X, -size if wraps else 0), size - 1)
    is_invalid = writer.node("Not", writer.node("Equal", X, writer.node("Floor", inside)))
    zeros = writer.node("Gather", [0.0], writer.cast(is_invalid, np.int64), label="index_in_range")
    if wraps:
        X = writer.node("Where", writer.node("Less", X, 0.0), writer.node("Add", X, size), X)
    return writer.node("Add", X, zeros)


def _onnx_look_up(writer: Writer, A: Value, indices: Value, axis: int) -> Value:
    return writer.node("Gather", A, writer.cast(indices, np.int64), axis=axis)


check_indices = Op(
    _checked,
    {"X": "..."},
    OUT,
    name="check_indices",
    gradient=lambda d: None,
    lower=_lower_check,
    onnx=_onnx_check,
)


def _axis_of(table: Matrix, axis: int) -> dict[str, int]:
    is_last = axis + 1 == len(table.shape)
    return dict(
        size=table.shape[axis], inner=0 if is_last else math.prod(table.shape[axis + 1 : -1])
    )


def _lower_look_up(plan: Planner, A: Matrix, indices: Matrix, out: Matrix, axis: int) -> None:
    plan.add(LOOK_UP[A.batched, indices.batched], A, indices, out, **_axis_of(A, axis))


def _lower_add_at(
    plan: Planner, d: Matrix, indices: Matrix, out: Matrix, axis: int, shape: Shape
) -> None:
    split = ADD_BY_SAMPLES if out.batched else ADD_BY_TABLE_ROWS
    plan.add(split, d, indices, out, **_axis_of(out, axis))


look_up: Op = Op(
    reference.look_up,
    {"A": "...", "indices": "..."},
    OUT,
    shape_rule=lambda A, indices, axis: (*A[:axis], *indices, *A[axis + 1 :]),
    gradient=lambda d, A, indices, axis: add_at(d, indices, axis=axis, shape=A.shape),
    lower=_lower_look_up,
    onnx=_onnx_look_up,
)
add_at: Op = Op(
    reference.add_at,
    {"d": "...", "indices": "..."},
    OUT,
    shape_rule=given_shape,
    gradient=lambda g, indices, axis: look_up(g, indices, axis=axis),
    lower=_lower_add_at,
)
