"""Losses. Each returns its value, a mean over rows, and its gradient with respect to the output Z.

Element-wise losses are also a mean over outputs. `weights` holds a factor for each row.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import fraction, positive
from .._graph.op import Op
from .._ops import losses
from ..reference._out import copied_into
from ..reference.losses import ValueAndGradient, Weights
from ._arrays import expect, floats, numbers, room
from ._calling import call

__all__ = [
    "binary_cross_entropy_loss",
    "cross_entropy_loss",
    "huber_loss",
    "mae_loss",
    "mse_loss",
    "poisson_loss",
]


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


def _loss(op: Op, Z: Any, y: Any, weights: Weights, out: Any, **settings: Any) -> ValueAndGradient:
    Z, y, *factors = inputs = floats(op.inputs, (Z, y) if weights is None else (Z, y, weights))
    if not Z.ndim:
        raise ValueError("Z must be an array with at least one axis, not a single number")
    if op is not losses.cross_entropy_loss:
        expect("y", y, Z.shape, "that of Z")
    rows = len(Z)
    flat = (Z.reshape(rows, -1), y.reshape(rows, -1))
    given = flat + tuple(_one_per_row("weights", X, rows) for X in factors)
    if Z.ndim == 2:
        return call(op, given, out, **settings)
    dZ = room(out, Z.shape, Z.dtype, inputs)
    return call(op, given, dZ.reshape(rows, -1), **settings)[0], copied_into(out, dZ)


def mse_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """(Z - y)²"""
    return _loss(losses.mse_loss, Z, y, weights, out)


def mae_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """|Z - y|"""
    return _loss(losses.mae_loss, Z, y, weights, out)


def huber_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, delta: float = 1.0, out: Any = None
) -> ValueAndGradient:
    """(Z - y)² / 2 up to an error of delta, and delta (|Z - y| - delta / 2) beyond."""
    return _loss(losses.huber_loss, Z, y, weights, out, delta=positive("delta", delta))


def poisson_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """exp(Z) - y Z, where Z is the logarithm of the expected count."""
    return _loss(losses.poisson_loss, Z, y, weights, out)


def binary_cross_entropy_loss(
    Z: np.ndarray, y: np.ndarray, weights: Weights = None, *, out: Any = None
) -> ValueAndGradient:
    """-y log p - (1 - y) log(1 - p), where p = sigmoid(Z)."""
    return _loss(losses.binary_cross_entropy_loss, Z, y, weights, out)


def cross_entropy_loss(
    Z: np.ndarray,
    y: np.ndarray,
    weights: Weights = None,
    *,
    label_smoothing: float = 0.0,
    out: Any = None,
) -> ValueAndGradient:
    """-Σ y log softmax(Z). `y` holds class indices, or a row of probabilities for each sample."""
    (Z,), y = floats("Z", (Z,)), numbers("y", y)
    if Z.ndim != 2:
        raise ValueError(f"Z must have the axes (samples, classes), not shape {Z.shape}")
    if y.shape != Z.shape:
        y = _class_indices(y, Z)
    smoothing = fraction("label_smoothing", label_smoothing)
    return _loss(losses.cross_entropy_loss, Z, y, weights, out, label_smoothing=smoothing)
