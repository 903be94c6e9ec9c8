"""From any library's table to its columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from ._table_cells import Cells


def columns_of(X: Any) -> tuple[dict[Hashable, Any], bool]:
    """Return the columns, for `cells_of`, by name or else by position, and whether by name."""
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1 and len(X):
        return {name: X[name] for name in X.dtype.names}, True
    frame = _frame_of(X)
    if frame is None:
        # NumPy would turn the numbers in a list of mixed rows into text.
        dtype = object if isinstance(X, list | tuple) else None
        array = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
        if np.ma.isMaskedArray(X):
            array = np.where(np.ma.getmaskarray(X), None, array)  # type: ignore[call-overload]
        return dict(enumerate(array.T)), False
    if 0 in frame.shape:
        raise ValueError(f"X needs at least one row and one column, but has shape {frame.shape}.")
    if frame is X and hasattr(X, "items"):  # pandas
        return dict(frame.items()), True
    return {series.name: series for series in frame.iter_columns()}, True


def _frame_of(X: Any) -> Any:
    """Return a DataFrame of pandas or polars as it is, any other in narwhals, and else None."""
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame. Call its collect() method first.")
    names = Counter(getattr(X, "column_names", getattr(X, "columns", ())))
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"X has several columns of the same name: {repeated}.")
    if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_polars_dataframe(X):
        return X
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(X, "__arrow_c_stream__") and (names or hasattr(X, "schema")):  # not a lone column
        return nw.from_arrow(X, backend="pyarrow")
    return None


def cells_of(name: Hashable, column: Any) -> Cells:
    """Convert a column. The usual dtypes bypass narwhals, which would double the time of a row."""
    if isinstance(column, np.ndarray):
        return Cells(name, column)
    dtype, module = column.dtype, type(column).__module__
    if module.startswith("pandas"):
        if isinstance(dtype, np.dtype) and dtype.kind != "c":
            return Cells(name, column.to_numpy())
        if dtype.type is str:
            return Cells(name, _texts_in(column.array))
        if dtype.name == "category" and dtype.categories.dtype.kind in "biufO":
            return Cells(name, _labels_in(column.array), declared_categorical=True)
    elif module.startswith("polars"):
        may_round = dtype.is_integer() and column.has_nulls()
        if not (may_round or dtype.is_nested() or getattr(dtype, "time_zone", None)):
            declared = type(dtype).__name__ in ("Categorical", "Enum")
            return Cells(name, column.to_numpy(), declared_categorical=declared)
    return _cells_of_series(name, nw.from_native(column, series_only=True))


def _texts_in(strings: Any) -> np.ndarray:
    if getattr(strings.dtype, "storage", None) != "pyarrow":
        return np.asarray(strings)
    if len(strings) < 1000:
        return np.fromiter(strings.__arrow_array__().to_pylist(), dtype=object)
    index, texts = strings.factorize(use_na_sentinel=False)  # so that equal cells share a string
    return np.asarray(texts)[index]


def _labels_in(categorical: Any) -> np.ndarray:
    """Fetch only the categories that occur: one row may come with 100,000 of them."""
    codes, categories = categorical.codes.tolist(), categorical.categories.array
    labels = {code: categories[code] for code in set(codes) if code >= 0}
    if categories.dtype.kind != "O":  # as Python's numbers
        labels = {code: np.asarray(label).item() for code, label in labels.items()}
    return np.fromiter(map(labels.get, codes), dtype=object)


def _cells_of_series(name: Hashable, column: nw.Series[Any]) -> Cells:
    dtype = column.dtype
    if dtype.is_nested():
        raise TypeError(
            f"Column {name!r} has the nested type {dtype}. Spread it over several columns."
        )
    if dtype in (nw.Categorical, nw.Enum):
        # Arrow's to_numpy fills the gaps of a categorical column with one of its categories.
        return Cells(name, np.fromiter(column.to_list(), dtype=object), declared_categorical=True)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        local, utc = (
            times.dt.replace_time_zone(None).to_numpy()
            for times in (column, column.dt.convert_time_zone("UTC"))
        )
        return Cells(name, utc, zone=dtype.time_zone, local_times=local)
    array = column.to_numpy()
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {name!r} holds some.")
    rounded = dtype.is_integer() and array.dtype.kind == "f" and np.any(np.abs(array) >= 2**53)
    return Cells(name, array, integers=column.to_list() if rounded else None)
