"""Activations A = σ(Z) and their gradients dZ = dA ∘ σ'(Z).

A backward pass takes the output A where that is enough, and the input Z otherwise.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._out import deliver

__all__ = [
    "gelu_backward",
    "gelu_forward",
    "leaky_relu_backward",
    "leaky_relu_forward",
    "relu_backward",
    "relu_forward",
    "sigmoid_backward",
    "sigmoid_forward",
    "silu_backward",
    "silu_forward",
    "tanh_backward",
    "tanh_forward",
]


def relu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """max(Z, 0)"""
    return deliver(np.maximum(Z, 0), out)


def relu_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA where A > 0, and 0 elsewhere."""
    return deliver(dA * (A > 0), out)


def leaky_relu_forward(Z: np.ndarray, slope: float = 0.01, *, out: Any = None) -> np.ndarray:
    """Z where Z > 0, and slope Z elsewhere."""
    return deliver(np.where(Z > 0, Z, slope * Z), out)


def leaky_relu_backward(
    dA: np.ndarray, Z: np.ndarray, slope: float = 0.01, *, out: Any = None
) -> np.ndarray:
    """dA where Z > 0, and slope dA elsewhere."""
    return deliver(np.where(Z > 0, dA, slope * dA), out)


def sigmoid_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """1 / (1 + exp(-Z))"""
    with np.errstate(over="ignore"):  # 1 / inf is the right answer
        return deliver(1 / (1 + np.exp(-Z)), out)


def sigmoid_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA A (1 - A)"""
    return deliver(dA * A * (1 - A), out)


def tanh_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """tanh(Z)"""
    return deliver(np.tanh(Z), out)


def tanh_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA (1 - A²)"""
    return deliver(dA * (1 - A * A), out)


def _normal_cdf(Z: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr  # slow to import

    return ndtr(Z)


def gelu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """Z Φ(Z), where Φ is the normal distribution function."""
    return deliver(Z * _normal_cdf(Z), out)


def gelu_backward(dA: np.ndarray, Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA (Φ(Z) + Z Φ'(Z))"""
    density = np.exp(-Z * Z / 2) / math.sqrt(2 * math.pi)
    return deliver(dA * (_normal_cdf(Z) + Z * density), out)


def silu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """Z sigmoid(Z)"""
    return deliver(Z * sigmoid_forward(Z), out)


def silu_backward(dA: np.ndarray, Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA s (1 + Z (1 - s)), where s = sigmoid(Z)."""
    s = sigmoid_forward(Z)
    return deliver(dA * s * (1 + Z * (1 - s)), out)
