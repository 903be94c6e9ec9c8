"""Dense layers on bundled matrices; see lower_layers.py and src_c/bundles.h."""

from __future__ import annotations

from itertools import pairwise

from .planner import Planner
from .program import Instruction
from .schedule import Matrix


def parameter_gradients_first(segment: list[Instruction]) -> list[Instruction]:
    """After dW, a layer's input is needed only as the gate of dA, which can then overwrite it."""
    ordered = list(segment)
    for i, (first, second) in enumerate(pairwise(segment)):
        is_pair = (first.name, second.name) == ("gated_input_gradient", "dense_parameter_gradients")
        if is_pair and first.inputs[0] is second.inputs[0]:  # the same layer's dZ
            ordered[i : i + 2] = second, first
    return ordered


def dense_forward(
    plan: Planner, A: Matrix, W: Matrix, b: Matrix | None, Z: Matrix, then_relu: bool = False
) -> None:
    plan.add("bundled_forward", (A, W, b, Z), ("r--R",), (then_relu,), _work(plan, W))


def dense_input_gradient(plan: Planner, dZ: Matrix, W: Matrix, dA: Matrix) -> None:
    gated_input_gradient(plan, dZ, W, None, dA)


def gated_input_gradient(
    plan: Planner, dZ: Matrix, W: Matrix, gate: Matrix | None, dA: Matrix, **_: float
) -> None:
    """Without dropout the scale is 1, and narrow layers have nothing to gain from dot products."""
    dA.overwrites = gate
    plan.add("bundled_input_gradient", (dZ, W, gate, dA), ("r-rR",), work=_work(plan, W))


def dense_parameter_gradients(
    plan: Planner, dZ: Matrix, A: Matrix, dW: Matrix, db: Matrix | None
) -> None:
    dW_partial, db_partial = plan.partial(dW), db and plan.partial(db)
    operands = (A, dZ, dW_partial, db_partial)
    plan.add("bundled_parameter_gradients", operands, ("rrPP",), work=_work(plan, dW))
    plan.sum_partials(dW_partial, dW)
    if db and db_partial:
        plan.sum_partials(db_partial, db)


def _work(plan: Planner, W: Matrix) -> int:
    return plan.program.rows * W.rows * W.columns
