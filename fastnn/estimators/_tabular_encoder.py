"""From numbers and category codes to the matrix that a network sees.

Every network has its own encoder, fitted on that network's training rows, so nothing about its
validation rows reaches it.
"""

from __future__ import annotations

import numpy as np
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from ._table import Table

LARGEST = 1e100  # infinities become this, and are then outliers like any other
CLIP = 3.0  # scaled numbers approach ±CLIP, in interquartile ranges
RAMP_HEIGHT = 0.4  # below 1, so that a column's many ramps do not drown its plain value
ONE_HOT_WIDTH = 32  # rarer categories share the last column
MANY_CATEGORIES = 16  # above this a column is also encoded by its mean target


class NumberEncoder:
    """One numeric column: its scaled value, a flag for gaps, and optionally one ramp per bin.

    A ramp rises from 0 to 1 across its bin and is flat elsewhere (the piecewise-linear encoding
    of Gorishniy and others, 2022). One weight per ramp draws any curve, steps included.
    """

    def __init__(self, x: np.ndarray, bins: int) -> None:
        known = x[~np.isnan(x)]
        self.flags_gaps = 0 < len(known) < len(x)
        values, counts = np.unique(known, return_counts=True)
        self.varies = len(values) > 1
        self.edges = np.empty(0)
        if not self.varies:
            return

        low, self.median, high = np.quantile(known, [0.25, 0.5, 0.75])
        # A column that is mostly one value has no interquartile range.
        self.spread = high - low or np.median(np.abs(known[known != self.median] - self.median))
        self.deviation = 1.0
        if len(values) > 2:
            self.deviation = max(self._squash(known).std(), 0.3)
            self.edges = _bin_edges(values, counts, bins) if bins else self.edges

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

    def fit_transform(self, table: Table, targets: np.ndarray) -> np.ndarray:
        """Learn the encoding. `targets` is (rows, outputs): one-hot classes or scaled numbers."""
        numbers = table.numbers.clip(-LARGEST, LARGEST)
        self.numbers = [NumberEncoder(x, self.bins) for x in numbers.T]
        self.one_hot = OneHotEncoder(
            min_frequency=3,
            max_categories=ONE_HOT_WIDTH,
            handle_unknown="infrequent_if_exist",
            sparse_output=False,
            dtype=np.float32,
        )
        if table.codes.size:
            self.one_hot.fit(table.codes)

        targets = _informative_columns(targets)
        self.keyed_codes = [len(np.unique(x)) > MANY_CATEGORIES for x in table.codes.T]
        self.keyed_numbers = [
            _exact_values_matter(x, targets, encoder.edges)
            for x, encoder in zip(numbers.T, self.numbers, strict=True)
        ]
        keys = self._keys(table)
        self.target_means = _fit_target_means(keys, targets) if keys.size else []

        # A row's own target must stay out of its encoding, or the network learns to copy it.
        means = np.empty((len(table), keys.shape[1] * len(self.target_means)))
        if means.size:
            for others, rows in KFold(5, shuffle=True, random_state=self.seed).split(keys):
                encoders = _fit_target_means(keys[others], targets[others])
                means[rows] = np.hstack([encoder.transform(keys[rows]) for encoder in encoders])

        matrix = self._assemble(table, [means])
        self.centre = matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
        matrix -= self.centre
        return matrix

    def transform(self, table: Table) -> np.ndarray:
        keys = self._keys(table)
        matrix = self._assemble(table, [encoder.transform(keys) for encoder in self.target_means])
        matrix -= self.centre
        return matrix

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
        if not any(part.size for part in parts):  # the network still learns the mean target
            parts.append(np.zeros(len(table)))
        columns = [part[:, None] if part.ndim == 1 else part for part in parts]
        matrix = np.empty((len(table), sum(part.shape[1] for part in columns)), np.float32)
        return np.concatenate(columns, axis=1, out=matrix)


def _bin_edges(values: np.ndarray, counts: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles with ties damped, so that a column of mostly zeros still gets bins elsewhere."""
    mass = np.cumsum(np.sqrt(counts))
    ends = np.searchsorted(mass, np.linspace(0, mass[-1], bins + 1))
    return np.unique(values[ends])


def _informative_columns(targets: np.ndarray, most: int = 8) -> np.ndarray:
    """Return the target columns that vary most, standardized, leaving out repeats."""
    if targets.shape[1] == 2 and np.all(targets.sum(axis=1) == 1):
        targets = targets[:, 1:]  # two classes say the same thing twice
    deviations = targets.std(axis=0, dtype=np.float64)
    kept = [j for j in np.argsort(-deviations, kind="stable")[:most] if deviations[j] > 0]
    return (targets[:, kept] - targets[:, kept].mean(axis=0)) / deviations[kept]


def _fit_target_means(keys: np.ndarray, targets: np.ndarray) -> list[TargetEncoder]:
    return [TargetEncoder(target_type="continuous", smooth=10.0).fit(keys, y) for y in targets.T]


def _exact_values_matter(x: np.ndarray, targets: np.ndarray, edges: np.ndarray) -> bool:
    """Tell whether a number acts as a code: 7,688 predicts something that 7,700 does not.

    This is an F test of one mean target per distinct value against one per bin.
    """
    known = ~np.isnan(x)
    x, targets = x[known], targets[known]
    if not len(edges) or not len(edges) < len(np.unique(x)) < len(x) / 20:
        return False
    by_bin, bins = _unexplained(targets, np.searchsorted(edges, x))
    by_value, values = _unexplained(targets, x)
    return (by_bin - by_value) / (values - bins) > 3 * by_value / (len(x) - values)


def _unexplained(targets: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """Return the sum of squares around each group's mean, and the number of groups."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    squares = sum(np.sum((y - (np.bincount(index, y) / sizes)[index]) ** 2) for y in targets.T)
    return float(squares), len(sizes)
