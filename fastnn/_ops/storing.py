"""Copies: out of a parameter's storage, into it, and past the reverse pass."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._graph.op import Op
from .._graph.symbol import Symbol
from . import views
from .broadcasting import COPY, ONE, OUT, given_shape, lower_copy
from .moving import ZEROS
from .plan import Matrix, Planner

copy = Op(
    lambda A: A.copy(),
    ONE,
    OUT,
    name="copy",
    gradient=lambda d: d,
    lower=lower_copy,
    onnx=lambda writer, A: A,
)
stop_gradient = replace(copy, name="stop_gradient", gradient=lambda d: None)
assign = Op(
    lambda state, value: np.copyto(state, value),
    {"state": "...", "value": "..."},
    name="assign",
    changes=("state",),
    lower=lambda plan, state, value: plan.add(plan.in_order(COPY, state), value, state),
)
zeros = Op(
    lambda shape: np.zeros(shape),
    {},
    OUT,
    name="zeros",
    shape_rule=given_shape,
    gradient=lambda d: (),
    lower=lambda plan, out, shape: plan.add(plan.in_order(ZEROS, out), out),
    onnx=lambda writer, shape: writer.node("Expand", 0.0, writer.sizes(shape)),
)


def _lower_relaid(plan: Planner, A: Matrix, out: Matrix) -> None:
    if A.transposed:
        return views.read(plan, A, views.View.of(A), out)
    views.clear_padding(plan, out)
    views.write(plan, A, views.View.of(out), out)


relay = Op(
    lambda A: A,
    ONE,
    {"out": "the other way"},
    name="relay",
    shape_rule=lambda A: A,
    gradient=lambda d: relaid(d),
    lower=_lower_relaid,
    onnx=lambda writer, A: A,
)


def relaid(W: Symbol) -> Symbol:
    """The same values, stored the other way. Only a layer's own ops take transposed weights."""
    out = relay(W)
    out.transposed = not W.transposed
    return out
