"""Penalties, clipping, the optimizers' rules and constraints. All work in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._graph import steps
from .._graph.op import Op
from .._graph.steps import PerStep
from .._native.splits import Split, by_rows_or_columns
from ..reference import penalties, updates
from .plan import Matrix, Planner

# Pairs are by rows and by columns. A parameter is shared out as its gradient was, while that is
# still in the cache; `plan.by_columns` says how.
MAGNITUDES, PENALIZE = by_rows_or_columns("magnitudes"), by_rows_or_columns("penalize")
CLIP = Split("clip_gradient", rows="dW"), Split("clip_gradient", columns="dW")
TALLY_PENALTY = Split("tally_penalty", alone=True)
TALLY_GRADIENT = Split("tally_gradient", alone=True)
SOFT_THRESHOLD, MAX_NORM = by_rows_or_columns("soft_threshold"), Split("max_norm", columns="Wt")
SGD, RMSPROP, ADAM = map(by_rows_or_columns, ("sgd_update", "rmsprop_update", "adam_update"))


def _magnitudes(plan: Planner, W: Matrix, l1: float, l2: float, by_columns: bool) -> Matrix:
    sums = plan.temporary(1, W.columns) if by_columns else plan.temporary(W.rows, 1)
    if not by_columns:
        sums.stride = 1  # with padding, they would be as large as a narrow W
    plan.add(MAGNITUDES[by_columns], W, sums, l1=l1, l2=l2, by_rows=not by_columns)
    return sums


def _lower_penalize(
    plan: Planner, W: Matrix, dW: Matrix, value: None, l1: float, l2: float, proximal: bool
) -> None:
    by_columns = plan.by_columns(dW)
    plan.add(PENALIZE[by_columns], W, dW, l1=0 if proximal else l1, l2=l2)
    plan.add(TALLY_PENALTY, _magnitudes(plan, W, l1, l2, by_columns), plan.tally)


def _lower_clipping(plan: Planner, *gradients: Matrix, limit: float) -> None:
    for dW in gradients:
        plan.add(TALLY_GRADIENT, dW, _magnitudes(plan, dW, 0, 2, plan.by_columns(dW)), plan.tally)
    for dW in gradients:
        plan.add(CLIP[plan.by_columns(dW)], dW, plan.tally, limit=limit)


penalize = Op(
    penalties.penalize,
    {"W": "...", "dW": "..."},
    {"value": ""},
    changes=("dW",),
    reports=steps.PENALTY,
    lower=_lower_penalize,
)
clip_gradients = Op(
    penalties.clip_gradients,
    {"gradients": "..."},
    changes=("gradients",),
    shape_rule=lambda *shapes, limit: [],
    lower=_lower_clipping,
)
soft_threshold = Op(
    penalties.soft_threshold,
    {"W": "..."},
    changes=("W",),
    lower=lambda plan, W, l1, lr: plan.add(SOFT_THRESHOLD, W, l1=l1),
)
max_norm = Op(
    penalties.max_norm,
    {"W": "units inputs"},
    changes=("W",),
    shape_rule=lambda W, limit: [],
    lower=lambda plan, W, limit: plan.add(MAX_NORM, W, limit=limit),
)


def _rule(
    function: Callable[..., None],
    moments: tuple[str, ...],
    splits: tuple[Split, Split],
    kernel_settings: Callable[..., dict[str, Any]],
) -> Op:
    """The kernels read the rate and Adam's corrections from the table of steps."""

    def lower(
        plan: Planner,
        W: Matrix,
        dW: Matrix,
        *kept: Matrix | None,
        lr: PerStep,
        weight_decay: float,
        **settings: Any,
    ) -> None:
        split = splits[plan.by_columns(dW)]
        plan.add(split, W, dW, *kept, decay=weight_decay, **kernel_settings(**settings))

    operands = dict.fromkeys(("W", "dW", *moments), "...")
    return Op(function, operands, changes=("W", *moments), lower=lower)


sgd_update = _rule(updates.sgd_update, ("velocity",), SGD, dict)
adagrad_update = _rule(
    updates.adagrad_update, ("squares",), RMSPROP, lambda eps: dict(keep=1, take=1, eps=eps)
)
rmsprop_update = _rule(
    updates.rmsprop_update,
    ("squares",),
    RMSPROP,
    lambda beta, eps: dict(keep=beta, take=1 - beta, eps=eps),
)
adam_update = _rule(
    updates.adam_update,
    ("first", "second"),
    ADAM,
    lambda step, betas, eps: dict(beta1=betas[0], beta2=betas[1], eps=eps, missed=-step.offset),
)
