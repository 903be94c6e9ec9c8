"""Toy problems. Each draws as many training sets as you like, and knows its own E(y | x)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import (
    below_one,
    check_fields,
    finite_number,
    not_negative,
    positive,
    whole_number,
)


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """What all toy problems share: `sample` draws `rows` rows, and `truth` is E(y | x).

    The two methods fit the arguments of `fastnn.analysis.bias_variance` with the same names, and
    can be pickled for worker processes.
    """

    rows: int = 100
    noise: float = 0.3

    def __post_init__(self) -> None:
        check_fields(self, rows=whole_number, noise=not_negative)

    @property
    @abstractmethod
    def features(self) -> int:
        """The number of columns of X."""

    def sample(self, rng: Any = None, *, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """A fresh (X, y). `rng` is a NumPy generator or a seed; `rows` overrides the problem's."""
        rows = self.rows if rows is None else whole_number("rows", rows)
        return self._draw(np.random.default_rng(rng), rows)

    def truth(self, X: Any) -> np.ndarray:
        """E(y | x) for each row of X. With two classes, that is the probability of class 1."""
        X = np.asarray(X, dtype=np.float64)
        if X.ndim != 2 or X.shape[1] != self.features:
            raise ValueError(f"X must have shape (rows, {self.features}), not {X.shape}")
        return self._expected(X)

    @abstractmethod
    def _draw(self, rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _expected(self, X: np.ndarray) -> np.ndarray: ...


class Regression(Problem):
    """y is the true function plus normal noise with standard deviation `noise`."""

    def _draw(self, rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
        X = self._inputs(rng, rows)
        return X, self._expected(X) + rng.normal(0, self.noise, rows)

    @abstractmethod
    def _inputs(self, rng: np.random.Generator, rows: int) -> np.ndarray: ...


@dataclass(frozen=True, kw_only=True)
class Sine(Regression):
    """y = sin(π · `periods` · x) + noise, with x uniform in [-1, 1].

    `noise` is the standard deviation of normal noise, here and in `Linear` and `Friedman`.
    """

    periods: float = 1.0
    features = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, periods=positive)

    def grid(self, points: int = 200) -> np.ndarray:
        """Evenly spaced test inputs over [-1, 1], as one column."""
        return np.linspace(-1, 1, whole_number("points", points))[:, None]

    def _inputs(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.uniform(-1, 1, (rows, 1))

    def _expected(self, X: np.ndarray) -> np.ndarray:
        return np.sin(np.pi * self.periods * X[:, 0])


@dataclass(frozen=True, kw_only=True)
class Linear(Regression):
    """y = `intercept` + xᵀ `weights` + noise.

    Each column of X is standard normal, and any two columns have the same `correlation`.
    """

    weights: tuple[float, ...] = (2.0, -1.0, 0.5, 0.0, 0.0)
    intercept: float = 0.0
    correlation: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, weights=_numbers, intercept=finite_number, correlation=below_one)

    @property
    def features(self) -> int:
        """The number of columns of X: one for each weight."""
        return len(self.weights)

    def _inputs(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        own, shared = rng.normal(size=(rows, self.features)), rng.normal(size=(rows, 1))
        return np.sqrt(1 - self.correlation) * own + np.sqrt(self.correlation) * shared

    def _expected(self, X: np.ndarray) -> np.ndarray:
        return self.intercept + X @ np.array(self.weights)


@dataclass(frozen=True, kw_only=True)
class Friedman(Regression):
    """Friedman's first problem: y = 10 sin(π x₀ x₁) + 20 (x₂ - ½)² + 10 x₃ + 5 x₄ + noise.

    The ten columns are uniform in [0, 1], and the last five have no effect on y.
    """

    noise: float = 1.0
    features = 10

    def _inputs(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.uniform(size=(rows, self.features))

    def _expected(self, X: np.ndarray) -> np.ndarray:
        x = X.T
        return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


class TwoClasses(Problem):
    """A row is a random centre of a random class, moved by normal noise.

    The centres are finitely many, so Bayes' rule gives the probability of each class exactly.
    """

    features = 2

    def best_class(self, X: Any) -> np.ndarray:
        """The more probable class of each row. No classifier does better on average."""
        return (self.truth(X) > 0.5).astype(np.int64)

    def _draw(self, rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
        centres = self._centres()
        y, which = rng.integers(2, size=rows), rng.integers(centres.shape[1], size=rows)
        return centres[y, which] + rng.normal(0, self.noise, (rows, 2)), y

    def _expected(self, X: np.ndarray) -> np.ndarray:
        centres, probability = self._centres(), np.empty(len(X))
        for first in range(0, len(X), 1024):  # in pieces, as a plot asks about many points
            piece = slice(first, first + 1024)
            squares = ((X[piece, None, None] - centres) ** 2).sum(axis=3)
            # Measured from the nearest centre, or every density would be 0 far from the data.
            squares -= squares.min(axis=(1, 2), keepdims=True)
            variance = max(self.noise**2, 1e-100)  # without noise, the nearest centre decides
            density = np.exp(-squares / (2 * variance)).sum(axis=2)
            probability[piece] = density[:, 1] / density.sum(axis=1)
        return probability

    @abstractmethod
    def _centres(self) -> np.ndarray:
        """Shape (2 classes, centres, 2 coordinates)."""


@dataclass(frozen=True, kw_only=True)
class Moons(TwoClasses):
    """Two interlocking half circles of radius 1, classes 0 and 1.

    `noise` is the standard deviation by which points stray, here and in `Circles`, `Spirals` and
    `Xor`.
    """

    def _centres(self) -> np.ndarray:
        upper = _on_circle(np.linspace(0, np.pi, 100)) - (0.5, 0.25)
        return np.stack([upper, -upper])


@dataclass(frozen=True, kw_only=True)
class Circles(TwoClasses):
    """A ring of radius 1 (class 0) around a ring of radius ½ (class 1)."""

    noise: float = 0.15

    def _centres(self) -> np.ndarray:
        ring = _on_circle(np.linspace(0, 2 * np.pi, 200, endpoint=False))
        return np.stack([ring, ring / 2])


@dataclass(frozen=True, kw_only=True)
class Spirals(TwoClasses):
    """Two arms, classes 0 and 1, that wind one and a half times out to radius 1."""

    noise: float = 0.06

    def _centres(self) -> np.ndarray:
        along = np.linspace(0, 1, 200)
        arm = (0.1 + 0.9 * along[:, None]) * _on_circle(3 * np.pi * along)
        return np.stack([arm, -arm])


@dataclass(frozen=True, kw_only=True)
class Xor(TwoClasses):
    """Four clouds around (±1, ±1). The class is 1 where the signs differ, so no line will do."""

    noise: float = 0.5

    def _centres(self) -> np.ndarray:
        return np.array([[(1.0, 1.0), (-1.0, -1.0)], [(1.0, -1.0), (-1.0, 1.0)]])


def _on_circle(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _numbers(name: str, values: Any) -> tuple[float, ...]:
    if np.ndim(values) != 1 or len(values) == 0:
        raise ValueError(f"{name} must be a list with a number for each column, not {values!r}")
    return tuple(finite_number(f"each of {name}", value) for value in values)
