"""From numbers and category codes to the arrays that a `TableNetwork` takes.

One encoder serves all the networks of an ensemble. Rows count by their weights in its scales.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._table import UNSEEN, Table
from ._tabular_lookups import (
    ValueCodes,
    exact_values_matter,
    fixes,
    is_shared,
    without_rounding_twins,
)
from ._tabular_rows import Rows, chunks

Inputs = dict[str, np.ndarray]

LARGEST = 1e100  # infinities become this, and are then outliers like any other
MOST_OPTIONS = 33  # a column with more gets an embedding instead of flags
# In interquartile ranges from the median:
SQUASHED = 3.0  # what the networks see of a number approaches this
FOLLOWED = 4.0  # the linear path goes this far
WILD = 20.0  # beyond this, a value is no trend but a slip
MOST_SLIPS = 4  # so few teach nothing, and do not widen their column's range


class Scale(NamedTuple):
    """Of one number, or with arrays, of all that vary."""

    low: Any
    high: Any
    median: Any
    spread: Any
    centre: Any  # this and `deviation` are those of the squashed number
    deviation: Any
    mean: Any  # of what the linear path sees
    may_trend: Any  # it ends abruptly, as time does


class Encoder:
    """Learns each number's scale and ranks, and gives each label that recurs an id."""

    def __init__(self, rows: Rows) -> None:
        self.bins = int(np.clip(len(rows) // 150, 12, 128))
        self._learn_numbers(rows)
        self._learn_labels(self._codes(rows.table), rows.groups)

    def _learn_numbers(self, rows: Rows) -> None:
        gap_shares, scales, targets = {}, {}, rows.informative_targets()
        fewest_repeats = 20 if rows.has_classes else 4  # a class says less than an amount
        self.edges: dict[int, np.ndarray] = {}  # by column; the bins' ends, and their ranks
        self.value_codes: dict[int, ValueCodes] = {}
        for j, column in enumerate(rows.table.numbers.T):
            known = ~np.isnan(column)
            if 0 < known.mean() < 1:
                gap_shares[j] = 1 - known.mean()
            x = without_rounding_twins(column[known].clip(-LARGEST, LARGEST))
            values, index = np.unique(x, return_inverse=True)
            weights, groups = rows.weights[known], rows.groups[known]
            mass = np.bincount(index, weights)
            if len(values) > 1:
                scales[j] = _scale_of(values, mass, x)
            if len(values) > 2:
                # Ties are damped, so that a column of mostly zeros still gets bins elsewhere.
                damped = mass / np.sqrt(np.bincount(index))
                edges = np.unique(quantiles(values, damped, np.linspace(0, 1, self.bins + 1)))
                self.edges[j] = np.array([edges, np.linspace(0, 1, len(edges))])
                if (
                    len(x) > fewest_repeats * len(values)
                    and exact_values_matter(values, index, edges, targets[known], weights, groups)
                    and not any(fixes(codes[known], index) for codes in rows.table.codes.T)
                ):
                    self.value_codes[j] = ValueCodes(values[is_shared(index, groups)])
        self.gappy, self.gap_shares = np.array([*gap_shares], int), np.array([*gap_shares.values()])
        self.varying = np.array([*scales], int)
        self.scales = np.reshape([*scales.values()], (-1, len(Scale._fields))).T.copy()

    @property
    def scale(self) -> Scale:
        return Scale(*self.scales)

    def _learn_labels(self, codes: np.ndarray, groups: np.ndarray) -> None:
        """Each column gets a stretch of one table of ids. Its first place is for unseen labels."""
        ids, popularity, options, embedded = [], [], [], []
        self.labels = 0
        for column in codes.T:
            counts = np.bincount(column - UNSEEN)
            kept = is_shared(column - UNSEEN, groups)
            kept[0] = False
            stretch, size = np.where(kept, np.cumsum(kept), 0), int(kept.sum()) + 1
            embedded.append(size > MOST_OPTIONS)
            if embedded[-1]:
                stretch += self.labels
                self.labels += size
            else:
                options.append(size)
            ids.append(stretch)
            logarithms = np.log1p(counts * kept)
            logarithms = logarithms.clip(min=logarithms[counts > 0].min())  # for unseen labels
            mean, deviation = _mean_and_deviation(logarithms, counts)
            popularity.append((logarithms - mean) / (deviation + 0.3))
        self.embedded, self.options = np.array(embedded, bool), tuple(options)
        self.lengths = np.array([len(stretch) for stretch in ids], int)
        self.ids = np.concatenate([[], *ids], dtype=np.float32, casting="unsafe")
        self.popularity = np.concatenate([[], *popularity], dtype=np.float32)

    def transform(self, table: Table) -> Inputs:
        """Return float32 arrays, and leave out those that would have no columns."""
        inputs: Inputs = {}
        for part in chunks(len(table), table.numbers.shape[1] + table.codes.shape[1]):
            for key, array in self._transform(table[part]).items():
                if key not in inputs:
                    inputs[key] = np.empty((len(table), array.shape[1]), np.float32)
                inputs[key][part] = array
        return {key: array for key, array in inputs.items() if array.size}

    def _transform(self, table: Table) -> Inputs:
        scale = self.scale
        x = self._filled(table).clip(scale.low, scale.high)
        ranks = np.empty((len(table), len(self.edges)))
        for i, j in enumerate(np.searchsorted(self.varying, [*self.edges])):
            ranks[:, i] = np.interp(x[:, j], *self.edges[self.varying[j]])
        places = self._codes(table) - UNSEEN
        places = places * (places < self.lengths) + (np.cumsum(self.lengths) - self.lengths)
        ids = self.ids[places]
        numbers = np.hstack(
            [
                (_squash(x - scale.median, scale.spread) - scale.centre) / scale.deviation,
                np.isnan(table.numbers[:, self.gappy]) - self.gap_shares,
                self.popularity[places[:, self.embedded]],
            ]
        )
        return {
            "numbers": numbers if numbers.size else np.zeros((len(table), 1)),
            "ranks": ranks,
            "choices": ids[:, ~self.embedded],
            "labels": ids[:, self.embedded],
        }

    def linear_inputs(self, table: Table) -> np.ndarray:
        """Return the scaled numbers, which here go on beyond the range of the training rows."""
        x, scale = self._filled(table), self.scale
        is_wild = abs(x - scale.median) > WILD * scale.spread
        return _for_the_line(np.where(is_wild, x.clip(scale.low, scale.high), x), scale)

    @property
    def linear_range(self) -> np.ndarray:
        """The least and greatest of those in training."""
        scale = self.scale
        return _for_the_line(np.array([scale.low, scale.high]), scale)

    def _filled(self, table: Table) -> np.ndarray:
        x = table.numbers[:, self.varying]
        return np.where(np.isnan(x), self.scale.median, x)

    def _codes(self, table: Table) -> np.ndarray:
        found = [codes.of(table.numbers[:, j]) for j, codes in self.value_codes.items()]
        return np.column_stack([table.codes, *found]) if found else table.codes


def quantiles(values: np.ndarray, mass: np.ndarray, levels: ArrayLike) -> np.ndarray:
    """Return the first of the sorted `values` at which each share of the mass is reached."""
    reached = np.cumsum(mass)
    return values[np.searchsorted(reached, np.multiply(levels, reached[-1]))]


def _scale_of(values: np.ndarray, mass: np.ndarray, x: np.ndarray) -> Scale:
    low, median, high, top = quantiles(values, mass, [0.25, 0.5, 0.75, 0.99])
    spread = high - low or distance_of(values - median, mass, 0.5)  # if mostly one value
    is_wild = abs(x - median) > WILD * spread
    if 0 < is_wild.sum() <= MOST_SLIPS:
        values = values.clip(x[~is_wild].min(), x[~is_wild].max())
    centre, deviation = _mean_and_deviation(_squash(values - median, spread), mass)
    deviation = max(deviation, 0.3) if len(values) > 2 else 1
    mean = np.average(_cut_off(values - median, spread), weights=mass)
    may_trend = top - median <= 1.3 * spread
    return Scale(values[0], values[-1], median, spread, centre, deviation, mean, may_trend)


def distance_of(centred: np.ndarray, mass: np.ndarray, level: float) -> float:
    """Return that quantile of the distances from 0, leaving out the one value that is 0."""
    others = np.argsort(abs(centred))[1:]
    return float(quantiles(abs(centred[others]), mass[others], level)) if len(others) else 0.0


def _for_the_line(x: np.ndarray, scale: Scale) -> np.ndarray:
    return _cut_off(x - scale.median, scale.spread) - scale.mean


def _cut_off(centred: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    return centred.clip(-FOLLOWED * spread, FOLLOWED * spread) / spread


def _squash(centred: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    """z / √(1 + (z / SQUASHED)²) for z = centred / spread, arranged not to overflow."""
    return centred / np.hypot(spread, centred / SQUASHED)


def _mean_and_deviation(x: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = np.average(x, weights=weights)
    return mean, np.sqrt(np.average((x - mean) ** 2, weights=weights))
