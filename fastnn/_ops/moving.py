"""What flattening, concatenation and residual connections need."""

from __future__ import annotations

import math
from itertools import accumulate

from .._graph.graph import Node
from .._graph.op import Op
from .._graph.tensor import Shape, Tensor
from .._native.splits import Split
from ..reference import branches as reference
from .activations import elementwise
from .onnx import Value, Writer
from .plan import Matrix, Planner

RESHAPE, COPY_COLUMNS = Split("reshape", rows="X out"), Split("copy_columns", rows="X out")

add = elementwise(
    reference.add,
    gradient=lambda d: (d, d),
    onnx=lambda writer, *terms: writer.node("Add", *writer.alike(*terms)),
)


def _reshaped(A: Shape, shape: Shape) -> Shape:
    if math.prod(A[1:]) != math.prod(shape):
        raise ValueError(f"rows of shape {A[1:]} cannot take the shape {shape}")
    return (A[0], *shape)


def _lower_reshape(plan: Planner, A: Matrix, out: Matrix, shape: Shape) -> None:
    plan.add(RESHAPE, A, out)
    if A.rows > out.rows and not plan.graph.training:
        plan.schedule.barrier()  # a block of one image would leave dense layers one row at a time


reshape: Op = Op(
    reference.reshape,
    {"A": "..."},
    {"out": "..."},
    shape_rule=_reshaped,
    gradient=lambda d, A: reshape(d, shape=A.shape[1:]),
    lower=_lower_reshape,
    onnx=lambda writer, A, shape: writer.reshape(A, 0, *shape),
)


def _joined(*parts: Shape) -> Shape:
    if len({part[:-1] for part in parts}) > 1:
        rows = [part[1:] for part in parts]
        raise ValueError(f"the branches give {rows}, which may differ only in the last axis")
    return (*parts[0][:-1], sum(part[-1] for part in parts))


def _parted(d: Tensor, node: Node) -> tuple[Tensor, ...]:
    counts = [part.shape[-1] for part in node.inputs if part]
    spans = zip(accumulate(counts, initial=0), counts, strict=False)
    return tuple(take_columns(d, first=first, count=count) for first, count in spans)


def _lower_concatenate(plan: Planner, *operands: Matrix) -> None:
    *parts, out = operands
    for part, first in zip(parts, accumulate((p.columns for p in parts), initial=0), strict=False):
        plan.add(COPY_COLUMNS, part, out, source=0, target=first, count=part.columns)


def _onnx_concatenate(writer: Writer, *parts: Value) -> Value:
    alike = writer.alike(*parts)
    return writer.node("Concat", *alike, axis=1 if alike[0].channels_first else -1)


concatenate = Op(
    reference.concatenate,
    {"parts": "... columns"},
    {"out": "... all_columns"},
    shape_rule=_joined,
    gradient=_parted,
    lower=_lower_concatenate,
    onnx=_onnx_concatenate,
)


def _lower_take_columns(plan: Planner, A: Matrix, out: Matrix, first: int, count: int) -> None:
    plan.add(COPY_COLUMNS, A, out, source=first, target=0, count=count)


take_columns = Op(
    reference.take_columns,
    {"A": "... columns"},
    {"out": "... count"},
    shape_rule=lambda A, first, count: (*A[:-1], count),
    lower=_lower_take_columns,
)
