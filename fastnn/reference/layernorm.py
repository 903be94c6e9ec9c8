"""Layer normalization: batch normalization's formulas along the last axis of each sample."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._out import copied_into
from .batchnorm import column_sums

__all__ = ["layernorm_backward", "layernorm_forward"]


def _row_means(X: np.ndarray) -> np.ndarray:
    return X.mean(axis=-1, keepdims=True)


def layernorm_forward(
    Z: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, *, out: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns γ (Z - μ) / √(σ² + ε) + β, and each row's μ and σ² as columns."""
    mean = _row_means(Z)
    var = _row_means((Z - mean) ** 2)
    s = np.sqrt(var + eps)
    s[np.isinf(s)] = np.nan  # an overflow would otherwise turn the row into a plausible β
    return copied_into(out, (gamma * (Z - mean) / s + beta, mean, var))


def layernorm_backward(
    dout: np.ndarray,
    Z: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dZ, dγ and dβ."""
    r = 1 / np.sqrt(var + eps)
    Z_norm, dZ_norm = (Z - mean) * r, gamma * dout
    dZ = r * (dZ_norm - _row_means(dZ_norm) - Z_norm * _row_means(dZ_norm * Z_norm))
    return copied_into(out, (dZ, column_sums(dout * Z_norm), column_sums(dout)))
