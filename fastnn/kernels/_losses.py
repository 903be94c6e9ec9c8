"""Losses. Each returns its value, a mean over rows, and its gradient with respect to the output Z.

Element-wise losses are also a mean over outputs. `weights` holds a factor for each row.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import fraction, positive
from ..reference._out import deliver
from ..reference.losses import ValueAndGradient, Weights
from ._arrays import expect, expect_axes, floats, numbers, room, width
from ._builds import LOSSES
from ._running import ELEMENT, run


def _one_per_row(name: str, values: np.ndarray, rows: int) -> np.ndarray:
    if values.shape != (rows, 1):
        expect(name, values, (rows,), "a value for each row of Z")
    return values.reshape(rows, 1)


def _class_indices(y: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """A column of labels in Z's precision, which is how the kernel reads them."""
    rows, classes = Z.shape
    y = _one_per_row("y", y, rows)
    if classes > 2**24:
        raise ValueError(f"class indices can count up to 2**24 classes, not {classes}")
    valid = (y >= 0) & (y < classes) & (y == np.floor(y))
    if not valid.all():
        row = int(valid.argmin())
        raise ValueError(f"y[{row}] is {y[row, 0]}, but the classes are 0 to {classes - 1}")
    # The kernel takes a y that is as wide as Z for probabilities.
    return y.astype(Z.dtype) if classes > 1 else np.ones_like(Z)


def _loss(
    name: str, Z: Any, y: Any, weights: Weights, out: Any, setting: float = 0.0
) -> ValueAndGradient:
    if weights is None:
        Z, y = floats("Z y", Z, y)
    else:
        Z, y, weights = floats("Z y weights", Z, y, weights)
    width("Z", Z)
    rows = len(Z)
    if name != "cross_entropy":
        expect("y", y, Z.shape, "that of Z")
    if weights is not None:
        weights = _one_per_row("weights", weights, rows)
    dZ, row_losses = room(out, Z.shape, Z.dtype, (Z, y, weights)), np.empty((rows, 1), Z.dtype)
    operands = (Z.reshape(rows, -1), y.reshape(rows, -1), weights, row_losses, dZ.reshape(rows, -1))
    run("loss", b"rrrRR", operands, rows, 2 * Z.size * ELEMENT, (LOSSES.index(name), setting))
    return float(row_losses.sum(dtype=np.float64)) / rows, deliver(dZ, out)


def mse_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """(Z - y)²"""
    return _loss("mse", Z, y, weights, out)


def mae_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """|Z - y|"""
    return _loss("mae", Z, y, weights, out)


def huber_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, delta: float = 1.0, out: Any = None
) -> ValueAndGradient:
    """(Z - y)² / 2 up to an error of delta, and delta (|Z - y| - delta / 2) beyond."""
    return _loss("huber", Z, y, weights, out, positive("delta", delta))


def poisson_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """exp(Z) - y Z, where Z is the logarithm of the expected count."""
    return _loss("poisson", Z, y, weights, out)


def binary_cross_entropy_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """-y log p - (1 - y) log(1 - p), where p = sigmoid(Z)."""
    return _loss("binary_cross_entropy", Z, y, weights, out)


def cross_entropy_loss(
    Z: np.ndarray,
    y: np.ndarray,
    weights: Weights = None,
    *,
    label_smoothing: float = 0.0,
    out: Any = None,
) -> ValueAndGradient:
    """-Σ y log softmax(Z). `y` holds class indices, or a row of probabilities for each sample."""
    (Z,), y = floats("Z", Z), numbers("y", y)
    expect_axes("Z", Z, "samples", "classes")
    if y.shape != Z.shape:
        y = _class_indices(y, Z)
    return _loss("cross_entropy", Z, y, weights, out, fraction("label_smoothing", label_smoothing))
