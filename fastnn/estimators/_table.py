"""From a DataFrame or an array to two plain matrices: numbers and category codes."""

from __future__ import annotations

import difflib
import itertools
import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._table_column import DateColumn
from ._table_evidence import Evidence
from ._table_frames import cells_of, columns_of
from ._table_kinds import infer_column
from ._table_labels import UNSEEN, LabelColumn

__all__ = ["UNSEEN", "Schema", "Table"]


@dataclass
class Table:
    """Rows as the encoders want them."""

    numbers: np.ndarray  # (rows, numeric features), NaN in the gaps
    codes: np.ndarray  # (rows, categorical features), int32

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> Table:
        return Table(self.numbers[rows], self.codes[rows])


class Schema:
    """The names and kinds of the training columns. It reads every later table the same way."""

    def __init__(
        self,
        X: Any,
        categorical: Iterable[Hashable] | None,
        owner: str,
        evidence: Callable[[int], tuple[np.ndarray, np.ndarray]],
    ) -> None:
        """`evidence(rows)` gives the targets as (rows, outputs) floats, and the rows' weights."""
        columns, self.named = columns_of(X)
        self.owner = owner
        if isinstance(categorical, str):
            categorical = [categorical]
        categorical = [] if categorical is None else list(categorical)
        # True and False would otherwise pass for the positions 1 and 0.
        if categorical and all(isinstance(flag, bool | np.bool_) for flag in categorical):
            if len(categorical) != len(columns):
                raise ValueError(
                    f"categorical_features is a mask of length {len(categorical)}, but X has "
                    f"{len(columns)} columns."
                )
            categorical = list(itertools.compress(columns, categorical))
        if unknown := [name for name in categorical if name not in columns]:
            raise ValueError(f"categorical_features lists {unknown}, but X has no such columns.")
        target = Evidence(*evidence(len(next(iter(columns.values())))))
        self.columns = [
            infer_column(cells_of(name, column), target, categorical=name in categorical)
            for name, column in columns.items()
        ]

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def read(self, X: Any) -> Table:
        """Return the rows of `X`, or raise an error that names the column at fault."""
        matched = self._match(X)
        # These grow in place, so that a large table is never held twice.
        numbers, codes = bytearray(), bytearray()
        for column, given in zip(self.columns, matched, strict=True):
            its_numbers, its_codes = column.read(cells_of(column.name, given))
            for feature in its_numbers:
                numbers += np.asarray(feature, np.float64).tobytes()
            for feature in its_codes:
                codes += np.asarray(feature, np.int32).tobytes()
        rows = len(matched[0])
        return Table(
            np.frombuffer(numbers, np.float64).reshape(-1, rows).T,
            np.frombuffer(codes, np.int32).reshape(-1, rows).T,
        )

    def keep_labels(self, kept: Iterable[set[int]]) -> None:
        """Forget all but these codes of each feature, as a label may be somebody's name."""
        with_codes = (c for c in self.columns if isinstance(c, LabelColumn | DateColumn))
        for column, codes in zip(with_codes, kept, strict=True):
            if isinstance(column, LabelColumn):
                column.keep(codes)

    def _match(self, X: Any) -> list[Any]:
        """Return the columns of `X` in training order: by name if both tables have names."""
        columns, named = columns_of(X)
        if named and self.named:
            if missing := [name for name in self.names if name not in columns]:
                raise ValueError(self._describe_missing(missing, columns))
            return [columns[name] for name in self.names]
        if len(columns) != len(self.columns):
            raise ValueError(
                f"X has {len(columns)} features, but {self.owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        if list(columns) != self.names:
            problem = "X does not have valid feature names, but {} was fitted with feature names"
            if named:
                problem = "X has feature names, but {} was fitted without feature names"
            warnings.warn(
                problem.format(self.owner) + ", so columns are matched by position.", stacklevel=2
            )
        return list(columns.values())

    def _describe_missing(self, missing: list[Hashable], present: Iterable[Hashable]) -> str:
        message = f"X lacks columns that {self.owner} was fitted on: {missing}."
        known = set(self.names)
        spare = {str(name).lower(): name for name in present if name not in known}
        if close := difflib.get_close_matches(str(missing[0]).lower(), spare, n=1):
            return f"{message} Is {spare[close[0]]!r} meant to be {missing[0]!r}?"
        if spare:
            return f"{message} Its other columns include {list(spare.values())[:5]}."
        return message
