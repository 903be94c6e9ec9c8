"""Puts a table's columns in the order of an earlier table's, and keeps its type."""

from __future__ import annotations

import sys
from typing import Any

import narwhals.stable.v2 as nw

from ._frames import Names, columns_of, positions_of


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
