"""Dense layers, normalization and dropout. Rows are samples, and W has shape (out, in)."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import below_one, not_negative, whole_number
from .._compiler.direct import run_on_elements
from .._graph import steps
from .._ops import dense, dropout, normalization
from ..reference._out import copied_into
from ._arrays import expect, floats, numbers, room, targets
from ._calling import call

__all__ = [
    "batchnorm_backward",
    "batchnorm_forward",
    "batchnorm_inference",
    "dense_backward",
    "dense_forward",
    "dropout_backward",
    "dropout_forward",
    "layernorm_backward",
    "layernorm_forward",
]

Three = tuple[np.ndarray, np.ndarray, np.ndarray]


def dense_forward(
    A: np.ndarray, W: np.ndarray, b: np.ndarray | None = None, *, out: Any = None
) -> np.ndarray:
    """Z = A Wᵀ + b"""
    inputs = (A, W) if b is None else (A, W, b)
    if type(W) is np.ndarray and W.ndim == 2 and W.strides[0] < W.strides[1]:  # a layer's own W
        return call(dense.dense_forward, inputs, out, transposed=True)
    return call(dense.dense_forward, inputs, out)


def dense_backward(dZ: np.ndarray, A: np.ndarray, W: np.ndarray, *, out: Any = None) -> Three:
    """Returns dA = dZ W, dW = dZᵀ A and db = dZᵀ 1."""
    return call(dense.dense_backward, (dZ, A, W), out)


def batchnorm_forward(
    Z: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, *, out: Any = None
) -> Three:
    """Returns γ (Z - μ) / √(σ² + ε) + β, the mean μ and the variance σ², which divides by m."""
    inputs = (Z, gamma, beta)
    return call(normalization.batchnorm_forward, inputs, out, eps=not_negative("eps", eps))


def batchnorm_backward(
    dout: np.ndarray,
    Z: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> Three:
    """Returns dZ = (γ r / m) (m dout - dβ - Z_norm dγ), dγ and dβ."""
    inputs = (dout, Z, gamma, mean, var)
    return call(normalization.batchnorm_backward, inputs, out, eps=not_negative("eps", eps))


def batchnorm_inference(
    Z: np.ndarray,
    gamma: np.ndarray,
    beta: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> np.ndarray:
    """γ (Z - μ) / √(σ² + ε) + β with fixed statistics."""
    inputs = (Z, gamma, beta, mean, var)
    return call(normalization.batchnorm_inference, inputs, out, eps=not_negative("eps", eps))


def layernorm_forward(
    Z: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, *, out: Any = None
) -> Three:
    """Returns γ (Z - μ) / √(σ² + ε) + β, and each row's μ and σ² as columns."""
    inputs = (Z, gamma, beta)
    return call(normalization.layernorm_forward, inputs, out, eps=not_negative("eps", eps))


def layernorm_backward(
    dout: np.ndarray,
    Z: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> Three:
    """Returns dZ, dγ and dβ."""
    inputs = (dout, Z, gamma, mean, var)
    return call(normalization.layernorm_backward, inputs, out, eps=not_negative("eps", eps))


def dropout_forward(
    A: np.ndarray, p: float, seed: int = 0, *, mask: np.ndarray | None = None, out: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns A ∘ M / (1 - p) and the mask M, which is drawn from `seed` unless it is given."""
    if mask is not None:
        for_values, for_mask = targets(out, 2)
        A, kept = numbers("A", A), np.array(numbers("mask", mask), bool)
        return dropout_backward(A, kept, p, out=for_values), copied_into(for_mask, kept)
    if whole_number("seed", seed, least=0) >= 2**64:
        raise ValueError(f"seed must be less than 2**64, not {seed}")
    # As in training, the seed is an offset plus the step's count, which is a double.
    count = int(seed) % 2**53
    by_step, step = steps.PerStep(steps.COUNT, int(seed) - count), steps.told(count=count)
    return call(dropout.dropout_forward, (A,), out, step, p=below_one("p", p), seed=by_step)


def dropout_backward(
    dout: np.ndarray, mask: np.ndarray, p: float, *, out: Any = None
) -> np.ndarray:
    """dA = dout ∘ M / (1 - p)"""
    (dout,), mask = floats(["dout"], (dout,)), numbers("mask", mask).astype(bool, copy=False)
    expect("mask", mask, dout.shape, "that of the values")
    dA = room(out, dout.shape, dout.dtype, (dout, mask))
    run_on_elements(dropout.dropout_backward, [dout, mask, dA], p=below_one("p", p))
    return copied_into(out, dA)
