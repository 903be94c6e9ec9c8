"""The training sets of a bias-variance study: drawn by the user's function, or by bootstrap."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._checks import whole_number
from .._data.dicts import is_dict
from ._rows import checked_rows, count_rows, in_layout, layout_of, take
from ._split import as_groups

Sampler = Callable[[np.random.Generator], tuple[Any, Any]]


class Round(NamedTuple):
    seed: int  # for the model
    X: Any
    y: Any
    groups: np.ndarray | None = None


class TrainingSets:
    """Drawn in order and only as they are asked for. All have their columns as the `first` has."""

    def __init__(
        self,
        estimator: Any,
        sample: Sampler | None,
        X: Any,
        y: Any,
        groups: Any,
        rounds: int,
        seed: int,
    ) -> None:
        if (X is None) != (y is None) or (sample is None) == (X is None):
            raise ValueError("give either sample, a function of rng, or X_train and y_train")
        if sample is not None and groups is not None:
            raise ValueError("groups label the rows of X_train, so they do not go with sample")
        self.estimator, self.sample = estimator, sample
        if sample is None:
            self.X, self.y = checked_rows(X, y, estimator, "_train")
            self.members = _rows_by_group(as_groups(groups, X))
        sequence = np.random.SeedSequence(whole_number("seed", seed, 0))
        self.streams = sequence.spawn(whole_number("rounds", rounds, 2))
        self.first = self._draw(self.streams[0])
        if self.first.y is None or is_dict(self.first.y):
            raise ValueError("bias and variance are those of one output, so y must be one array")
        self.X_names, self.y_names = layout_of(self.first.X), layout_of(self.first.y)

    def __len__(self) -> int:
        return len(self.streams)

    def __iter__(self) -> Iterator[Round]:
        yield self.first
        for seed, X, y, groups in map(self._draw, self.streams[1:]):
            yield Round(
                seed, in_layout("X", X, self.X_names), in_layout("y", y, self.y_names), groups
            )

    def _draw(self, stream: np.random.SeedSequence) -> Round:
        rng = np.random.default_rng(stream)
        seed = int(rng.integers(2**31))
        if self.sample is not None:
            X, y = self.sample(rng)
            return Round(seed, *checked_rows(X, y, self.estimator))
        if self.members is None:
            rows, groups = rng.integers(count_rows(self.X), size=count_rows(self.X)), None
        else:
            drawn = rng.integers(len(self.members), size=len(self.members))
            rows = np.concatenate([self.members[group] for group in drawn])
            groups = np.repeat(drawn, [len(self.members[group]) for group in drawn])
        return Round(seed, take(self.X, rows), take(self.y, rows), groups)


def _rows_by_group(groups: np.ndarray | None) -> list[np.ndarray] | None:
    if groups is None:
        return None
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
