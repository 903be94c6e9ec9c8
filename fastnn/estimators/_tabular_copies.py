"""Rows that were copied, by oversampling or a careless join, become one row of their total weight.

A copy in validation of a row in training rewards learning by heart. But coarse columns repeat rows
by themselves, and then new rows are repeats too and learning by heart is right. So rows count as
copies only where the table shows that chance did not make them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import stats

from ._table import Table
from ._tabular_rows import Rows

FEWEST_DISTINCT_ROWS = 50  # fewer, or under two a class, are a truth table written out many times
LARGEST_SHARE = 0.1  # a row that fills more of the table is a default, such as all zeros


def merge_copies(rows: Rows) -> Rows:
    """Return the rows in their order, with the first of each set of copies standing for all."""
    table = rows.table
    same_x = _numbered_together(np.zeros(len(rows), dtype=int), _columns_of(table))
    same = _numbered_together(same_x, rows.targets.reshape(len(rows), -1).T)
    _, first, counts = np.unique(same, return_index=True, return_counts=True)
    if (
        not max(FEWEST_DISTINCT_ROWS, 2 * rows.classes.max() + 2) <= len(counts) < len(rows)
        or _columns_are_coarse(table, same_x)
        or _repeats_differ_in_y(same_x, same_x[first])
        or _few_kinds_recur(counts, table.numbers)
        or _kinds_are_drawn_at_random(counts, same)
        or _some_kinds_are_popular(counts, rows.classes[first])
    ):
        return rows
    stand_in = np.where(counts[same] > LARGEST_SHARE * len(rows), np.arange(len(rows)), first[same])
    weights = np.bincount(stand_in, rows.weights, minlength=len(rows))
    return dataclasses.replace(rows, weights=weights)[weights > 0]


def _columns_of(table: Table) -> Iterator[np.ndarray]:
    """Yield one column at a time. Labels that were seen once share a code, but are not equal."""
    yield from table.numbers.T
    for codes in table.codes.T:
        yield np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def _columns_are_coarse(table: Table, same_x: np.ndarray) -> bool:
    """Two rows are equal about as often as they would be if each column were shuffled."""
    by_chance = np.prod([_share_of_equal_pairs(column) for column in _columns_of(table)])
    return bool(_share_of_equal_pairs(same_x) < 1.25 * by_chance)


def _repeats_differ_in_y(same_x: np.ndarray, same_x_of_distinct_rows: np.ndarray) -> bool:
    """Copying keeps the target, so rows that are equal in X alone arose by themselves."""
    repeated = np.sum(np.bincount(same_x) > 1)
    return bool(np.sum(np.bincount(same_x_of_distinct_rows) > 1) > 0.1 * repeated)


def _few_kinds_recur(counts: np.ndarray, numbers: np.ndarray) -> bool:
    """Most rows recur, and not because the whole table was repeated a few times.

    Fine measurements seldom recur by themselves, so beside them it takes more repeats to show it.
    """
    if counts.min() == counts.max() <= 10:
        return False
    is_measured = any(len(np.unique(column)) - 1 > len(counts) / 2 for column in numbers.T)
    return bool(np.median(counts) > (5 if is_measured else 1))


def _kinds_are_drawn_at_random(counts: np.ndarray, same: np.ndarray) -> bool:
    """Most rows recur, scattered and in Poisson counts, as sales from a catalogue do."""
    if np.median(counts) == 1 or np.mean(same[1:] == same[:-1]) > 0.1:
        return False
    rate = counts.mean() - np.mean(counts == 1)  # allows for the kinds that were never drawn
    expected = stats.poisson.sf(np.arange(counts.max() + 1), rate)
    seen = 1 - np.cumsum(np.bincount(counts)) / len(counts)
    return bool(abs(seen - expected / expected[0]).max() < 1 / np.sqrt(len(counts)))


def _some_kinds_are_popular(counts: np.ndarray, classes: np.ndarray) -> bool:
    """Copying repeats the rows of a class about equally often, unlike words or shops in a list."""
    counts, classes = counts[counts > 1], _numbered(classes[counts > 1])
    usual = (np.bincount(classes, counts) / np.bincount(classes))[classes]
    return bool(np.mean((counts - usual) ** 2 / usual) > 10)  # 1 for rows drawn at random


def _share_of_equal_pairs(values: np.ndarray) -> float:
    _, counts = np.unique(values, return_counts=True)
    return float(counts @ (counts - 1) / (len(values) * (len(values) - 1)))


def _numbered(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0. All NaNs are one value."""
    return np.unique(values, return_inverse=True)[1]


def _numbered_together(numbers: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Number the rows so that two are equal only if they were, and are so in every column."""
    for column in columns:
        if numbers.max() + 1 == len(numbers):  # all differ already
            break
        numbers = _numbered(numbers * len(numbers) + _numbered(column))
    return numbers
