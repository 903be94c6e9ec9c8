"""Activations A = σ(Z) and their gradients dZ = dA ∘ σ'(Z).

A backward pass takes the output A where that is enough, and the input Z otherwise.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._out import copied_into

__all__ = [
    "elu_backward",
    "elu_forward",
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
    "softplus_backward",
    "softplus_forward",
    "tanh_backward",
    "tanh_forward",
]


def relu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """max(Z, 0)"""
    return copied_into(out, np.maximum(Z, 0))


def relu_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA where A > 0, and 0 elsewhere."""
    return copied_into(out, dA * (A > 0))


def leaky_relu_forward(Z: np.ndarray, slope: float = 0.01, *, out: Any = None) -> np.ndarray:
    """Z where Z > 0, and slope Z elsewhere."""
    return copied_into(out, np.where(Z > 0, Z, slope * Z))


def leaky_relu_backward(
    dA: np.ndarray, Z: np.ndarray, slope: float = 0.01, *, out: Any = None
) -> np.ndarray:
    """dA where Z > 0, and slope dA elsewhere."""
    return copied_into(out, np.where(Z > 0, dA, slope * dA))


def sigmoid_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """1 / (1 + exp(-Z))"""
    with np.errstate(over="ignore"):  # 1 / inf is the right answer
        return copied_into(out, 1 / (1 + np.exp(-Z)))


def sigmoid_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA A (1 - A)"""
    return copied_into(out, dA * A * (1 - A))


def tanh_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """tanh(Z)"""
    return copied_into(out, np.tanh(Z))


def tanh_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA (1 - A²)"""
    return copied_into(out, dA * (1 - A * A))


def _normal_cdf(Z: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr  # slow to import

    return ndtr(Z)


def gelu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """Z Φ(Z), where Φ is the normal distribution function."""
    return copied_into(out, Z * _normal_cdf(Z))


def gelu_backward(dA: np.ndarray, Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA (Φ(Z) + Z Φ'(Z))"""
    density = np.exp(-Z * Z / 2) / math.sqrt(2 * math.pi)
    return copied_into(out, dA * (_normal_cdf(Z) + Z * density))


def silu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """Z sigmoid(Z)"""
    return copied_into(out, Z * sigmoid_forward(Z))


def silu_backward(dA: np.ndarray, Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA s (1 + Z (1 - s)), where s = sigmoid(Z)."""
    s = sigmoid_forward(Z)
    return copied_into(out, dA * s * (1 + Z * (1 - s)))


def softplus_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """log(1 + exp(Z))"""
    return copied_into(out, np.logaddexp(0, Z))


def softplus_backward(dA: np.ndarray, Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA sigmoid(Z)"""
    return copied_into(out, dA * sigmoid_forward(Z))


def elu_forward(Z: np.ndarray, alpha: float = 1.0, *, out: Any = None) -> np.ndarray:
    """Z where Z > 0, and alpha (exp(Z) - 1) elsewhere."""
    return copied_into(out, np.where(Z > 0, Z, alpha * np.expm1(np.minimum(Z, 0))))


def elu_backward(
    dA: np.ndarray, Z: np.ndarray, alpha: float = 1.0, *, out: Any = None
) -> np.ndarray:
    """dA where Z > 0, and dA alpha exp(Z) elsewhere."""
    return copied_into(out, np.where(Z > 0, dA, dA * alpha * np.exp(np.minimum(Z, 0))))
