"""Encodings that look a value up: a flag for each common label, and each value's mean target.

They keep only values that several groups of the table's rows share. Any other would name one row
or one entity, and give its target away.
"""

from __future__ import annotations

import numpy as np

from ._table import UNSEEN

MOST_FLAGS = 31
FEWEST_FLAGGED_ROWS = 3
SMOOTHING = 10.0  # a mean is pulled to 0 as if by this many more rows of average weight
ROUNDING = 1e-6  # relative; a few steps of float32


class LabelFlags:
    """For each column of codes, a flag for each of its commonest labels and one for the rest."""

    def __init__(self, codes: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> None:
        self.labels: list[np.ndarray] = []
        self.has_rest: list[bool] = []
        for column in codes.T:
            labels, index, counts = np.unique(column, return_inverse=True, return_counts=True)
            common = np.flatnonzero((counts >= FEWEST_FLAGGED_ROWS) & _is_shared(index, groups))
            heaviest = np.argsort(-np.bincount(index, weights)[common], kind="stable")
            self.labels.append(labels[np.sort(common[heaviest[:MOST_FLAGS]])])
            self.has_rest.append(len(self.labels[-1]) < len(labels))

    def transform(self, codes: np.ndarray) -> np.ndarray:
        parts = []
        for column, labels, has_rest in zip(codes.T, self.labels, self.has_rest, strict=True):
            flags = column[:, None] == labels
            parts += [flags, ~flags.any(axis=1)] if has_rest else [flags]
        return np.column_stack(parts)


class MeanTargets:
    """The weighted mean of standardized targets for each value in one column of keys."""

    def __init__(
        self,
        column: int,
        keys: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        *,
        exact: bool,
    ) -> None:
        """Codes are `exact`. Numbers may come back in another precision."""
        self.column, self.exact = column, exact
        values, index = np.unique(self._read(keys), return_inverse=True)
        sums = np.column_stack([np.bincount(index, weights * y) for y in targets.T])
        means = sums / (np.bincount(index, weights) + SMOOTHING)[:, None]
        # Codes were sifted over the whole table: one row of a shared label is worth keeping here.
        shared = values > UNSEEN if exact else _is_shared(index, groups)
        self.values, self.means = values[shared], means[shared]

    def transform(self, keys: np.ndarray) -> np.ndarray:
        """Return each row's mean targets, which are 0 for an unknown value."""
        x = self._read(keys)
        if not len(self.values):
            return np.zeros((len(x), self.means.shape[1]))
        after = np.searchsorted(self.values, x).clip(max=len(self.values) - 1)
        before = (after - 1).clip(min=0)
        nearest = np.where(x - self.values[before] < self.values[after] - x, before, after)
        found = x == self.values[nearest] if self.exact else self._rounds_to(x, nearest)
        return self.means[nearest] * found[:, None]

    def _read(self, keys: np.ndarray) -> np.ndarray:
        return np.nan_to_num(keys[:, self.column], nan=1e300)  # a gap is a value like any other

    def _rounds_to(self, x: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Tell where `x` is its nearest known value, but for the precision of either."""
        known = self.values[nearest]
        same = _differ_by_rounding(x, known)
        with np.errstate(over="ignore"):
            for dtype in np.float32, np.float16:
                rounded: np.ndarray = self.values.astype(dtype)
                if np.all(rounded[1:] > rounded[:-1]):  # this dtype tells the values apart
                    same |= (rounded[nearest] == x) | (x.astype(dtype) == known)
        return same


def shared_labels(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the codes, with a label that only one group has as an unseen one."""
    codes = codes.copy()
    for column in codes.T:
        index = np.unique(column, return_inverse=True)[1]
        column[~_is_shared(index, groups)[index]] = UNSEEN
    return codes


def without_rounding_twins(x: np.ndarray) -> np.ndarray:
    """Return the column with one value for such twins as 0.3 and 0.1 + 0.2."""
    values, index = np.unique(x, return_inverse=True)
    steps = np.diff(values[~np.isnan(values)])
    if not len(steps):
        return x
    # Values that lie close together throughout, such as 1e6 plus a fraction, are no twins.
    tiny = np.flatnonzero(steps < 1e-3 * np.quantile(steps, 0.75))
    is_first = np.ones(len(values), dtype=bool)
    is_first[tiny + 1] = ~_differ_by_rounding(values[tiny], values[tiny + 1])
    return values[is_first][np.cumsum(is_first) - 1][index]


def exact_values_matter(
    x: np.ndarray, edges: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> bool:
    """Tell whether a number acts as a code: 7,688 predicts something that 7,700 does not.

    This is an F test of one mean target per distinct value against one per bin, in a form that
    holds for any weights and takes each group as one observation.
    """
    known = ~np.isnan(x)
    x, targets, weights, groups = x[known], targets[known], weights[known], groups[known]
    values, value = np.unique(x, return_inverse=True)
    if not 0 < len(edges) < len(values) < len(x) / 20:
        return False
    bins, bin_ = np.unique(np.searchsorted(edges, x), return_inverse=True)
    cell, value_of_cell = _cells(value, groups)
    weight_of_value = np.bincount(value, weights)
    explained = by_chance = 0.0
    for y in targets.T:
        bin_means = np.bincount(bin_, weights * y) / np.bincount(bin_, weights)
        residuals = weights * (y - bin_means[bin_])
        explained += np.sum(np.bincount(value, residuals) ** 2 / weight_of_value)
        by_chance += np.sum(np.bincount(cell, residuals) ** 2 / weight_of_value[value_of_cell])
    return bool(explained / (len(values) - len(bins)) > 3 * by_chance / len(values))


def _differ_by_rounding(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Two whole numbers never do, however large: they may be neighbouring codes."""
    return abs(a - b) <= np.minimum(ROUNDING * abs(b), 0.5)


def _is_shared(index: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Tell for each value whether several groups have it. `index` numbers the rows' values."""
    return np.bincount(_cells(index, groups)[1]) > 1


def _cells(index: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the pairs of a value and a group. Return each row's pair, and each pair's value."""
    size = groups.max() + 1
    pairs, pair = np.unique(index * size + groups, return_inverse=True)
    return pair, pairs // size
