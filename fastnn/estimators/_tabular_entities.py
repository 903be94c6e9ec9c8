"""Finds entities that nobody declared, such as a patient with one outcome and many visits.

Validation on random rows would reward a network for recognising them, which is no use for a new
one. So they become the groups, and the target of each is simply remembered for its later rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ._table import Table
from ._tabular_rows import Rows

FEWEST_SURPRISES = 15  # repeated values whose rows would differ in y by chance
EXCEPTIONS = 0.05  # the share of those that may differ, as when two patients have one birthday


@dataclass
class Entities:
    """The target of each entity with several rows, by a checksum of the columns that it fixes."""

    columns: list[int]
    checksums: np.ndarray  # sorted
    targets: np.ndarray
    doubt: float  # how much the networks still count for a known entity

    def recall(self, table: Table, outputs: np.ndarray) -> None:
        """Put the targets of known entities into the networks' outputs."""
        checksums = _checksums(table, self.columns)
        at = np.searchsorted(self.checksums, checksums).clip(max=len(self.checksums) - 1)
        known = np.flatnonzero(self.checksums[at] == checksums)
        outputs[known] *= self.doubt
        if self.targets.ndim == 1:
            outputs[known, self.targets[at[known]]] += 1 - self.doubt
        else:
            outputs[known] += (1 - self.doubt) * self.targets[at[known]]


def find_entities(rows: Rows) -> tuple[Entities, np.ndarray] | None:
    """If most rows share a column's value with others and it fixes y, return each row's entity."""
    columns = [*rows.table.numbers.T, *rows.table.codes.T]
    y = _numbered(rows.targets)
    differ_by_chance = 1 - np.sum((np.bincount(y) / len(y)) ** 2)
    finest = np.zeros(len(rows), int)
    for j, column in enumerate(columns):
        is_known = ~np.isnan(column) if j < rows.table.numbers.shape[1] else column >= 0
        value = np.unique(column, return_inverse=True)[1]
        value = np.where(is_known, value, value.max() + np.cumsum(~is_known))
        sizes = np.bincount(value)
        surprises = differ_by_chance * np.sum(sizes > 1)
        if (
            surprises >= FEWEST_SURPRISES
            and np.mean(sizes[value] > 1) > 0.5
            and np.sum(sizes > 1) > np.sum(np.bincount(finest) > 1)
            and _varies_within(value, y).sum() <= EXCEPTIONS * surprises
        ):
            finest = value
    if not finest.any():
        return None

    allowed = EXCEPTIONS * np.sum(np.bincount(finest) > 1)
    fixed = [j for j, x in enumerate(columns) if _varies_within(finest, _bits(x)).sum() <= allowed]
    checksums, first, entity, sizes = np.unique(
        _checksums(rows.table, fixed), return_index=True, return_inverse=True, return_counts=True
    )
    mixed = _varies_within(entity, y)
    kept = (sizes > 1) & ~mixed
    if not kept.any():
        return None
    doubt = float((mixed.sum() + 0.5) / (np.sum(sizes > 1) + 1))
    return Entities(fixed, checksums[kept], rows.targets[first[kept]], doubt), finest


def _varies_within(value: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Tell for each value whether its rows differ in `x`."""
    one = np.zeros(value.max() + 1, x.dtype)
    one[value] = x
    return np.bincount(value, x != one[value]) > 0


def _numbered(targets: np.ndarray) -> np.ndarray:
    columns = targets.reshape(len(targets), -1).T
    return np.unique(_mixed(list(columns)), return_inverse=True)[1]


def _checksums(table: Table, columns: list[int]) -> np.ndarray:
    every = [*table.numbers.T, *table.codes.T]
    return _mixed([every[j] for j in columns])


def _mixed(columns: list[np.ndarray]) -> np.ndarray:
    """One 64-bit number for each row. Multiplying carries bits up; shifting brings them down."""
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        total ^= _bits(column)
        total = (total ^ (total >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return total


def _bits(x: np.ndarray) -> np.ndarray:
    """The same for a fraction in float32 and float64, for 0 and -0, and for every NaN."""
    with np.errstate(over="ignore"):
        rounded = np.where(x == np.floor(x), x, x.astype(np.float32)).astype(np.float64) + 0.0
    return np.where(np.isnan(rounded), np.nan, rounded).view(np.uint64)
