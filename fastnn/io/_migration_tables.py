"""How an estimator that fastnn 0.1 pickled reads its tables.

Its networks were trained on these readings, so they must never change. Nothing else uses them.
"""

from __future__ import annotations

import dataclasses
import datetime as dt
import math
import numbers
import re
import unicodedata
import warnings
from collections.abc import Hashable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ..estimators._table_cells import Cells
    from ..estimators._table_column import Features

_GAP_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"})
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)")
_DAY = 86_400.0


class StoredColumn:
    """That release had one class for columns of every kind. Only unpickling makes one."""

    name: Hashable
    kind: str
    codes: dict[str, int]
    gap_words: list[str]
    expects_new_labels: bool

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, gap_words=sorted(state["gap_words"]))

    def read(self, cells: Cells) -> Features:
        if self.kind in ("constant", "identifier"):
            return [], []
        cells = dataclasses.replace(cells, integers=None)
        if self.kind == "category":
            return [], [self._codes(cells)]
        x = self._measures(cells)
        if self.kind not in ("date", "zoned date"):
            return [x], []
        angles = [2 * np.pi * (x % period) / period for period in (365.2425 * _DAY, _DAY)]
        circles = [wave(angle).round(9) for angle in angles for wave in (np.sin, np.cos)]
        return [x, *circles], [np.nan_to_num(x // _DAY % 7, nan=7)]

    def _measures(self, cells: Cells) -> np.ndarray:
        if cells.kind == self.kind:
            return cells.measures
        values, index = cells.distinct()
        measures = np.full(len(values), np.nan)
        for i, value in enumerate(values):
            kind, amount = _measure(value)
            if kind == self.kind:
                measures[i] = amount
            elif kind != "gap" and _label(value) not in self.gap_words:
                raise ValueError(
                    f"Column {self.name!r} has {value!r} in row {np.argmax(index == i)}, but in "
                    f"training it held {self.kind}s. Write numbers like 1234.5 and dates like "
                    "2024-01-31, or fit the model again."
                )
        return measures[index]

    def _codes(self, cells: Cells) -> np.ndarray:
        values, index = cells.distinct()
        labels = [_label(value) for value in values]
        known = all(label in self.codes for label in labels)
        loose = {} if known else {_loosely(label): code for label, code in self.codes.items()}
        codes = np.array([self.codes.get(s, loose.get(_loosely(s), -1)) for s in labels])[index]
        unseen = np.sum(codes == -1)
        if unseen > max(20, len(codes) / 2) and not self.expects_new_labels:
            warnings.warn(
                f"{unseen} of {len(codes)} values in column {self.name!r} were not seen in "
                "training. Is the column coded another way?",
                stacklevel=2,
            )
        return codes


def _label(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    return "" if text.lower() in _GAP_WORDS else text


def _loosely(label: str) -> str | tuple[str, float]:
    kind, amount = _measure(label)
    return (kind, amount) if abs(amount) < 2**53 else label.casefold()


def _measure(value: Any) -> tuple[str, float]:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    text = _label(value)
    if text in ("", "-", "--", "."):
        return "gap", math.nan
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, int):
        return "number", float(value)
    if isinstance(value, dt.timedelta):
        return "duration", value.total_seconds()
    if isinstance(value, dt.time):
        return "clock time", 3600.0 * value.hour + 60 * value.minute + value.second
    text = str(getattr(value, "start_time", text))
    lower = text.lower().replace("\N{MINUS SIGN}", "-")
    if lower in ("true", "false"):
        return "number", float(lower == "true")
    if _NUMBER.fullmatch(lower):
        return "number", float(lower)
    if not re.match(r"\d{4}[-/]\d\d[-/]\d\d", text):
        return "category", math.nan
    try:
        moment = dt.datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return "category", math.nan
    if moment.tzinfo is None:
        return "date", (moment - dt.datetime(1970, 1, 1)).total_seconds()
    return "zoned date", moment.timestamp()
