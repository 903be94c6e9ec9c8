"""One column of a user's table, and how its cells become numbers.

A column's kind and spelling are settled once, on the rows given to `fit`. Later tables are read as
that kind whatever their dtype, each cell by itself, and a cell that cannot be read is an error.
"""

from __future__ import annotations

import zlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._table_calendar import LocalClock, calendar_of
from ._table_cells import DURATION, TIME_OF_DAY, Cells, Misfit, content_of, in_seconds
from ._table_dates import DateSpelling
from ._table_numbers import NumberSpelling
from ._table_times import TimeSpelling

Features = tuple[list[np.ndarray], list[np.ndarray]]  # numbers and category codes
Spelling = NumberSpelling | DateSpelling | TimeSpelling

LONGEST_MEASURE = 400  # characters; longer text is not parsed


@dataclass
class Column:
    """A column that the networks never see, and the base of those that they do."""

    name: Hashable
    kind: str

    def read(self, cells: Cells) -> Features:
        return [], []


@dataclass
class OtherScale:
    """Where a column's plain numbers would lie if they were meant otherwise: 0.12 for 12%."""

    factor: float
    low: float
    high: float
    share: float  # of the training rows that lie there all the same

    @classmethod
    def of(cls, measures: np.ndarray, factor: float) -> OtherScale | None:
        sizes = _sizes(measures)
        if factor == 1 or not len(sizes):
            return None
        low, high = sizes.min() * factor / 2, sizes.max() * factor * 2
        return cls(
            factor, float(low), float(high), float(np.mean((low <= sizes) & (sizes <= high)))
        )

    def explains(self, measures: np.ndarray) -> bool:
        sizes = np.unique(_sizes(measures))
        inside = (self.low <= sizes) & (sizes <= self.high)
        return bool(len(sizes) and inside.mean() > 0.9 and self.share ** inside.sum() < 1e-6)


@dataclass
class MeasureColumn(Column):
    """A column of numbers, durations or clock times. The last two are in seconds."""

    spelling: Spelling
    strays: set[int] = field(default_factory=set)  # fingerprints of cells such as "refused"
    takes_any_stray: bool = False
    other_scale: OtherScale | None = None
    wording: tuple[str, str] = ("", "")  # before and after each number, as in "R 1.50"

    def read(self, cells: Cells) -> Features:
        typed = cells.kind == self.kind or (cells.kind, self.kind) == (DURATION, TIME_OF_DAY)
        measures = cells.measures if typed else self._read_one_by_one(cells, np.nan)
        if self.other_scale and self._is_plain(cells) and self.other_scale.explains(measures):
            raise ValueError(
                f"Column {self.name!r} seems to be on another scale than in training, where it "
                f"was text. Spell it as it was then, or multiply it by "
                f"{1 / self.other_scale.factor:g}."
            )
        return [measures], []

    def _is_plain(self, cells: Cells) -> bool:
        """Tell whether the cells have lost the spelling that shows their scale."""
        if cells.kind:
            return True
        values, _ = cells.distinct()
        parsed = (parse(self.spelling, content_of(value, self.wording)) for value in values)
        return all(self.spelling.is_plain(cell) for cell in parsed if cell)  # type: ignore[union-attr]

    def _read_one_by_one(self, cells: Cells, gap: Any) -> np.ndarray:
        values, index = cells.distinct()
        readings = []
        for i, value in enumerate(values):
            content = content_of(value, self.wording)
            try:
                parsed = parse(self.spelling, content)
                reading = None if parsed is None else self.spelling.read(parsed)
                if reading is None and not self._is_gap(content, parsed):
                    raise Misfit(f"in training it held {self.spelling.expected}")
            except Misfit as misfit:
                row = np.argmax(index == i)
                message = f"Column {self.name!r} has {value!r} in row {row}, but {misfit}."
                raise ValueError(message) from None
            readings.append(gap if reading is None else reading)
        return np.array(readings)[index]

    def _is_gap(self, content: float | str | None, parsed: Any) -> bool:
        if not isinstance(content, str):
            return content is None
        return fingerprint(content) in self.strays or (self.takes_any_stray and parsed is None)


@dataclass
class DateColumn(MeasureColumn):
    """A column of dates, which have a `clock` if they have a time zone."""

    clock: LocalClock | None = None

    def read(self, cells: Cells) -> Features:
        seconds, offsets = self.instants(cells)
        if self.clock and self.clock.home is None and cells.zone == "UTC":
            raise ValueError(
                f"Column {self.name!r} is in UTC, but in training it had the local times of "
                "several places. Pass it as text in which each row keeps its offset from UTC."
            )
        local = self.clock.local(seconds, offsets) if self.clock else seconds
        numbers, weekdays = calendar_of(seconds, local)
        return numbers, [weekdays]

    def instants(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Return the seconds from 1970, and how far each row's clock was ahead of UTC."""
        if cells.kind != self.kind:
            seconds, offsets = self._read_one_by_one(cells, (np.nan, np.nan)).T
            return seconds, offsets
        seconds = cells.measures
        local = seconds if cells.local_times is None else in_seconds(cells.local_times)
        return seconds, np.round(local - seconds)


def column_of(name: Hashable, spelling: Spelling) -> MeasureColumn:
    kind = DateColumn if isinstance(spelling, DateSpelling) else MeasureColumn
    return kind(name, spelling.kind, spelling)


def parse(spelling: Spelling | type[Spelling], content: float | str | None) -> Any:
    """Return what a cell says before its column's spelling is applied, or None."""
    if content is None or (isinstance(content, str) and len(content) > LONGEST_MEASURE):
        return None
    return spelling.parse(content)


def fingerprint(text: str) -> int:
    """Return enough to know a stray cell again, and too little to recover what somebody typed."""
    return zlib.crc32(text.casefold().encode(errors="replace")) % 2**20


def _sizes(measures: np.ndarray) -> np.ndarray:
    return np.abs(measures[np.isfinite(measures) & (measures != 0)])
