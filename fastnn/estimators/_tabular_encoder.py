"""From numbers and category codes to the matrix that a network sees.

Every network has its own encoder, fitted on that network's training rows, so nothing about its
validation rows reaches it. Rows count by their weights in all that it learns.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold

from ._table import Table
from ._tabular_lookups import LabelFlags, MeanTargets, exact_values_matter, without_rounding_twins
from ._tabular_rows import with_lone_labels_apart

LARGEST = 1e100  # infinities become this, and are then outliers like any other
CLIP = 3.0  # scaled numbers approach ±CLIP, in interquartile ranges
RAMP_HEIGHT = 0.4  # below 1, so that a column's many ramps do not drown its plain value
MANY_CATEGORIES = 16  # above this a column is also encoded by its mean target


class NumberEncoder:
    """One numeric column: its scaled value, a flag for gaps, and optionally one ramp per bin.

    A ramp rises from 0 to 1 across its bin and is flat elsewhere (the piecewise-linear encoding
    of Gorishniy and others, 2022). One weight per ramp draws any curve, steps included.
    """

    def __init__(self, x: np.ndarray, bins: int, weights: np.ndarray | None = None) -> None:
        known = ~np.isnan(x)
        self.flags_gaps = bool(0 < known.sum() < len(x))
        values, index = np.unique(x[known], return_inverse=True)
        self.varies = len(values) > 1
        self.edges = np.empty(0)
        if not self.varies:
            return

        mass = np.bincount(index, None if weights is None else weights[known])
        low, self.median, high = _quantiles(values, mass, [0.25, 0.5, 0.75])
        self.spread = high - low
        if not self.spread:  # the column is mostly one value
            distances = abs(values - self.median)
            others = np.argsort(distances)[1:]
            self.spread = _quantiles(distances[others], mass[others], 0.5)
        self.deviation = 1.0
        if len(values) > 2:
            self.deviation = max(_mean_and_deviation(self._squash(values), mass)[1], 0.3)
        if len(values) > 2 and bins:
            # Ties are damped, so that a column of mostly zeros still gets bins elsewhere.
            damped = mass / np.sqrt(np.bincount(index))
            self.edges = np.unique(_quantiles(values, damped, np.linspace(0, 1, bins + 1)))

    def transform(self, x: np.ndarray) -> list[np.ndarray]:
        gaps = np.isnan(x)
        parts = [gaps] if self.flags_gaps else []
        if self.varies:
            x = np.where(gaps, self.median, x)
            parts.append(self._squash(x) / self.deviation)
        if len(self.edges):
            start, end = self.edges[:-1], self.edges[1:]
            ramps = x[:, None].clip(start, end)
            ramps -= start
            ramps /= (end - start) / RAMP_HEIGHT
            parts.append(ramps.astype(np.float32))
        return parts

    def _squash(self, x: np.ndarray) -> np.ndarray:
        """z / √(1 + (z / CLIP)²) for z = (x − median) / spread, arranged not to overflow."""
        centred = x - self.median
        return centred / np.hypot(self.spread, centred / CLIP)


class TableEncoder:
    """All columns of a table, centred, as float32."""

    def __init__(self, bins: int, seed: int) -> None:
        self.bins = bins
        self.seed = seed

    def fit_transform(
        self,
        table: Table,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> np.ndarray:
        """Learn the encoding. `targets` is (rows, outputs): one-hot classes or scaled numbers."""
        weights = np.ones(len(table)) if weights is None else weights / weights.mean()
        groups = np.arange(len(table)) if groups is None else groups
        targets = _informative_columns(targets, weights)
        table = Table(table.numbers.clip(-LARGEST, LARGEST), with_lone_labels_apart(table.codes))
        for x in table.numbers.T:
            x[:] = without_rounding_twins(x)

        self.numbers = [NumberEncoder(x, self.bins, weights) for x in table.numbers.T]
        self.one_hot = LabelFlags(table.codes, weights, groups)
        self.keyed_codes = [len(np.unique(x)) > MANY_CATEGORIES for x in table.codes.T]
        self.keyed_numbers = [
            exact_values_matter(x, encoder.edges, targets, weights, groups)
            for x, encoder in zip(table.numbers.T, self.numbers, strict=True)
        ]
        means = self._learn_target_means(self._keys(table), targets, weights, groups)
        matrix = self._assemble(table, [means])
        self.centre = (np.einsum("i,ij", weights, matrix) / len(table)).astype(np.float32)
        matrix -= self.centre
        return matrix

    def transform(self, table: Table) -> np.ndarray:
        keys = self._keys(table)
        matrix = self._assemble(table, [encoder.transform(keys) for encoder in self.target_means])
        matrix -= self.centre
        return matrix

    def _learn_target_means(
        self, keys: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Learn the look-ups, and return the mean targets that the training rows are to see."""
        columns = range(keys.shape[1] if targets.size else 0)

        def learned_on(rows: np.ndarray | slice) -> list[MeanTargets]:
            data = keys[rows], targets[rows], weights[rows], groups[rows]
            return [MeanTargets(j, *data, exact=j < sum(self.keyed_codes)) for j in columns]

        self.target_means = learned_on(slice(None))
        means = np.zeros((len(keys), len(columns) * targets.shape[1]))
        folds = min(5, len(np.unique(groups)))
        if means.size and folds > 1:
            # A group's own targets must stay out of its encoding, or the network copies them.
            splitter = GroupKFold(folds, shuffle=True, random_state=self.seed)
            for others, rows in splitter.split(keys, groups=groups):
                means[rows] = np.hstack([m.transform(keys[rows]) for m in learned_on(others)])
        return means

    def _keys(self, table: Table) -> np.ndarray:
        """Return the columns whose values are looked up in a table of mean targets."""
        numbers = table.numbers[:, self.keyed_numbers].clip(-LARGEST, LARGEST)
        return np.hstack([table.codes[:, self.keyed_codes], numbers])

    def _assemble(self, table: Table, means: list[np.ndarray]) -> np.ndarray:
        parts = list(means)
        for x, encoder in zip(table.numbers.T, self.numbers, strict=True):
            parts += encoder.transform(x.clip(-LARGEST, LARGEST))
        if table.codes.size:
            parts.append(self.one_hot.transform(table.codes))
        columns = [np.asarray(part).reshape(len(table), -1) for part in parts]
        if not any(part.size for part in columns):  # the network still learns the mean target
            columns.append(np.zeros((len(table), 1)))
        matrix = np.empty((len(table), sum(part.shape[1] for part in columns)), np.float32)
        return np.concatenate(columns, axis=1, out=matrix)


def _quantiles(values: np.ndarray, mass: np.ndarray, levels: ArrayLike) -> np.ndarray:
    """Return the first of the sorted `values` at which each share of the mass is reached."""
    reached = np.cumsum(mass)
    return values[np.searchsorted(reached, np.multiply(levels, reached[-1]))]


def _mean_and_deviation(x: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
    mean = np.average(x, axis=0, weights=weights)
    return mean, np.sqrt(np.average((x - mean) ** 2, axis=0, weights=weights))


def _informative_columns(targets: np.ndarray, weights: np.ndarray, most: int = 8) -> np.ndarray:
    """Return the target columns that vary most, standardized, leaving out repeats."""
    if targets.shape[1] == 2 and np.all(targets.sum(axis=1) == 1):
        targets = targets[:, 1:]  # two classes say the same thing twice
    means, deviations = _mean_and_deviation(targets, weights)
    varies = np.ptp(targets, axis=0) * deviations > 0
    kept = [j for j in np.argsort(-deviations, kind="stable")[:most] if varies[j]]
    return (targets[:, kept] - means[kept]) / deviations[kept]
