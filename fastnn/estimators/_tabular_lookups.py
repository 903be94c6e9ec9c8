"""Numbers that act as labels, such as a shop's number or a price that names a product.

Only values that several groups of rows share are kept. Any other would name one row or one entity.
"""

from __future__ import annotations

import numpy as np

from ._table import UNSEEN

ROUNDING = 1e-6  # relative; a few steps of float32


class ValueCodes:
    """Numbers the given values, and knows them again in any precision that tells them apart."""

    def __init__(self, values: np.ndarray) -> None:
        forms, self.tolerances = [values], _rounding_of(values)
        for dtype in np.float32, np.float16:
            with np.errstate(over="ignore"):
                rounded: np.ndarray = values.astype(dtype)
            if np.isfinite(rounded).all() and np.all(rounded[1:] > rounded[:-1]):
                forms.append(rounded)
                if np.all(rounded == values) and np.any(values % 1):  # they came in this dtype
                    self.tolerances = np.maximum(self.tolerances, np.spacing(abs(rounded)) / 2)
        self.keys, first = np.unique(np.concatenate(forms), return_index=True)
        self.codes = (first % len(values)).astype(np.int32)
        self.midpoints = (self.keys[1:] + self.keys[:-1]) / 2

    def of(self, x: np.ndarray) -> np.ndarray:
        nearest = np.searchsorted(self.midpoints, x)
        found = abs(x - self.keys[nearest]) <= self.tolerances[self.codes[nearest]]
        return np.where(found, self.codes[nearest], UNSEEN)


def without_rounding_twins(x: np.ndarray) -> np.ndarray:
    """Return the column with one value for such twins as 0.3 and 0.1 + 0.2."""
    values, index = np.unique(x, return_inverse=True)
    if len(values) < 2:
        return x
    # Values that lie close together throughout, such as 1e6 plus a fraction, are no twins.
    steps = np.diff(values)
    is_twin = (steps < 1e-3 * np.quantile(steps, 0.75)) & (steps <= _rounding_of(values[1:]))
    is_first = np.append(True, ~is_twin)
    return values[is_first][np.cumsum(is_first) - 1][index]


def exact_values_matter(
    values: np.ndarray,
    index: np.ndarray,
    edges: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
) -> bool:
    """Tell whether 7,688 predicts something that 7,700 does not. `index` has each row's value.

    This is an F test of one mean target per distinct value against one per bin, in a form that
    holds for any weights and takes each group as one observation.
    """
    if len(values) <= len(edges) or not is_shared(index, groups).any():
        return False
    bins, bin_of_value = np.unique(np.searchsorted(edges, values), return_inverse=True)
    bin_, weight_of_value = bin_of_value[index], np.bincount(index, weights)
    cell, value_of_cell = _cells(index, groups)
    explained = by_chance = 0.0
    for y in targets.T:
        bin_means = np.bincount(bin_, weights * y) / np.bincount(bin_, weights)
        residuals = weights * (y - bin_means[bin_])
        explained += np.sum(np.bincount(index, residuals) ** 2 / weight_of_value)
        by_chance += np.sum(np.bincount(cell, residuals) ** 2 / weight_of_value[value_of_cell])
    return bool(explained / (len(values) - len(bins)) > 3 * by_chance / len(values))


def is_shared(index: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Tell for each value whether several groups have it. `index` numbers the rows' values."""
    return np.bincount(_cells(index, groups)[1]) > 1


def fixes(codes: np.ndarray, index: np.ndarray) -> bool:
    """Tell whether the label gives the value in nearly all rows, so that this says nothing new."""
    return bool(is_shared(codes - UNSEEN, index)[codes - UNSEEN].mean() < 0.05)


def shared_codes(codes: np.ndarray, groups: np.ndarray) -> set[int]:
    return set((np.flatnonzero(is_shared(codes - UNSEEN, groups)) + UNSEEN).tolist())


def _rounding_of(values: np.ndarray) -> np.ndarray:
    """Never enough to reach the next whole number, however large: it may be another code."""
    return np.minimum(ROUNDING * abs(values), 0.5)


def _cells(index: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the pairs of a value and a group. Return each row's pair, and each pair's value."""
    size = groups.max() + 1
    pairs, pair = np.unique(index.astype(np.int64) * size + groups, return_inverse=True)
    return pair, pairs // size
