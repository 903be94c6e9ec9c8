"""Dense layers on bundled matrices; see lower_layers.py and src_c/bundles.h."""

from __future__ import annotations

from .planner import Planner
from .schedule import Matrix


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
