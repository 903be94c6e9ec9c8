"""Bias and variance of ridge regression and least squares, in closed form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._checks import flag, not_negative
from .._data.frames import in_order, names_of
from ._decomposition import BiasVariance
from ._truth import as_noise, per_row


def ridge_bias_variance(
    X_train: Any,
    X_test: Any,
    *,
    truth: Callable[[Any], Any],
    noise_variance: Any,
    lam: float = 0.0,
    fit_intercept: bool = True,
) -> BiasVariance:
    """Exact bias and variance of the minimiser of Σ (y - b - xᵀw)² + λ Σ w².

    `lam=0` is least squares, with the shortest w if several fit. The rows of `X_train` are fixed,
    and only their labels are random: `truth(X)` plus independent noise, whose variance is a number
    or a function of X. `truth` need not be linear.

    The prediction is linear in the labels, ŷ(x) = Σᵢ sᵢ(x) yᵢ, so that
    Bias(x) = Σᵢ sᵢ(x) y_t(xᵢ) - y_t(x) and Variance(x) = Σᵢ sᵢ(x)² σᵢ².
    """
    lam = not_negative("lam", lam)
    X_test = in_order("X_test", X_test, names_of(X_train))
    X = check_array(X_train, dtype=np.float64, input_name="X_train")
    points = check_array(X_test, dtype=np.float64, input_name="X_test")
    if X.shape[1] != points.shape[1]:
        raise ValueError(f"X_train has {X.shape[1]} columns, but X_test has {points.shape[1]}")
    expected = per_row("truth", truth(X_train), len(X)).astype(float)
    target = per_row("truth", truth(X_test), len(points)).astype(float)
    if expected.ndim != 1:
        raise ValueError("the closed form is for one output, but truth gives several")

    # With X = U D Vᵀ, the weights are w = V D (D² + λ)⁻¹ Uᵀ y. So s(x) = a(x) Bᵀ, with B = U.
    rounding = np.linalg.norm(X) * max(X.shape) * np.finfo(float).eps
    centre = X.mean(axis=0) if flag("fit_intercept", fit_intercept) else 0.0
    U, d, Vt = np.linalg.svd(X - centre, full_matrices=False)
    B, d, Vt = U[:, d > rounding], d[d > rounding], Vt[d > rounding]
    a = (points - centre) @ Vt.T * (d / (d**2 + lam))
    if fit_intercept:  # which adds the mean label, unpenalized
        a = np.column_stack([a, np.ones(len(points))])
        B = np.column_stack([B, np.full(len(X), 1 / len(X))])

    prediction = a @ (B.T @ expected)
    covariance = B.T * as_noise(noise_variance, X_train, expected) @ B
    bias, variance = prediction - target, (a @ covariance * a).sum(axis=1)
    noise = as_noise(noise_variance, X_test, target)
    return BiasVariance(
        loss="squared",
        X_test=X_test,
        truth=target,
        prediction=prediction,
        bias=bias,
        variance=variance,
        noise=noise,
        error=bias**2 + variance + noise,
    )
