"""Which rows each network validates on."""

from __future__ import annotations

import itertools

import numpy as np
from sklearn.model_selection import StratifiedKFold

from .._train.splitting import group_stand_ins

FOLDS = 8
ENOUGH_ROWS = 25_000  # to validate on; a large table has more folds


class NothingToValidateOn(ValueError):
    """Every group is needed for training."""


def validation_masks(
    classes: np.ndarray, groups: np.ndarray, rounds: int, rng: np.random.RandomState
) -> list[np.ndarray]:
    """Return a mask for each round. Groups stay whole, and every class keeps rows to train on."""
    groups = np.unique(groups, return_inverse=True)[1]
    folds = min(max(FOLDS, len(groups) // ENOUGH_ROWS), groups.max() + 1)
    masks = []
    if folds > 1:
        # StratifiedGroupKFold takes time for every group, and here most are single rows.
        strata = _strata_of_groups(classes, groups, folds)
        for _, fold in StratifiedKFold(folds, shuffle=True, random_state=rng).split(strata, strata):
            held_out = np.isin(groups, fold)
            needed = groups[~np.isin(classes, classes[~held_out])]
            mask = held_out & ~np.isin(groups, needed)
            masks += [mask] if 0 < mask.mean() <= 0.5 else []  # a huge group is trained on
            if len(masks) == rounds:
                break
    if not masks:
        raise NothingToValidateOn(
            "No rows are left to validate on: that takes two rows or groups of the same class, or "
            "two groups for numeric targets. Give more groups or rows, or X_val and y_val."
        )
    return list(itertools.islice(itertools.cycle(masks), rounds))


def _strata_of_groups(classes: np.ndarray, groups: np.ndarray, folds: int) -> np.ndarray:
    """A group counts for its rarest class. Strata too small for every fold join the largest."""
    strata = classes[group_stand_ins(classes, groups)]
    sizes = np.bincount(strata)
    return np.where(sizes[strata] >= folds, strata, sizes.argmax())
