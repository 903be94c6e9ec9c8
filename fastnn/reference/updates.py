"""The optimizers' update rules. Each changes W and its moments in place."""

from __future__ import annotations

import numpy as np

__all__ = ["adagrad_update", "adam_update", "rmsprop_update", "sgd_update"]


def _move(W: np.ndarray, direction: np.ndarray, lr: float, weight_decay: float) -> None:
    if weight_decay:
        W *= 1 - lr * weight_decay
    W -= lr * direction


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
    direction = dW
    if velocity is not None:
        velocity[...] = momentum * velocity + (1 - dampening) * dW
        direction = dW + momentum * velocity if nesterov else velocity
    _move(W, direction, lr, weight_decay)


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
    squares += dW * dW
    _move(W, dW / (np.sqrt(squares) + eps), lr, weight_decay)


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
    squares[...] = beta * squares + (1 - beta) * dW * dW
    _move(W, dW / (np.sqrt(squares) + eps), lr, weight_decay)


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
    beta1, beta2 = betas
    first[...] = beta1 * first + (1 - beta1) * dW
    second[...] = beta2 * second + (1 - beta2) * dW * dW
    mean, square = first / (1 - beta1**step), second / (1 - beta2**step)
    _move(W, mean / (np.sqrt(square) + eps), lr, weight_decay)
