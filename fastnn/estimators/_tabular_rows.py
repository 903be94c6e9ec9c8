"""A table together with what is to be learned from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ._table import Table

MOST_CLASS_COLUMNS = 64


@dataclass
class Rows:
    """Rows as the networks learn from them."""

    table: Table
    targets: np.ndarray  # class numbers, or standardized numbers of shape (rows, outputs)
    outputs: int  # of the network: one for each class or each column of targets
    weights: np.ndarray
    groups: np.ndarray  # rows with the same number are never parted

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray) -> Rows:
        return Rows(
            self.table[rows],
            self.targets[rows],
            self.outputs,
            self.weights[rows],
            self.groups[rows],
        )

    def followed_by(self, other: Rows) -> Rows:
        table = Table(
            np.vstack([self.table.numbers, other.table.numbers]),
            np.vstack([self.table.codes, other.table.codes]),
        )
        return Rows(
            table,
            np.concatenate([self.targets, other.targets]),
            self.outputs,
            np.append(self.weights, other.weights),
            np.append(self.groups, other.groups + self.groups.max() + 1),
        )

    @property
    def has_classes(self) -> bool:
        return self.targets.ndim == 1

    @property
    def classes(self) -> np.ndarray:
        """Each row's class. Rows with numeric targets are all of one."""
        return self.targets if self.has_classes else np.zeros(len(self), dtype=int)

    @property
    def target_columns(self) -> np.ndarray:
        return as_columns(self.targets, self.outputs)

    def like_target_columns(self, outputs: np.ndarray) -> np.ndarray:
        """Return a network's outputs in the form of `target_columns`."""
        width = MOST_CLASS_COLUMNS
        if not self.has_classes or self.outputs <= width:
            return outputs
        return np.column_stack([outputs[:, j::width].sum(axis=1) for j in range(width)])

    @property
    def sample_weight(self) -> np.ndarray | None:
        return self.weights / self.weights.mean() if np.ptp(self.weights) > 0 else None


def as_columns(targets: np.ndarray, outputs: int) -> np.ndarray:
    """Return numeric targets as they are, and classes one-hot.

    Very many classes share columns, so that memory does not grow as rows × classes.
    """
    if targets.ndim == 2:
        return targets
    width = min(outputs, MOST_CLASS_COLUMNS)
    return np.eye(width, dtype=np.float32)[targets % width]


def with_lone_labels_apart(codes: np.ndarray) -> np.ndarray:
    """Labels that were seen once all have the code -1. Give each of them a code of its own."""
    own = -2 - np.arange(len(codes))
    return np.where(codes < 0, own[:, None], codes)
