"""Reports that show as text in a terminal and as a table in a notebook."""

from __future__ import annotations

from html import escape
from typing import Any, ClassVar


class Report:
    """A subclass names its columns, and gives its rows and the line that goes under them."""

    _columns: ClassVar[tuple[str, ...]]
    _numeric: ClassVar[tuple[str, ...]]
    _float_format: ClassVar[str] = ".4g"

    def _rows(self) -> list[tuple]:
        raise NotImplementedError

    def _footer(self) -> str:
        raise NotImplementedError

    def to_frame(self) -> Any:
        """The table as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self._rows(), columns=list(self._columns))

    def _cell(self, value: Any) -> str:
        if isinstance(value, float):
            return format(value, self._float_format)
        if isinstance(value, int):
            return f"{value:,}"
        return "" if value is None else str(value)

    def _cells(self) -> list[list[str]]:
        """Rows start with a position and a layer, which are shown once for a run of rows."""
        cells, previous = [], None
        for row in self._rows():
            shown = (None, None, *row[2:]) if row[:2] == previous else row
            cells.append([self._cell(value) for value in shown])
            previous = row[:2]
        return cells

    def __repr__(self) -> str:
        rows = [list(self._columns), *self._cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(
                cell.rjust(width) if column in self._numeric else cell.ljust(width)
                for cell, width, column in zip(row, widths, self._columns, strict=True)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([*lines, self._footer()])

    def _repr_html_(self) -> str:
        sides = ["right" if column in self._numeric else "left" for column in self._columns]

        def row(tag: str, cells: Any) -> str:
            parts = (
                f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        head, body = row("th", self._columns), "\n".join(row("td", r) for r in self._cells())
        return (
            f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>\n</table>\n"
            f"<p>{escape(self._footer())}</p>"
        )
