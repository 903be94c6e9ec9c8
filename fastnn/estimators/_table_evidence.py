"""What the target shows about a column, where its cells alone leave the reading open."""

from __future__ import annotations

import functools
import itertools

import numpy as np
from scipy import stats

BY_CHANCE = 0.01  # how often each question may be answered with yes by mere chance
MOST_OUTPUTS = 16


class Evidence:
    """The targets of the training rows. Rows of weight zero have no say."""

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self.counted = weights > 0
        self._targets, self._weights = targets, weights

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """The outputs that vary most."""
        targets = self._targets[self.counted]
        deviations = targets.std(axis=0)
        outputs = np.argsort(-deviations, kind="stable")[:MOST_OUTPUTS]
        return targets[:, outputs[deviations[outputs] > 0]].astype(np.float64)

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """Tests on these are not swayed by an outlier."""
        return stats.rankdata(self.targets, axis=0)

    def only(self, rows: np.ndarray) -> Evidence:
        """Return the evidence of the rows at these positions."""
        return Evidence(self._targets[rows], self._weights[rows])

    def follows(self, numbers: np.ndarray) -> bool:
        """Tell whether the target differs between ranges of the numbers, coarse or fine."""
        numbers = numbers[self.counted]
        shares = np.argsort(np.argsort(numbers)) / len(numbers)
        one_group = np.zeros(len(numbers), dtype=int)
        return any(
            self._chances(one_group, (shares * ranges).astype(int))[0][0] < BY_CHANCE / 3
            for ranges in (2, 6, int(len(numbers) ** 0.5))
        )

    def is_sorted_along(self, numbers: np.ndarray) -> bool:
        """Tell whether the numbers count the rows of a file that was sorted by the target."""
        numbers, rows = np.unique(numbers[self.counted], return_index=True)
        known = ~np.isnan(numbers)
        slopes = np.diff(self.targets[rows[known]], axis=0) / np.diff(numbers[known])[:, None]
        if len(slopes) < 2:
            return False
        in_blocks = np.count_nonzero(slopes, axis=0) <= 2  # as each class is
        monotone = np.all(slopes >= 0, axis=0) | np.all(slopes <= 0, axis=0)
        # A formula rises smoothly; sorted measurements rise by fits and starts.
        ragged = np.abs(np.diff(slopes, axis=0)).mean(axis=0) > 0.7 * np.abs(slopes).mean(axis=0)
        return bool(in_blocks.all() or np.any(monotone & ragged))

    def tells_apart(self, groups: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Tell for each group whether the target differs between its members.

        Each argument has a number for every row. No member is in two groups.
        """
        apart = np.zeros(groups.max() + 1, dtype=bool)
        chances, pooled = self._chances(groups[self.counted], members[self.counted])
        apart[: len(chances)] = chances < BY_CHANCE / max(1, int(np.sum(chances < 1)))
        if apart.any():
            others = np.where(apart[groups], members.max() + 1 + members, groups)
            _, pooled = self._chances(others[self.counted], members[self.counted])
        # Many small groups, such as the codes aB3 and Ab3, show a difference only together.
        return apart | (pooled < BY_CHANCE / 10)

    def _chances(self, groups: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, float]:
        """Return an F test's p-value for each group's members being alike, and for all groups'."""
        _, first, members = np.unique(members, return_index=True, return_inverse=True)
        freedom = np.maximum(np.bincount(groups[first]) - 1, 0)
        chances, pooled = np.ones(len(freedom)), 1.0
        if len(first) == len(members) or not freedom.any():
            return chances, pooled
        # Heavy rows may be more precise or only more important, so both readings are tried.
        given = self._weights[self.counted]
        weightings = [np.ones(len(given)), given] if np.ptp(given) else [given]
        tests = list(itertools.product(self.ranks.T, weightings))
        for y, weights in tests:
            by_group, by_member = _means(groups, y, weights), _means(members, y, weights)
            between = np.bincount(groups, weights * (by_member - by_group) ** 2)
            noise = max(_noise(y - by_member, members, weights), 1e-12 * y.var())
            left = (len(members) - len(first)) * weights.mean() ** 2 / np.mean(weights**2)
            each = stats.f.sf(between / np.maximum(freedom, 1) / noise, freedom, left)
            together = stats.f.sf(between.sum() / freedom.sum() / noise, freedom.sum(), left)
            chances = np.fmin(chances, each * len(tests))
            pooled = min(pooled, together * len(tests))
        return chances, pooled


def _means(groups: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row the mean of its group."""
    return np.bincount(groups, weights * y)[groups] / np.bincount(groups, weights)[groups]


def _noise(residuals: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> float:
    """Estimate the variance of a group's mean times its weight, whatever the weights stand for."""
    others = 1 - weights / np.bincount(groups, weights)[groups]  # their share in a row's mean
    return np.sum((weights * residuals) ** 2) / np.sum(weights * others)
