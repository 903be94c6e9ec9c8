"""What predictions are compared with: a true function and its noise, or else the test labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.dicts import is_dict
from ._decomposition import BiasVariance, squared, zero_one
from ._rows import count_rows


def per_row(name: str, values: Any, rows: int) -> np.ndarray:
    """A single column becomes a vector, or it would broadcast against one."""
    if is_dict(values):
        raise ValueError(
            f"bias and variance are those of one output, but {name} gives {list(values)}"
        )
    array = np.asarray(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim not in (1, 2) or len(array) != rows:
        raise ValueError(
            f"{name} must give a value for each of {rows} rows, not shape {array.shape}"
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} gives NaN or infinity")
    return array


class Reference:
    """Sees each training set go by, to learn the classes and the noise."""

    def __init__(self, X_test: Any, y_test: Any, truth: Callable[[Any], Any] | None) -> None:
        if (truth is None) == (y_test is None):
            raise ValueError("give either truth, a function for E(y | x), or the labels y_test")
        if not (truth is None or callable(truth)):
            raise TypeError("truth must be a function of X; labels go in y_test")
        self.X_test, self.truth, rows = X_test, truth, count_rows(X_test)
        given = ("y_test", y_test) if truth is None else ("truth", truth(X_test))
        self.values = per_row(*given, rows)
        self.rows_seen, self.misses = 0, np.zeros(())

    def observe(self, X: Any, y: Any) -> None:
        raise NotImplementedError

    def decompose(self, predictions: np.ndarray) -> BiasVariance:
        raise NotImplementedError


class SquaredReference(Reference):
    def __init__(self, X_test: Any, y_test: Any, truth: Any, noise_variance: Any) -> None:
        super().__init__(X_test, y_test, truth)
        self.values, self.noise = self.values.astype(float), None
        if noise_variance is not None:
            if truth is None:
                raise ValueError("noise_variance needs truth: test labels cannot set noise apart")
            self.noise = as_noise(noise_variance, X_test, self.values)

    def observe(self, X: Any, y: Any) -> None:
        y = per_row("y", y, count_rows(X))
        if y.shape[1:] != self.values.shape[1:]:
            raise ValueError(f"y has shape {y.shape}, but the test values have {self.values.shape}")
        if self.truth is not None and self.noise is None:
            residuals = y.astype(float) - per_row("truth", self.truth(X), len(y))
            self.misses = self.misses + (residuals**2).sum(axis=0)
            self.rows_seen += len(y)

    def decompose(self, predictions: np.ndarray) -> BiasVariance:
        noise = self.noise
        if self.rows_seen:
            noise = np.full(self.values.shape, self.misses / self.rows_seen)
        return squared(self.X_test, predictions.astype(float), self.values, noise)


def as_noise(variance: Any, X: Any, like: np.ndarray) -> np.ndarray:
    """From a number or a function of X, the variance for each element of `like`."""
    if callable(variance):
        variance = per_row("noise_variance", variance(X), len(like)).reshape(len(like), -1)
    elif np.ndim(variance):
        raise ValueError("noise_variance must be one number, or a function of X")
    noise = np.broadcast_to(np.asarray(variance, float), like.reshape(len(like), -1).shape)
    if not np.all((noise >= 0) & np.isfinite(noise)):
        raise ValueError("noise_variance must be finite and not negative")
    return noise.reshape(like.shape).copy()


class ZeroOneReference(Reference):
    classes: np.ndarray | None = None

    def observe(self, X: Any, y: Any) -> None:
        y = per_row("y", y, count_rows(X))
        if y.ndim != 1:
            raise ValueError("the 0-1 loss needs one label a row")
        self.classes = np.unique(y) if self.classes is None else np.union1d(self.classes, y)
        if self.truth is not None and self.values.ndim == 1:  # in case it gives labels
            self.misses += np.sum(per_row("truth", self.truth(X), len(y)) != y)
            self.rows_seen += len(y)

    def decompose(self, predictions: np.ndarray) -> BiasVariance:
        classes, values = self.classes, self.values
        assert classes is not None
        known = self.truth is not None
        are_labels = values.dtype.kind != "f" or np.isin(values, classes).all()
        if values.ndim == 1 and (are_labels or not known):
            if not np.isin(values, classes).any():
                raise ValueError(f"no test label is one of the training labels, {classes}")
            classes = np.union1d(classes, values)
            wrong = self.misses / self.rows_seen if known else 0.0
            is_best = values[:, None] == classes
            chances = np.where(is_best, 1 - wrong, wrong / max(1, len(classes) - 1))
        else:
            chances = np.column_stack([1 - values, values]) if values.ndim == 1 else values
            are_chances = chances.min() >= 0 and np.allclose(chances.sum(axis=1), 1, atol=1e-4)
            if chances.shape[1] != len(classes) or not are_chances:
                raise ValueError(
                    f"for the classes {classes}, truth must give the best label, or a column of "
                    "probabilities for each class, or with two classes the second's probability"
                )
        return zero_one(self.X_test, predictions, classes, chances, known)
