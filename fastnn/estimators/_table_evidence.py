"""What the target shows about a column, where its cells alone leave the reading open."""

from __future__ import annotations

import functools

import numpy as np
from scipy import stats

BY_CHANCE = 0.01  # how often each question may be answered with yes by mere chance
MOST_OUTPUTS = 16


class Evidence:
    """The targets of the training rows. Rows of weight zero have no say."""

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self.counted = weights > 0
        self._targets = targets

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
        left = len(members) - len(first)
        chances, pooled = np.ones(len(freedom)), 1.0
        if not (left and freedom.any()):
            return chances, pooled
        for y in self.ranks.T:
            by_group, by_member = _means(groups, y), _means(members, y)
            between = np.bincount(groups, (by_member - by_group) ** 2)
            noise = max(np.sum((y - by_member) ** 2) / left, 1e-12 * y.var())
            each = stats.f.sf(between / np.maximum(freedom, 1) / noise, freedom, left)
            together = stats.f.sf(between.sum() / freedom.sum() / noise, freedom.sum(), left)
            chances = np.fmin(chances, each * self.ranks.shape[1])
            pooled = min(pooled, together * self.ranks.shape[1])
        return chances, pooled


def _means(groups: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return for each row the mean of its group."""
    return np.bincount(groups, y)[groups] / np.bincount(groups)[groups]
