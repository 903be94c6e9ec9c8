"""Penalties, constraints and gradient clipping. A strength here is λ/n. All work in place."""

from __future__ import annotations

import numpy as np

__all__: list[str] = []  # nothing here is public


def penalize(W: np.ndarray, dW: np.ndarray, l1: float, l2: float, proximal: bool) -> float:
    """Adds the penalty's gradient to dW and returns l1 Σ|W| + l2 ΣW² / 2."""
    if l2:
        dW += l2 * W
    if l1 and not proximal:
        dW += l1 * np.sign(W)
    size = np.abs(W)
    return float((size * (l1 + l2 / 2 * size)).sum(dtype=np.float64))


def soft_threshold(W: np.ndarray, l1: float, lr: float) -> None:
    W[...] = np.sign(W) * np.maximum(np.abs(W) - lr * l1, 0)


def max_norm(W: np.ndarray, limit: float) -> None:
    """Shrinks each unit's incoming weights to a length of at most `limit`."""
    length = np.sqrt((W * W).sum(axis=tuple(range(1, W.ndim)), keepdims=True))
    W *= limit / np.maximum(length, limit)


def clip_gradients(*gradients: np.ndarray, limit: float) -> None:
    """Shrinks the gradients, taken together as one vector, to a length of at most `limit`."""
    largest = max((float(np.abs(g).max()) for g in gradients), default=0) or 1.0
    scaled = [g.astype(np.float64) / largest for g in gradients]  # so that squares cannot overflow
    length = largest * np.sqrt(sum((g * g).sum() for g in scaled))
    for gradient in gradients:
        gradient *= min(1.0, limit / (float(length) + 1e-6))
