"""From a DataFrame or an array to two plain matrices: numbers and category codes."""

from __future__ import annotations

import difflib
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from ._table_cells import CATEGORY, DATE, ZONED_DATE, Cells
from ._table_columns import CONSTANT, IDENTIFIER, infer_column

DAY = 86_400.0  # seconds
YEAR = 365.2425 * DAY


@dataclass
class Table:
    """Rows as the encoders want them."""

    numbers: np.ndarray  # (rows, numeric features), NaN in the gaps
    codes: np.ndarray  # (rows, categorical features), integers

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
        evidence: Callable[[int], tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> None:
        """`evidence(rows)` gives the targets as (rows, outputs) floats, and the rows' weights."""
        cells, self.named = _split_into_columns(X)
        self.owner = owner
        if isinstance(categorical, str):
            categorical = [categorical]
        categorical = [] if categorical is None else list(categorical)
        # True and False would otherwise pass for the positions 1 and 0.
        if categorical and all(isinstance(flag, bool | np.bool_) for flag in categorical):
            if len(categorical) != len(cells):
                raise ValueError(
                    f"categorical_features is a mask of length {len(categorical)}, but X has "
                    f"{len(cells)} columns."
                )
            categorical = list(itertools.compress(cells, categorical))
        if unknown := [name for name in categorical if name not in cells]:
            raise ValueError(f"categorical_features lists {unknown}, but X has no such columns.")
        if evidence is not None:
            evidence(len(next(iter(cells.values())).array))
        self.columns = [
            infer_column(name, cells[name], categorical=name in categorical) for name in cells
        ]

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def read(self, X: Any) -> Table:
        """Return the rows of `X`, or raise an error that names the column at fault."""
        matched = self._match(X)
        numbers, codes = [], []
        for column, cells in zip(self.columns, matched, strict=True):
            if column.kind == CATEGORY:
                codes.append(column.read_codes(cells))
            elif column.kind in (DATE, ZONED_DATE):
                seconds = column.read_measures(cells)
                numbers += [seconds, *_on_circle(seconds, YEAR), *_on_circle(seconds, DAY)]
                codes.append(np.nan_to_num(seconds // DAY % 7, nan=7))  # the day of the week
            elif column.kind not in (CONSTANT, IDENTIFIER):
                numbers.append(column.read_measures(cells))
        rows = len(matched[0].array)
        return Table(
            np.array(numbers, dtype=np.float64).reshape(len(numbers), rows).T,
            np.array(codes, dtype=np.int64).reshape(len(codes), rows).T,
        )

    def _match(self, X: Any) -> list[Cells]:
        """Return the columns of `X` in training order: by name if both tables have names."""
        cells, named = _split_into_columns(X)
        if named and self.named:
            if missing := [name for name in self.names if name not in cells]:
                raise ValueError(self._describe_missing(missing, cells))
            return [cells[name] for name in self.names]
        if len(cells) != len(self.columns):
            raise ValueError(
                f"X has {len(cells)} features, but {self.owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        if list(cells) != self.names:
            problem = "X does not have valid feature names, but {} was fitted with feature names"
            if named:
                problem = "X has feature names, but {} was fitted without feature names"
            warnings.warn(
                problem.format(self.owner) + ", so columns are matched by position.", stacklevel=2
            )
        return list(cells.values())

    def _describe_missing(self, missing: list[Hashable], present: Iterable[Hashable]) -> str:
        message = f"X lacks columns that {self.owner} was fitted on: {missing}."
        known = set(self.names)
        spare = {str(name).lower(): name for name in present if name not in known}
        if close := difflib.get_close_matches(str(missing[0]).lower(), spare, n=1):
            return f"{message} Is {spare[close[0]]!r} meant to be {missing[0]!r}?"
        if spare:
            return f"{message} Its other columns include {list(spare.values())[:5]}."
        return message


def _on_circle(seconds: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """Place times on a circle, so that December is next to January and 23:59 to 00:00."""
    angle = 2 * np.pi * (seconds % period) / period
    return np.sin(angle).round(9), np.cos(angle).round(9)


def _split_into_columns(X: Any) -> tuple[dict[Hashable, Cells], bool]:
    """Return the columns by name or else by position, and whether they have names."""
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame. Call its collect() method first.")
    if not nw.dependencies.is_into_dataframe(X):
        # NumPy would turn the numbers in a list of mixed rows into text.
        dtype = object if isinstance(X, list | tuple) else None
        array = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
        if np.ma.isMaskedArray(X):
            array = np.where(np.ma.getmaskarray(X), None, array)  # type: ignore[call-overload]
        return {i: Cells(i, column) for i, column in enumerate(array.T)}, False

    names = Counter(X.columns if nw.dependencies.is_pandas_dataframe(X) else ())
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"X has several columns of the same name: {repeated}.")
    frame = nw.from_native(X, eager_only=True)
    if 0 in frame.shape:
        raise ValueError(f"X needs at least one row and one column, but has shape {frame.shape}.")
    return {series.name: _cells_of(series) for series in frame.iter_columns()}, True


def _cells_of(series: nw.Series[Any]) -> Cells:
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(
            f"Column {series.name!r} has the nested type {dtype}. Spread it over several columns."
        )
    in_utc = isinstance(dtype, nw.Datetime) and dtype.time_zone is not None
    if in_utc:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    declared = dtype in (nw.Categorical, nw.Enum)
    # Arrow's to_numpy fills the gaps of a categorical column with one of its categories.
    array = np.fromiter(series.to_list(), dtype=object) if declared else series.to_numpy()
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {series.name!r} holds some.")
    return Cells(series.name, array, declared_categorical=declared, in_utc=in_utc)
