"""The optimizers' update rules. Each changes W and its moments in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import below_one, flag, fraction, not_negative, whole_number
from .._compiler.direct import run_on_elements
from .._graph import steps
from .._graph.op import Op
from .._ops import updates
from ._arrays import FLOAT32, FLOAT64, expect, expect_apart, numbers, writable

__all__ = ["adagrad_update", "adam_update", "rmsprop_update", "sgd_update"]

# These change from call to call, so they are told to a plan, not compiled into it.
RATE, STEP = steps.PerStep(steps.RATE), steps.PerStep(steps.MOMENT_COUNT)


def _update(
    op: Op, W: Any, dW: Any, moments: tuple, told: tuple, decay: float, **settings: Any
) -> None:
    """`told` is what a step of training would find in its table: the rate, and any corrections."""
    settings |= dict(lr=RATE, weight_decay=not_negative("weight_decay", decay))
    changed = dict(zip(op.changes, (W, *moments), strict=False))
    arrays = [writable(name, X) for name, X in changed.items()]
    W = arrays[0]
    if W.dtype not in (FLOAT32, FLOAT64):
        raise TypeError(f"W must be an array of float32 or float64, not of {W.dtype}")
    for name, X in zip(changed, arrays, strict=True):
        expect(name, X, W.shape, "that of W")
        if X.dtype != W.dtype:
            raise TypeError(f"{name} must be an array of {W.dtype}, like W, not of {X.dtype}")
    expect_apart(" and ".join(changed), arrays)
    dW = numbers("dW", dW)
    expect("dW", dW, W.shape, "that of W")
    dW = dW.astype(W.dtype, copy=any(np.may_share_memory(dW, X) for X in arrays))

    working = [X if X.flags.c_contiguous else X.copy() for X in arrays]
    run_on_elements(op, [working[0], dW, *working[1:]], told, **settings)
    for X, updated in zip(arrays, working, strict=True):
        if updated is not X:
            X[...] = updated


def _rate(lr: float) -> tuple[float, ...]:
    return steps.told(rate=not_negative("lr", lr))


def sgd_update(
    W: np.ndarray,
    dW: np.ndarray,
    velocity: np.ndarray | None = None,
    *,
    lr: float,
    momentum: float = 0.0,
    dampening: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
) -> None:
    """v ← βv + (1 - dampening) g and W ← W - lr v. Without a velocity, W ← W - lr g."""
    settings = dict(
        momentum=not_negative("momentum", momentum),
        dampening=fraction("dampening", dampening),
        nesterov=flag("nesterov", nesterov),
    )
    moments = () if velocity is None else (velocity,)
    _update(updates.sgd_update, W, dW, moments, _rate(lr), weight_decay, **settings)


def adagrad_update(
    W: np.ndarray,
    dW: np.ndarray,
    squares: np.ndarray,
    *,
    lr: float,
    eps: float = 1e-10,
    weight_decay: float = 0.0,
) -> None:
    """s ← s + g² and W ← W - lr g / (√s + ε)"""
    eps = not_negative("eps", eps)
    _update(updates.adagrad_update, W, dW, (squares,), _rate(lr), weight_decay, eps=eps)


def rmsprop_update(
    W: np.ndarray,
    dW: np.ndarray,
    squares: np.ndarray,
    *,
    lr: float,
    beta: float = 0.9,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> None:
    """s ← βs + (1 - β) g² and W ← W - lr g / (√s + ε)"""
    beta, eps = below_one("beta", beta), not_negative("eps", eps)
    _update(updates.rmsprop_update, W, dW, (squares,), _rate(lr), weight_decay, beta=beta, eps=eps)


def adam_update(
    W: np.ndarray,
    dW: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    *,
    lr: float,
    step: int,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> None:
    """Averages g and g², corrects both for starting at zero, and steps. `step` counts from 1."""
    if not isinstance(betas, tuple | list | np.ndarray) or len(betas) != 2:
        raise ValueError(f"betas must be two numbers, not {betas!r}")
    beta1, beta2 = below_one("betas", betas[0]), below_one("betas", betas[1])
    step, eps = whole_number("step", step), not_negative("eps", eps)
    corrections = dict(first_correction=1 - beta1**step, second_correction=1 - beta2**step)
    told = steps.told(rate=not_negative("lr", lr), **corrections)
    settings = dict(step=STEP, betas=(beta1, beta2), eps=eps)
    _update(updates.adam_update, W, dW, (first, second), told, weight_decay, **settings)
