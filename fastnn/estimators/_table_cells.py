"""The cells of a column, freed from the library and the dtype that they came in."""

from __future__ import annotations

import datetime as dt
import math
import numbers
import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np

NUMBER, DURATION, TIME_OF_DAY = "number", "duration", "clock time"
DATE, ZONED_DATE = "date", "zoned date"
CATEGORY, CONSTANT, IDENTIFIER = "category", "constant", "identifier"

FEW_VALUES = 20  # up to here, taking numbers for categories does little harm

# pandas and polars disagree on which of these are gaps in a file.
_GAP_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"})
_GAP_SIGNS = frozenset({"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "\\N"})
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\u2019\N{FULLWIDTH FULL STOP}", "--'.")


class Misfit(ValueError):
    """A number or a date that is not spelt as its column is. The column adds its name."""


@dataclass
class Cells:
    """A column as a NumPy array.

    Where the dtype tells what the column holds, `kind` says so and `measures` has its floats.
    For text and objects `kind` is None, and the distinct values are read one by one.
    """

    name: Hashable
    array: np.ndarray
    declared_categorical: bool = False
    integers: list[int | None] | None = None  # beside a null, `array` rounds them to floats
    zone: str | None = None  # of dates that `array` has in UTC
    local_times: np.ndarray | None = None  # what the clocks showed in that zone
    _distinct: tuple[list[Any], np.ndarray] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.array)

    @property
    def kind(self) -> str | None:
        if self.array.dtype.kind in "biuf":
            return NUMBER
        return {"M": ZONED_DATE if self.zone else DATE, "m": DURATION}.get(self.array.dtype.kind)

    @property
    def measures(self) -> np.ndarray:
        return self.array.astype(np.float64) if self.kind == NUMBER else in_seconds(self.array)

    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """Return the distinct values, and for each row the position of its value among them."""
        self._distinct = self._distinct or self._find_distinct()
        return self._distinct

    def _find_distinct(self) -> tuple[list[Any], np.ndarray]:
        array = self.array
        if array.dtype.kind in "Mm":  # nanoseconds would come out as bare integers
            array = array.astype(f"{array.dtype.kind}8[us]")
        cells = self.integers or array.tolist()
        try:
            position_of = dict.fromkeys(cells, 0)
        except TypeError as error:
            raise TypeError(
                f"Column {self.name!r} cannot be read ({error}): each argument must be a string, "
                "a number, a boolean or a date. Spread nested values over several columns."
            ) from None
        positions: dict[Any, int] = {}
        for cell in position_of:
            # No NaN equals another, so each would count as a value of its own.
            value = None if isinstance(cell, float) and math.isnan(cell) else cell
            position_of[cell] = positions.setdefault(value, len(positions))
        values = list(positions)
        if self.zone:
            values = [value and value.replace(tzinfo=dt.UTC) for value in values]
        return values, np.fromiter(map(position_of.get, cells), np.intp, len(cells))


def in_seconds(times: np.ndarray) -> np.ndarray:
    microseconds = times.astype(f"{times.dtype.kind}8[us]")
    return np.where(np.isnat(microseconds), np.nan, microseconds.astype(np.int64) / 1e6)


def text_of(value: Any) -> str:
    """Return a cell as text. 7 and 7.0 are the same."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return str(value)


def tidy(text: str) -> str:
    """Make the same what looks the same: any kind of space, and either way to store an accent."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def label_of(value: Any) -> str:
    """Return a cell as tidy text, or "" for a null and for a word that may stand for one."""
    text = tidy(text_of(value))
    # None, NaN, NaT and pandas.NA all print as gap words.
    return "" if text.lower() in _GAP_WORDS else text


def content_of(value: Any, wording: tuple[str, str] = ("", "")) -> float | str | None:
    """Return a cell of numbers, dates or times as a float, as text to parse, or None for a gap.

    `wording` is what the column writes before and after each number. It is taken off.
    """
    if not isinstance(value, str):
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        # An int could overflow here, so it is read from its text.
        if isinstance(value, numbers.Real | Decimal) and not isinstance(value, int):
            return None if math.isnan(value) else float(value)
        if isinstance(value, dt.timedelta):
            seconds = value.total_seconds()
            return f"{'-' * (seconds < 0)}PT{abs(seconds):f}S"
        if isinstance(value, dt.time):
            value = value.replace(tzinfo=None)
        value = getattr(value, "start_time", value)  # a pandas period
    text = label_of(value)
    if not text or text in _GAP_SIGNS or _is_spreadsheet_error(text):
        return None
    text = text if text.isascii() else text.translate(_TYPOGRAPHY)
    before, after = wording
    if before and text.lstrip("(+-").startswith(before):
        text = text.replace(before, "", 1)
    return text.removesuffix(after)


def _is_spreadsheet_error(text: str) -> bool:
    """Such as #DIV/0!, #NAME? or #WERT!, and the #### of a column that is too narrow."""
    return text[0] == "#" and text[-1] in "!?#"
