"""How an estimator that fastnn 0.1 pickled gets from a table to its networks, and blends them.

Its networks were trained on these encodings, so they must never change. Only unpickling and `load`
make these objects; a new `fit` replaces them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..model import Sequential

if TYPE_CHECKING:
    from ..estimators._table import Table


class StoredNumberEncoder:
    """One column: a flag for gaps, the squashed value, and a ramp for each bin."""

    flags_gaps: bool
    varies: bool
    median: float
    spread: float
    deviation: float
    edges: np.ndarray

    def transform(self, x: np.ndarray) -> list[np.ndarray]:
        parts = [np.isnan(x)] if self.flags_gaps else []
        if self.varies:
            x = np.where(np.isnan(x), self.median, x)
            centred = x - self.median
            parts.append(centred / np.hypot(self.spread, centred / 3.0) / self.deviation)
        if len(self.edges):
            start, end = self.edges[:-1], self.edges[1:]
            parts.append((x[:, None].clip(start, end) - start) / ((end - start) / 0.4))
        return parts


class StoredTableEncoder:
    """All columns: mean targets, then numbers, then a flag for each common label."""

    numbers: list[StoredNumberEncoder]
    keyed_codes: list[bool]
    keyed_numbers: list[bool]
    means: list[tuple[int, np.ndarray, np.ndarray, float]]  # column, values, means, the default
    flags: list[tuple[np.ndarray, bool]]  # the common labels, and whether the rest have a flag
    centre: np.ndarray

    def __setstate__(self, state: dict[str, Any]) -> None:
        """It held scikit-learn's encoders, which a model file cannot."""
        vars(self).update(state)
        if one_hot := vars(self).pop("one_hot", None):
            labels = getattr(one_hot, "categories_", [])
            rare = one_hot.infrequent_categories_ if labels else []
            self.flags = [
                (known, False) if rest is None else (np.setdiff1d(known, rest), True)
                for known, rest in zip(labels, rare, strict=True)
            ]
            self.means = [
                (column, values, encoder.encodings_[column], float(encoder.target_mean_))
                for encoder in vars(self).pop("target_means")
                for column, values in enumerate(encoder.categories_)
            ]

    def transform(self, table: Table) -> np.ndarray:
        numbers = table.numbers.clip(-1e100, 1e100)
        keys = np.hstack([table.codes[:, self.keyed_codes], numbers[:, self.keyed_numbers]])
        parts = []
        for column, values, means, default in self.means:
            x = keys[:, column]
            at = np.searchsorted(values, x).clip(max=len(values) - 1)
            found = (values[at] == x) | (np.isnan(values[at]) & np.isnan(x))
            parts.append(np.where(found, means[at], default))
        for x, encoder in zip(numbers.T, self.numbers, strict=True):
            parts += encoder.transform(x)
        for x, (labels, has_rest) in zip(table.codes.T, self.flags, strict=True):
            flags = x[:, None] == labels
            parts += [flags, ~flags.any(axis=1)] if has_rest else [flags]
        return np.column_stack(parts or [np.zeros(len(table))]).astype(np.float32) - self.centre


class StoredMember:
    classifies: bool
    encoder: StoredTableEncoder
    model: Sequential

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).pop("history", None)  # the model has it too

    def predict(self, table: Table) -> np.ndarray:
        X = self.encoder.transform(table)
        outputs = self.model.predict_proba(X) if self.classifies else self.model.predict(X)
        return outputs.astype(np.float64)


class StoredEnsemble:
    members: dict[str, list[StoredMember]]
    shares: dict[str, float]

    @property
    def models(self) -> dict[str, list[Sequential]]:
        return {name: [member.model for member in group] for name, group in self.members.items()}

    def predict(self, table: Table) -> np.ndarray:
        means = [np.mean([m.predict(table) for m in group], 0) for group in self.members.values()]
        return np.average(means, axis=0, weights=list(self.shares.values()))
