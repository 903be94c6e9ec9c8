"""Reshaping, transposing, slicing and joining. None of them touches the first axis of a batch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from .._graph.graph import Node
from .._graph.op import Op
from .._graph.symbol import Shape, Symbol
from .._native.splits import Split, by_rows_or_columns
from ..reference import arrays as reference
from ..reference.arrays import Spans
from . import views
from .arithmetic import add
from .broadcasting import ONE, OUT, given_shape, lower_copy
from .onnx import Value, Writer
from .plan import Matrix, Planner
from .views import View

RESHAPE, RESHAPE_ALONE = Split("reshape", rows="X out"), Split("reshape", alone=True)
ZEROS = by_rows_or_columns("fill_with_zeros")


def _reshaped(A: Shape, shape: Shape) -> Shape:
    if math.prod(A) != math.prod(shape):
        raise ValueError(f"rows of shape {A[1:]} cannot take the shape {shape[1:]}")
    return shape


def _lower_reshape(plan: Planner, A: Matrix, out: Matrix, shape: Shape) -> None:
    if (A.batched, A.columns) == (out.batched, out.columns):
        return lower_copy(plan, A, out)
    plan.add(RESHAPE if A.batched and out.batched else RESHAPE_ALONE, A, out)
    if A.rows > out.rows == 1 and not plan.graph.training:
        plan.schedule.barrier()  # a block of one image would leave dense layers one row at a time


reshape: Op = Op(
    lambda A, shape: A.reshape(shape),
    ONE,
    OUT,
    name="reshape",
    shape_rule=_reshaped,
    gradient=lambda d, A: reshape(d, shape=A.shape),
    lower=_lower_reshape,
    onnx=lambda writer, A, shape: writer.reshape(A, *shape),
)
transpose: Op = Op(
    lambda A, axes: A.transpose(axes),
    ONE,
    OUT,
    name="transpose",
    shape_rule=lambda A, axes: tuple(A[axis] for axis in axes),
    gradient=lambda d, axes: transpose(d, axes=tuple(np.argsort(axes).tolist())),
    lower=lambda plan, A, out, axes: views.read(plan, A, View.of(A).transposed(axes), out),
    onnx=lambda writer, A, axes: writer.node("Transpose", A, perm=axes),
)


@dataclass(eq=False)
class Part:
    """A gradient that is zero outside a slice. Many of them are added up in one pass."""

    values: Symbol
    spans: Spans
    shape: Shape


def total(terms: list[Symbol | Part]) -> Symbol:
    """The sum of the gradients from a symbol's uses."""
    wholes = [term for term in terms if isinstance(term, Symbol)]
    if parts := [term for term in terms if isinstance(term, Part)]:
        settings = dict(places=tuple(part.spans for part in parts), shape=parts[0].shape)
        wholes.append(assemble(*[part.values for part in parts], **settings))
    return reduce(add, wholes)


def _onnx_cut(writer: Writer, A: Value, spans: Spans) -> Value:
    # To ONNX a stop of -1 is the last position, and not the one before the first.
    ends = [
        (s.start, s.stop if s.stop >= 0 else -(2**62), i, s.step) for i, s in enumerate(spans) if s
    ]
    return writer.node("Slice", A, *map(writer.integers, zip(*ends, strict=True))) if ends else A


cut = Op(
    reference.cut,
    ONE,
    OUT,
    shape_rule=lambda A, spans: tuple(len(s) if s else n for n, s in zip(A, spans, strict=True)),
    gradient=lambda d, A, spans: Part(d, spans, A.shape),
    lower=lambda plan, A, out, spans: views.read(plan, A, View.of(A).cut(spans), out),
    onnx=_onnx_cut,
)


def _lower_parts(plan: Planner, operands: tuple, places: tuple[Spans, ...], adding: bool) -> None:
    *parts, out = operands
    if adding:
        plan.add(ZEROS[0], out)
    else:
        views.clear_padding(plan, out)
    for part, spans in zip(parts, places, strict=True):
        views.write(plan, part, View.of(out).cut(spans), out, adding)


def _lower_assemble(plan: Planner, *operands: Matrix, places: tuple, shape: Shape) -> None:
    covers = np.zeros(operands[-1].shape, np.int32)
    for spans in places:
        covers[reference.as_slices(spans)] += 1
    _lower_parts(plan, operands, places, adding=bool((covers != 1).any()))


assemble = Op(
    reference.assemble,
    {"parts": "..."},
    OUT,
    shape_rule=given_shape,
    gradient=lambda d, places: tuple(cut(d, spans=spans) for spans in places),
    lower=_lower_assemble,
)


def _joined(*parts: Shape, axis: int) -> Shape:
    if len({(len(part), part[:axis], part[axis + 1 :]) for part in parts}) > 1:
        rows, where = [part[1:] for part in parts], "the last axis"
        if axis + 1 < len(parts[0]) or len(parts[0]) < 2:
            rows, where = list(parts), f"axis {axis}"
        raise ValueError(f"the parts to join have shapes {rows}, which may differ only in {where}")
    return (*parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :])


def _side_by_side(parts: list[Shape], axis: int) -> tuple[Spans, ...]:
    edges = pairwise(accumulate((part[axis] for part in parts), initial=0))
    before, after = (None,) * axis, (None,) * (len(parts[0]) - axis - 1)
    return tuple((*before, range(*ends), *after) for ends in edges)


def places_of(join: Node) -> tuple[Spans, ...]:
    return _side_by_side([part.shape for part in join.inputs if part], join.settings["axis"])


def _lower_concatenate(plan: Planner, *operands: Matrix, axis: int) -> None:
    places = _side_by_side([part.shape for part in operands[:-1]], axis)
    _lower_parts(plan, operands, places, adding=False)


def _onnx_concatenate(writer: Writer, *parts: Value, axis: int) -> Value:
    alike = writer.alike(*parts)
    return writer.node(
        "Concat", *alike, axis=(0, 2, 3, 1)[axis] if alike[0].channels_first else axis
    )


concatenate = Op(
    lambda *parts, axis: np.concatenate(parts, axis),
    {"parts": "..."},
    OUT,
    name="concatenate",
    shape_rule=_joined,
    gradient=lambda d, node: tuple(cut(d, spans=spans) for spans in places_of(node)),
    lower=_lower_concatenate,
    onnx=_onnx_concatenate,
)
