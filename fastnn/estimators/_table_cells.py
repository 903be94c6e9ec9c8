"""The cells of a column, freed from the library and the dtype that they came in."""

from __future__ import annotations

import datetime as dt
import math
import numbers
import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np

NUMBER, DURATION, TIME_OF_DAY = "number", "duration", "clock time"
DATE, ZONED_DATE = "date", "zoned date"
CATEGORY, GAP = "category", "gap"

# pandas and polars disagree on which of these are gaps in a file; here they all are.
_GAP_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"})
_GAP_SIGNS = frozenset({"-", "--", "."})  # among categories these may mean something
_BOOLEANS = {"true": 1.0, "false": 0.0}
_PLAIN_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)")
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_EPOCH = dt.datetime(1970, 1, 1)


class Cells:
    """A column as a NumPy array.

    Where the dtype tells what the column holds, `kind` says so and `measures` has its floats.
    For text and objects `kind` is None, and the distinct values are read one by one.
    """

    def __init__(
        self,
        name: Hashable,
        array: np.ndarray,
        *,
        declared_categorical: bool = False,
        in_utc: bool = False,
    ) -> None:
        self.name = name
        self.array = array
        self.declared_categorical = declared_categorical
        self.kind = {"M": ZONED_DATE if in_utc else DATE, "m": DURATION}.get(array.dtype.kind)
        if array.dtype.kind in "biuf":
            self.kind = NUMBER

    @property
    def measures(self) -> np.ndarray:
        if self.kind == NUMBER:
            return self.array.astype(np.float64)
        microseconds = self.array.astype(f"{self.array.dtype.kind}8[us]")
        return np.where(np.isnat(microseconds), np.nan, microseconds.astype(np.int64) / 1e6)

    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """Return the distinct values, and for each row the position of its value among them."""
        array = self.array
        if array.dtype.kind in "Mm":  # nanoseconds would come out as bare integers
            array = array.astype(f"{array.dtype.kind}8[us]")
        # No NaN equals another, so each would count as a value of its own.
        cells = [None if isinstance(v, float) and math.isnan(v) else v for v in array.tolist()]
        positions: dict[Any, int] = {}
        try:
            index = [positions.setdefault(value, len(positions)) for value in cells]
        except TypeError as error:
            raise TypeError(
                f"Column {self.name!r} cannot be read ({error}): each argument must be a string, "
                "a number, a boolean or a date. Spread nested values over several columns."
            ) from None
        values = list(positions)
        if self.kind == ZONED_DATE:
            values = [value and value.replace(tzinfo=dt.UTC) for value in values]
        return values, np.array(index)


def label_of(value: Any) -> str:
    """Return a cell as the name of a category, "" for a gap. 7, 7.0 and " 7" are the same."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    # What looks the same is the same: any kind of space, and either way to store an accent.
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    # None, NaN, NaT and pandas.NA all print as gap words.
    return "" if text.lower() in _GAP_WORDS else text


def loosely(label: str) -> str | tuple[str, float]:
    """Return what is left of a label when its spelling is ignored: "Red" is "RED", "07" is 7."""
    kind, amount = measure(label)
    exact = kind not in (CATEGORY, GAP) and abs(amount) < 2**53
    return (kind, amount) if exact else label.casefold()


def measure(value: Any) -> tuple[str, float]:
    """Return a cell's kind, and its amount where it has one."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    label = label_of(value)
    if not label or label in _GAP_SIGNS:
        return GAP, math.nan
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, int):
        return NUMBER, float(value)  # an int could overflow here, so it is read from its label
    if isinstance(value, dt.timedelta):
        return DURATION, value.total_seconds()
    if isinstance(value, dt.time):
        return TIME_OF_DAY, 3600.0 * value.hour + 60 * value.minute + value.second
    if hasattr(value, "start_time"):  # a pandas period
        label = str(value.start_time)
    return _measure_text(label)


def _measure_text(text: str) -> tuple[str, float]:
    """Read only what has one meaning: not 1,234 and not 01/02/2024."""
    lower = text.lower().replace("\N{MINUS SIGN}", "-")
    if lower in _BOOLEANS:
        return NUMBER, _BOOLEANS[lower]
    if _PLAIN_NUMBER.fullmatch(lower):
        return NUMBER, float(lower)
    if not _YEAR_FIRST.match(text):
        return CATEGORY, math.nan
    try:
        moment = dt.datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return CATEGORY, math.nan
    if moment.tzinfo is None:
        return DATE, (moment - _EPOCH).total_seconds()
    return ZONED_DATE, moment.timestamp()
