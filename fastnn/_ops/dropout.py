"""Inverted dropout, and noise. A seed is a `PerStep`, so that each step draws anew."""

from __future__ import annotations

from .._graph.op import Op
from .._graph.steps import PerStep
from .._graph.symbol import Shape
from .._native.splits import Split, by_rows_or_columns
from ..reference import dropout as reference
from ..reference.hashing import uniform_noise
from .plan import Matrix, Planner

FORWARD, BACKWARD = by_rows_or_columns("dropout_forward"), by_rows_or_columns("dropout_backward")
NOISE = by_rows_or_columns("uniform_noise")


def _splits(both: tuple[Split, Split], out: Matrix) -> tuple[Split, ...]:
    """Only in a batch does a kernel know which row it has."""
    return both if out.batched else both[1:]


def _lower_forward(
    plan: Planner, A: Matrix, out: Matrix, mask: Matrix | None, p: float, seed: PerStep
) -> None:
    out.overwrites = (A,)
    plan.add(_splits(FORWARD, out), A, out, mask, p=p, seed=seed.offset, rows_per_sample=A.rows)


dropout_backward: Op = Op(
    reference.dropout_backward,
    {"dout": "...", "mask": "..."},
    {"dA": "..."},
    gradient=lambda d, mask, p: dropout_backward(d, mask, p=p),
    lower=lambda plan, dout, mask, dA, p: plan.add(BACKWARD, dout, mask, dA, p=p),
)
dropout_forward = Op(
    reference.dropout_forward,
    {"A": "... columns"},
    {"out": "... columns", "mask": "... columns"},
    optional=("mask",),
    gradient=lambda dout, mask, p: dropout_backward(dout, mask, p=p),
    lower=_lower_forward,
)


def _lower_uniform(plan: Planner, out: Matrix, shape: Shape, seed: PerStep) -> None:
    plan.add(_splits(NOISE, out), out, seed=seed.offset, rows_per_sample=out.rows)


uniform = Op(
    uniform_noise, {}, {"out": "..."}, shape_rule=lambda shape, seed: shape, lower=_lower_uniform
)
