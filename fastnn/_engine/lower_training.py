"""Losses, penalties and updates as calls to the compiled kernels; see lower_layers.py."""

from __future__ import annotations

from ..kernels._builds import LOSSES
from .planner import Planner
from .program import PerStep
from .schedule import Matrix


def loss(
    name: str,
    plan: Planner,
    Z: Matrix,
    y: Matrix,
    weights: Matrix | None,
    value: PerStep,
    dZ: Matrix,
    **settings: float,
) -> None:
    total = plan.temporary(1, 1)
    numbers = (LOSSES.index(name.removesuffix("_loss")), *settings.values())
    plan.outputs = Z.columns
    if Z.bundle:
        partial = plan.partial(total)
        plan.add("bundled_loss", (Z, y, weights, partial, dZ), ("rrrPR",), numbers)
        plan.sum_partials(partial, total)
    else:
        row_losses = plan.temporary(1, 1, batched=True)
        plan.add("loss", (Z, y, weights, row_losses, dZ), ("rrrRR",), numbers)
        plan.column_sums(row_losses, total)
    plan.add("tally_loss", (total,), ("c",))


def _split(plan: Planner, dW: Matrix) -> str:
    """A parameter is updated the way its gradient was shared out, while that is in the cache."""
    return "c" if dW.rows == 1 else plan.update_split.get(dW, "r")


def _magnitudes(plan: Planner, W: Matrix, l1: float, l2: float, split: str) -> Matrix:
    sums = plan.temporary(W.rows, 1) if split == "r" else plan.temporary(1, W.columns)
    plan.add("magnitudes", (W, sums), (split + split.upper(),), (l1, l2, split == "r"))
    return sums


def penalize(
    plan: Planner, W: Matrix, dW: Matrix, value: PerStep, l1: float, l2: float, proximal: bool
) -> None:
    split = _split(plan, dW)
    if l2:
        plan.add("add_l2_gradient", (W, dW), (split + split.upper(),), (l2,))
    if l1 and not proximal:
        plan.add("add_l1_gradient", (W, dW), (split + split.upper(),), (l1,))
    plan.add("tally_penalty", (_magnitudes(plan, W, l1, l2, split), plan.tallies), ("sS",))


def clip_gradients(plan: Planner, *gradients: Matrix, limit: float) -> None:
    for dW in gradients:
        squares = _magnitudes(plan, dW, 0, 2, _split(plan, dW))
        plan.add("tally_gradient", (squares, plan.tallies, dW), ("sSs",))
    for dW in gradients:
        plan.add("clip_gradient", (dW, plan.tallies), (_split(plan, dW).upper() + "-",), (limit,))


def soft_threshold(plan: Planner, W: Matrix, l1: float, lr: PerStep) -> None:
    plan.add("soft_threshold", (W,), ("R", "C"), (l1,))


def max_norm(plan: Planner, W: Matrix, limit: float) -> None:
    plan.add("max_norm", (W,), ("C",), (limit,))


def _update(
    plan: Planner, kernel: str, W: Matrix, dW: Matrix, *moments: Matrix | None, numbers: tuple
) -> None:
    split = _split(plan, dW)
    letters = split.upper() + split + split.upper() * len(moments)
    plan.add(kernel, (W, dW, *moments), (letters,), numbers)


def sgd_update(
    plan: Planner,
    W: Matrix,
    dW: Matrix,
    velocity: Matrix | None = None,
    *,
    lr: PerStep,
    momentum: float,
    dampening: float,
    nesterov: bool,
    weight_decay: float,
) -> None:
    _update(plan, "sgd", W, dW, velocity, numbers=(weight_decay, momentum, dampening, nesterov))


def adagrad_update(
    plan: Planner, *operands: Matrix, lr: PerStep, eps: float, weight_decay: float
) -> None:
    _update(plan, "rmsprop", *operands, numbers=(weight_decay, 1, 1, eps))


def rmsprop_update(
    plan: Planner, *operands: Matrix, lr: PerStep, beta: float, eps: float, weight_decay: float
) -> None:
    _update(plan, "rmsprop", *operands, numbers=(weight_decay, beta, 1 - beta, eps))


def adam_update(
    plan: Planner,
    *operands: Matrix,
    lr: PerStep,
    step: PerStep,
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
) -> None:
    _update(plan, "adam", *operands, numbers=(weight_decay, *betas, eps, -step.offset))
