"""Activations A = σ(Z) and their gradients dZ = dA ∘ σ'(Z), for arrays of any shape.

A backward pass takes the output A where that is enough, and the input Z otherwise.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import finite_number
from ..reference._out import deliver
from ._arrays import expect, floats, room
from ._running import run_on_elements


def _apply(kernel: str, names: str, *arrays: Any, out: Any, slope: float = 0.0) -> np.ndarray:
    inputs = floats(names, *arrays)
    last = inputs[-1]
    expect("dA", inputs[0], last.shape, f"that of {names[-1]}")
    # An element is read before it is written, so `out` may be one of the inputs.
    result = room(out, last.shape, last.dtype, tuple(X for X in inputs if X is not out))
    splits = b"r" * len(inputs) + b"R"
    run_on_elements(kernel, splits, (*inputs, result), (finite_number("slope", slope),))
    return deliver(result, out)


def relu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """max(Z, 0)"""
    return _apply("relu_forward", "Z", Z, out=out)


def relu_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA where A > 0, and 0 elsewhere."""
    return _apply("relu_backward", "dA A", dA, A, out=out)


def leaky_relu_forward(Z: np.ndarray, slope: float = 0.01, *, out: Any = None) -> np.ndarray:
    """Z where Z > 0, and slope Z elsewhere."""
    return _apply("leaky_relu_forward", "Z", Z, out=out, slope=slope)


def leaky_relu_backward(
    dA: np.ndarray, Z: np.ndarray, slope: float = 0.01, *, out: Any = None
) -> np.ndarray:
    """dA where Z > 0, and slope dA elsewhere."""
    return _apply("leaky_relu_backward", "dA Z", dA, Z, out=out, slope=slope)


def sigmoid_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """1 / (1 + exp(-Z))"""
    return _apply("sigmoid_forward", "Z", Z, out=out)


def sigmoid_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA A (1 - A)"""
    return _apply("sigmoid_backward", "dA A", dA, A, out=out)


def tanh_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """tanh(Z)"""
    return _apply("tanh_forward", "Z", Z, out=out)


def tanh_backward(dA: np.ndarray, A: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA (1 - A²)"""
    return _apply("tanh_backward", "dA A", dA, A, out=out)


def gelu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """Z Φ(Z), where Φ is the normal distribution function."""
    return _apply("gelu_forward", "Z", Z, out=out)


def gelu_backward(dA: np.ndarray, Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA (Φ(Z) + Z Φ'(Z))"""
    return _apply("gelu_backward", "dA Z", dA, Z, out=out)


def silu_forward(Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """Z sigmoid(Z)"""
    return _apply("silu_forward", "Z", Z, out=out)


def silu_backward(dA: np.ndarray, Z: np.ndarray, *, out: Any = None) -> np.ndarray:
    """dA s (1 + Z (1 - s)), where s = sigmoid(Z)."""
    return _apply("silu_backward", "dA Z", dA, Z, out=out)
