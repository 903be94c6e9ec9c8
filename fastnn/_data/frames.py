"""DataFrames, whose columns are matched by name to those that a model was trained on."""

from __future__ import annotations

import sys
from typing import Any

import narwhals.stable.v2 as nw

Names = tuple[str, ...]


def columns_of(name: str, frame: Any) -> tuple[Names, list[Any]]:
    """The columns' names, and the columns in their own library's type."""
    if nw.dependencies.is_pandas_like_dataframe(frame):  # narwhals refuses repeated names
        return tuple(map(str, frame.columns)), [column for _, column in frame.items()]
    table = nw.from_native(frame, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect or compute it first")
    if not isinstance(table, nw.DataFrame):
        table = nw.from_arrow(frame, backend="pyarrow")
    return tuple(table.columns), [column.to_native() for column in table.iter_columns()]


def positions_of(wanted: Names | None, names: Names, name: str) -> list[int] | None:
    """Where the `wanted` columns are among `names`; None if they are to be taken as they come."""
    if wanted is None or wanted == names or len(wanted) == len(names) == 1:
        return None
    by_position = f"To match the columns by position, pass {name}.to_numpy()"
    if _are_numbers(wanted) or _are_numbers(names):
        if set(wanted) != set(names):
            return None
        raise ValueError(
            f"{name} has the numbered columns that the model was trained on, but in another "
            f"order. Put them in the order of training, which begins {list(wanted[:5])}. "
            + by_position
        )
    where = {label: position for position, label in enumerate(names)}
    if missing := [label for label in wanted if label not in where]:
        raise ValueError(
            f"{name} lacks columns that the model was trained on: {missing[:5]}. {by_position}"
        )
    if len(where) < len(names) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{name} or the training data has columns of one name. {by_position}")
    return [where[label] for label in wanted]


def _are_numbers(names: Names) -> bool:
    """As pandas and polars label the columns of an array."""
    return {label.removeprefix("column_") for label in names} == set(map(str, range(len(names))))


def as_table(data: Any) -> Any:
    """An Arrow `RecordBatch` as a `Table`, since scikit-learn overlooks its names."""
    arrow = sys.modules.get("pyarrow")
    is_batch = arrow is not None and isinstance(data, arrow.RecordBatch)
    return arrow.table(data) if arrow and is_batch else data


def names_of(data: Any) -> Names | None:
    """None for anything but a table."""
    return columns_of("the table", data)[0] if hasattr(type(data), "columns") else None


def in_order(name: str, data: Any, wanted: Names | None) -> Any:
    """The `wanted` columns of a table. Without names on both sides, position decides."""
    data = as_table(data)
    names = None if wanted is None else names_of(data)
    positions = None if names is None else positions_of(wanted, names, name)
    return data if positions is None else nw.from_native(data)[:, positions].to_native()
