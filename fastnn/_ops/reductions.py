"""Maxima and softmax. Sums are in broadcasting.py."""

from __future__ import annotations

from .._graph.op import Op
from .._graph.symbol import Symbol
from .._native.splits import Split
from ..reference import arrays as reference
from .arithmetic import divide, equal, multiply, subtract
from .broadcasting import ONE, OUT, given_shape, lower_reduction, sum_to, summed_like
from .onnx import operator
from .plan import Matrix, Planner

SOFTMAX = Split("softmax_rows", rows="Z out")


def _shared_among_ties(d: Symbol, A: Symbol, out: Symbol) -> Symbol:
    winners = equal(A, out)
    return multiply(winners, divide(d, summed_like(winners, out)))


max_to = Op(
    reference.max_to,
    ONE,
    OUT,
    shape_rule=given_shape,
    gradient=_shared_among_ties,
    lower=lambda plan, A, out, shape: lower_reduction(plan, A, out, largest=True),
    onnx=lambda writer, A, shape: writer.reduce("ReduceMax", A, shape),
)


def _softmax_gradient(d: Symbol, out: Symbol) -> Symbol:
    return multiply(out, subtract(d, sum_to(multiply(d, out), shape=(*out.shape[:-1], 1))))


def _lower_softmax(plan: Planner, Z: Matrix, out: Matrix) -> None:
    out.overwrites = (Z,)
    plan.add(SOFTMAX, Z, out)


softmax = Op(
    reference.softmax,
    {"Z": "..."},
    OUT,
    gradient=_softmax_gradient,
    lower=_lower_softmax,
    onnx=operator("Softmax"),
)
