"""The optimizers' update rules. Each changes W and its moments in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import below_one, flag, fraction, not_negative, whole_number
from ._arrays import FLOAT32, FLOAT64, expect, expect_apart, numbers, writable
from ._running import run_on_elements


def _update(
    kernel: str,
    dW: Any,
    changed: dict[str, Any],
    lr: float,
    weight_decay: float,
    settings: tuple[float, ...],
    corrections: tuple[float, float] = (1, 1),
) -> None:
    """`changed` holds W and then its moments, by name."""
    settings = (not_negative("weight_decay", weight_decay), *settings)
    step = (0, 0, 0, 0, not_negative("lr", lr), 0, *corrections)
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
    run_on_elements(kernel, b"UrUU", (working[0], dW, *working[1:]), settings, step)
    for X, updated in zip(arrays, working, strict=True):
        if updated is not X:
            X[...] = updated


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
    changed = {"W": W} if velocity is None else {"W": W, "velocity": velocity}
    momentum, dampening = not_negative("momentum", momentum), fraction("dampening", dampening)
    _update("sgd", dW, changed, lr, weight_decay, (momentum, dampening, flag("nesterov", nesterov)))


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
    settings = (1, 1, not_negative("eps", eps))
    _update("rmsprop", dW, {"W": W, "squares": squares}, lr, weight_decay, settings)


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
    beta = below_one("beta", beta)
    settings = (beta, 1 - beta, not_negative("eps", eps))
    _update("rmsprop", dW, {"W": W, "squares": squares}, lr, weight_decay, settings)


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
    if np.shape(betas) != (2,):
        raise ValueError(f"betas must be two numbers, not {betas!r}")
    beta1, beta2 = (below_one("betas", beta) for beta in betas)
    step, settings = whole_number("step", step), (beta1, beta2, not_negative("eps", eps))
    changed = {"W": W, "first": first, "second": second}
    _update("adam", dW, changed, lr, weight_decay, settings, (1 - beta1**step, 1 - beta2**step))
