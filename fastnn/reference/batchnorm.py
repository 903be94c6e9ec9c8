"""Batch normalization. Each column, or each channel of an image, has statistics of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._out import copied_into

__all__ = [
    "batchnorm_backward",
    "batchnorm_backward_steps",
    "batchnorm_forward",
    "batchnorm_inference",
]


def column_sums(X: np.ndarray) -> np.ndarray:
    """Σ over everything but the last axis. In float64, as NumPy adds rows one after another."""
    return X.reshape(-1, X.shape[-1]).sum(axis=0, dtype=np.float64).astype(X.dtype)


def _rows(Z: np.ndarray) -> int:
    return Z.size // Z.shape[-1]


def batchnorm_forward(
    Z: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, *, out: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns γ (Z - μ) / √(σ² + ε) + β, the mean μ and the variance σ², which divides by m."""
    mean = Z.reshape(-1, Z.shape[-1]).mean(axis=0, dtype=np.float64).astype(Z.dtype)
    centred = Z - mean
    var = column_sums(centred * centred) / _rows(Z)
    return copied_into(out, (centred * (gamma / np.sqrt(var + eps)) + beta, mean, var))


def batchnorm_backward(
    dout: np.ndarray,
    Z: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dZ = (γ r / m) (m dout - dβ - Z_norm dγ), dγ and dβ."""
    m, r = _rows(Z), 1 / np.sqrt(var + eps)
    Z_norm = (Z - mean) * r
    dgamma, dbeta = column_sums(dout * Z_norm), column_sums(dout)
    dZ = (gamma * r / m) * (m * dout - dbeta - Z_norm * dgamma)
    return copied_into(out, (dZ, dgamma, dbeta))


def batchnorm_backward_steps(
    dout: np.ndarray, Z: np.ndarray, gamma: np.ndarray, eps: float = 1e-5
) -> dict[str, np.ndarray]:
    """The backward pass one node at a time: every intermediate by name, in the order computed."""
    m = _rows(Z)
    mean = column_sums(Z) / m
    Z_centred = Z - mean
    var = column_sums(Z_centred**2) / m
    s = np.sqrt(var + eps)
    r = 1 / s
    Z_norm = Z_centred * r

    dgamma, dbeta = column_sums(dout * Z_norm), column_sums(dout)
    dZ_norm = gamma * dout
    dZ_centred_1, dr = r * dZ_norm, column_sums(dZ_norm * Z_centred)
    ds = -(r**2) * dr
    dvar = r * ds / 2
    dZ_centred_2 = (2 / m) * Z_centred * dvar
    dZ_centred = dZ_centred_1 + dZ_centred_2
    dmean = -column_sums(dZ_centred)
    dZ = dZ_centred + dmean / m
    return dict(
        mean=mean, Z_centred=Z_centred, var=var, s=s, r=r, Z_norm=Z_norm,
        dgamma=dgamma, dbeta=dbeta, dZ_norm=dZ_norm, dZ_centred_1=dZ_centred_1, dr=dr, ds=ds,
        dvar=dvar, dZ_centred_2=dZ_centred_2, dZ_centred=dZ_centred, dmean=dmean, dZ=dZ,
    )  # fmt: skip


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
    return copied_into(out, (Z - mean) * (gamma / np.sqrt(var + eps)) + beta)


def batchnorm_inference_backward(
    dout: np.ndarray,
    Z: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    r = 1 / np.sqrt(var + eps)
    return dout * (gamma * r), column_sums(dout * (Z - mean) * r), column_sums(dout)


def update_running_statistics(
    running_mean: np.ndarray,
    running_var: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    rate: float,
    rows: int,
    pixels: int,
) -> None:
    m = rows * pixels
    running_mean[...] = (1 - rate) * running_mean + rate * mean
    running_var[...] = (1 - rate) * running_var + rate * m / (m - 1) * var
