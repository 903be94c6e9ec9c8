"""Inverted dropout. Its seed is a `PerStep`, so that each step draws a new mask."""

from __future__ import annotations

from .._graph.op import Op
from .._graph.steps import PerStep
from .._native.splits import by_rows_or_columns
from ..reference import dropout as reference
from .plan import Matrix, Planner

FORWARD, BACKWARD = by_rows_or_columns("dropout_forward"), by_rows_or_columns("dropout_backward")


def _lower_forward(
    plan: Planner, A: Matrix, out: Matrix, mask: Matrix | None, p: float, seed: PerStep
) -> None:
    out.overwrites = A
    plan.add(FORWARD, A, out, mask, p=p, seed=seed.offset, rows_per_sample=A.rows)


dropout_backward = Op(
    reference.dropout_backward,
    {"dout": "...", "mask": "..."},
    {"dA": "..."},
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
