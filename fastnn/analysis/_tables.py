"""Columns of results, as text or as a DataFrame."""

from __future__ import annotations

from typing import Any

from .._printing import printable

Columns = dict[str, Any]


def as_frame(columns: Columns) -> Any:
    import pandas as pd

    return pd.DataFrame(columns)


def cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def as_text(title: str, columns: Columns) -> str:
    cells = [[printable(cell(x)) for x in (name, *values)] for name, values in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    lines = ("  ".join(map(str.rjust, row, widths)) for row in zip(*cells, strict=True))
    return "\n  ".join([title, *lines])
