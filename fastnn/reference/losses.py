"""Losses. Each returns its value, a mean over rows, and its gradient with respect to the output Z.

Element-wise losses are also a mean over outputs. `weights` holds a factor for each row. A
loss's `terms` are what it takes the mean of.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ._out import copied_into
from .activations import sigmoid_forward

__all__ = [
    "binary_cross_entropy_loss",
    "cross_entropy_loss",
    "huber_loss",
    "mae_loss",
    "mse_loss",
    "poisson_loss",
]

Weights = np.ndarray | None
ValueAndGradient = tuple[float, np.ndarray]


def _mean(terms: np.ndarray, slopes: np.ndarray, weights: Weights, out: Any) -> ValueAndGradient:
    if weights is not None:
        weights = weights.reshape(-1, 1)
        # A row of weight 0 counts for nothing, even if its loss has overflowed.
        terms, slopes = (np.where(weights == 0, 0, x) * weights for x in (terms, slopes))
    return float(terms.mean(dtype=np.float64)), copied_into(out, slopes / terms.size)


def mse_terms(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (Z - y) ** 2


def mse_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """(Z - y)²"""
    return _mean(mse_terms(Z, y), 2 * (Z - y), weights, out)


def mae_terms(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.abs(Z - y)


def mae_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """|Z - y|"""
    return _mean(mae_terms(Z, y), np.sign(Z - y), weights, out)


def huber_terms(Z: np.ndarray, y: np.ndarray, delta: float) -> np.ndarray:
    clipped = np.clip(Z - y, -delta, delta)
    return clipped * (Z - y - clipped / 2)


def huber_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, delta: float = 1.0, out: Any = None
) -> ValueAndGradient:
    """(Z - y)² / 2 up to an error of delta, and delta (|Z - y| - delta / 2) beyond."""
    return _mean(huber_terms(Z, y, delta), np.clip(Z - y, -delta, delta), weights, out)


def poisson_terms(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.exp(Z) - y * Z


def poisson_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """exp(Z) - y Z, where Z is the logarithm of the expected count."""
    return _mean(poisson_terms(Z, y), np.exp(Z) - y, weights, out)


def binary_cross_entropy_terms(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.maximum(Z, 0) - Z * y + np.log1p(np.exp(-np.abs(Z)))


def binary_cross_entropy_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """-y log p - (1 - y) log(1 - p), where p = sigmoid(Z)."""
    return _mean(binary_cross_entropy_terms(Z, y), sigmoid_forward(Z) - y, weights, out)


def log_softmax(Z: np.ndarray) -> np.ndarray:
    shifted = Z - Z.max(axis=-1, keepdims=True)  # so that exp cannot overflow
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def class_shares(Z: np.ndarray, y: np.ndarray, label_smoothing: float) -> np.ndarray:
    """The targets as a row of probabilities for each sample."""
    classes = Z.shape[-1]
    if y.shape != Z.shape[-2:]:
        y = (y.reshape(-1, 1) == np.arange(classes)).astype(Z.dtype)
    return y * (1 - label_smoothing) + label_smoothing / classes if label_smoothing else y


def cross_entropy_terms(log_p: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return -(shares * log_p).sum(axis=-1, keepdims=True)


def cross_entropy_loss(
    Z: np.ndarray,
    y: np.ndarray,
    weights: Weights = None,
    *,
    label_smoothing: float = 0.0,
    out: Any = None,
) -> ValueAndGradient:
    """-Σ y log softmax(Z). `y` holds class indices, or a row of probabilities for each sample."""
    y, log_p = class_shares(Z, y, label_smoothing), log_softmax(Z)
    terms = cross_entropy_terms(log_p, y)
    return _mean(terms, np.exp(log_p) * y.sum(axis=1, keepdims=True) - y, weights, out)
