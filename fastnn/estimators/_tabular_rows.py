"""A table together with what is to be learned from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ._table import Table

MOST_CLASS_COLUMNS = 64
CHUNK_ROWS, CHUNK_NUMBERS = 8_192, 2**20  # handled at a time, which bounds the memory


@dataclass
class Rows:
    """Rows as the networks learn from them."""

    table: Table
    targets: np.ndarray  # class numbers, or scaled numbers of shape (rows, outputs)
    outputs: int  # of the network: one for each class or each column of targets
    weights: np.ndarray
    groups: np.ndarray  # rows with the same number are never parted

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, mask: np.ndarray) -> Rows:
        if mask.all():  # a large table is not copied for nothing
            return self
        return Rows(
            self.table[mask],
            self.targets[mask],
            self.outputs,
            self.weights[mask],
            self.groups[mask],
        )

    @property
    def has_classes(self) -> bool:
        return self.targets.ndim == 1

    @property
    def classes(self) -> np.ndarray:
        """Each row's class. Rows with numeric targets are all of one."""
        return self.targets if self.has_classes else np.zeros(len(self), dtype=int)

    def informative_targets(self, most: int = 8) -> np.ndarray:
        """Return flags for the commonest classes, or the first numbers without their extremes."""
        if not self.has_classes:
            return self.targets[:, :most].clip(-10, 10)
        commonest = np.argsort(-np.bincount(self.targets, self.weights), kind="stable")
        return self.targets[:, None] == commonest[: min(most, self.outputs - 1)]


def as_columns(targets: np.ndarray, outputs: int) -> np.ndarray:
    """Return numeric targets as they are, and classes one-hot.

    Very many classes share columns, so that memory does not grow as rows × classes.
    """
    if targets.ndim == 2:
        return targets
    width = min(outputs, MOST_CLASS_COLUMNS)
    return np.eye(width, dtype=np.float32)[targets % width]


def chunks(rows: int, width: int) -> Iterator[slice]:
    size = max(1, min(CHUNK_ROWS, CHUNK_NUMBERS // max(1, width)))
    return (slice(start, start + size) for start in range(0, rows, size))
