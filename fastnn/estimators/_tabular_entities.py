"""Finds entities that nobody declared, such as a patient with one outcome and many visits.

Validation on random rows rewards a network for recognising them. That is right for their later
rows, and misleads about new entities, which therefore get networks of their own.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..model import Sequential
from ._table import UNSEEN, Table
from ._tabular_lookups import ValueCodes, is_shared
from ._tabular_predictor import Ensemble
from ._tabular_rows import Rows

FEWEST_SURPRISES = 15  # repeated values whose rows would differ in y by chance
EXCEPTIONS = 0.05  # the share of those that may differ, as when two patients have one birthday

# The columns that name entities, counting numbers and then codes; for a number, the known values.
Names = dict[int, ValueCodes | None]


@dataclass
class KnownOrNew:
    """Two ensembles. The second was validated on entities that it had not trained on."""

    names: Names
    for_known: Ensemble
    for_new: Ensemble

    @property
    def shares(self) -> dict[str, float]:
        return self.for_known.shares

    @property
    def models(self) -> dict[str, list[Sequential]]:
        return self.for_known.models | {f"new {k}": m for k, m in self.for_new.models.items()}

    def predict(self, table: Table) -> np.ndarray:
        columns = [*table.numbers.T, *table.codes.T]
        codes = [known.of(columns[j]) if known else columns[j] for j, known in self.names.items()]
        is_new = np.all(np.equal(codes, UNSEEN), axis=0)
        if is_new.all():
            return self.for_new.predict(table)
        outputs = self.for_known.predict(table)
        if is_new.any():
            outputs[is_new] = self.for_new.predict(table[is_new])
        return outputs


def find_entities(rows: Rows) -> tuple[Names, np.ndarray] | None:
    """Return the columns whose values mostly recur and fix y, and each row's entity."""
    y = np.unique(rows.targets.reshape(len(rows), -1)[:, 0], return_inverse=True)[1]
    differ_by_chance = 1 - np.sum((np.bincount(y) / len(y)) ** 2)
    names: Names = {}
    entity, most = y, 0
    for j, column in enumerate([*rows.table.numbers.T, *rows.table.codes.T]):
        is_number = j < rows.table.numbers.shape[1]
        is_known = np.isfinite(column) if is_number else column != UNSEEN
        values, value = np.unique(column, return_inverse=True)
        value = np.where(is_known, value, len(values) + np.cumsum(~is_known))  # each gap by itself
        recurs = np.bincount(value) > 1
        surprises = differ_by_chance * recurs.sum()
        if (
            surprises >= FEWEST_SURPRISES
            and recurs[value].mean() > 0.5
            and is_shared(value, y).sum() <= EXCEPTIONS * surprises
        ):
            names[j] = ValueCodes(values[np.flatnonzero(recurs)]) if is_number else None
            if recurs.sum() > most:
                entity, most = value, recurs.sum()
    return (names, entity) if names else None
