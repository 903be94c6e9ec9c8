"""Measures an experiment for one picture in the browser."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import kernels
from ..layers import BatchNorm, Dense, Dropout
from ..model import Sequential
from ._chart import chart
from ._experiment import Experiment

SIDE = 65  # of the grid on which the output is drawn; a unit's picture has every second point
UNITS_SHOWN = 8
BINS = 21

Frame = tuple[dict[str, Any], dict[str, np.ndarray]]


def activations(model: Sequential, X: np.ndarray) -> Iterator[np.ndarray]:
    """What each hidden block gives in inference, and last the logits."""
    A = X.astype(model.dtype)
    for layer in model.layers:
        if isinstance(layer, Dense):
            A = kernels.dense_forward(A, layer.W, layer.b if layer.bias else None)
        elif isinstance(layer, BatchNorm):
            statistics = layer.running_mean, layer.running_var
            A = kernels.batchnorm_inference(A, layer.gamma, layer.beta, *statistics, layer.eps)
        elif not isinstance(layer, Dropout):
            A = getattr(kernels, f"{type(layer).__name__.lower()}_forward")(A)
            yield A
    yield A


def grid(reach: float) -> np.ndarray:
    """Points in the order of an image's pixels: from the top left, row by row."""
    steps = np.linspace(-reach, reach, SIDE)
    return np.stack(np.meshgrid(steps, -steps), axis=-1).reshape(-1, 2)


def tame(values: np.ndarray) -> np.ndarray:
    """A model that is about to diverge must still be drawn."""
    return np.nan_to_num(np.clip(values, -1e30, 1e30))


def unit_pictures(A: np.ndarray) -> np.ndarray:
    """(units, pixels), each unit scaled to reach ±127."""
    pictures = tame(A.reshape(SIDE, SIDE, -1)[::2, ::2, :UNITS_SHOWN].transpose(2, 0, 1))
    largest = np.abs(pictures).max(axis=(1, 2), keepdims=True)
    return np.rint(pictures / np.maximum(largest, 1e-6) * 127).astype(np.int8)


def distribution(A: np.ndarray) -> dict[str, Any]:
    """Of one layer's activations. A dead unit gives 0 for every row.

    Zeros are counted apart, as ReLU's would dwarf every other bar.
    """
    A = tame(A)
    low, high = min(float(A.min()), 0), max(float(A.max()), 1e-6)
    bins = np.minimum(((A[A != 0] - low) * (BINS / (high - low))).astype(np.intp), BINS - 1)
    counts = np.bincount(bins, minlength=BINS).tolist()
    zeros, dead = 1 - len(bins) / A.size, int((~A.any(axis=0)).sum())
    return {"counts": counts, "low": low, "high": high, "zeros": zeros, "dead": dead}


def frame(experiment: Experiment) -> Frame:
    """What goes as JSON, and the arrays that go as bytes."""
    model, (X, y), (X_val, y_val) = experiment.model, experiment.training, experiment.validation
    reach = 1.06 * float(max(np.abs(X).max(), np.abs(X_val).max()))
    plane = grid(reach)
    *on_plane, logits = activations(model, plane)
    *on_rows, training_logits = activations(model, X)
    *_, validation_logits = activations(model, X_val)
    weights = [layer.W for layer in model.layers if isinstance(layer, Dense)]
    facts = {
        "settings": experiment.settings,
        "epochs": experiment.epochs,
        "stopped": experiment.stopped,
        "code": experiment.code(),
        "chart": chart("Loss", experiment.curves["loss"], experiment.curves["val_loss"]),
        "accuracy": float(np.mean((training_logits[:, 0] > 0) == y)),
        "val_accuracy": float(np.mean((validation_logits[:, 0] > 0) == y_val)),
        "reach": reach,
        "weights": [W[:UNITS_SHOWN, :UNITS_SHOWN].astype(float).tolist() for W in weights],
        "layers": [distribution(A) for A in on_rows],
    }
    arrays = {
        "logits": tame(logits),
        "units": np.concatenate([unit_pictures(A) for A in (plane, *on_plane)]),
        "training": np.column_stack([X / reach, y]).astype(np.float32),
        "validation": np.column_stack([X_val / reach, y_val]).astype(np.float32),
    }
    return facts, arrays
