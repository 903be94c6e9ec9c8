"""Dates as people save them.

dateutil reads the days whose month is spelt out. It would also read 3.10 or 12-34 as a date and
swap day and month from one cell to the next, so the order of numbers is settled here, per column.
"""

from __future__ import annotations

import contextlib
import datetime as dt
import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

from dateutil import parser

from ._table_cells import DATE, FEW_VALUES, ZONED_DATE, Misfit
from ._table_times import CLOCK, DAY, HOUR, seconds_on

_EPOCH = dt.datetime(1970, 1, 1)

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d|$)|\d{8}T\d")
# As in the names of files, in logs and in photographs: 20220911_025233 or 2022:09:11 02:52:33.
_STAMP = re.compile(r"^((?:19|20)\d\d)[-:]?(\d\d)[-:]?(\d\d)[-_ ](\d\d)[-.:]?(\d\d)[-.:]?(\d\d)$")
_LOCAL_CLOCK = re.compile(r"(?<=\d{4})(,? \d\d?)[.:h](\d\d)( Uhr)?$")  # 2.52 or 2h52 after a year
_TIME_IN_DATE = re.compile(
    rf"""(,?\ (at\ |-\ )?|[T:]|^) {CLOCK}
        (\ ?(?P<zone>Z|[A-Z]{{3,4}}))?
        (\ ?(?P<hours>[+-]\d\d?):?(?P<minutes>\d\d)?)?
        (\ \(.+\) | \ [A-Z]{{3,4}} | [\ \[][A-Z]\w+/\w+\]?)?  # the zone by another name
        (?=$|,?\ )""",
    re.VERBOSE,
)
_ZONE_HOURS = dict(Z=0, UTC=0, GMT=0, WET=0, WEST=1, BST=1, CET=1, CEST=2, EET=2, EEST=3)
_ZONE_HOURS |= dict(EST=-5, EDT=-4, CST=-6, CDT=-5, MST=-7, MDT=-6, PST=-8, PDT=-7)

_THREE_NUMBERS = re.compile(r"(\d{1,2}|\d{4})([-/.]) ?(\d\d?)\2 ?(\d{1,2}|\d{4})\.?")
_MONTH_OF_YEAR = re.compile(r"(18|19|20)\d\d[-/]\d\d|\d\d?/(18|19|20)\d\d")
_SHORT_MONTH_OF_YEAR = re.compile(r"^([A-Za-z]{3})(?:-| ?')(?=\d\d$)")  # a spreadsheet's Sep-22
_PART_OF_YEAR = re.compile(r"(?P<year>\d{4})[ -]?(Q(?P<quarter>[1-4])|W(?P<week>[0-5]\d))")
_QUARTER_FIRST = re.compile(r"^(Q\d)[ /-](\d{4})$")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
_WITH_WORDS = re.compile(r"(?=.*[^\W\d]{3})(?=.*(\d{4}|\d\D+\d\d))[\w ,./'-]+")
_MONTH_IN_ANY_LANGUAGE = re.compile(
    r"[0-3]?\d\.?[ -](de )?(?P<month>[^\W\d]{3,})\.?[ -](de )?(19|20)\d\d\b.{0,12}"
)


class Moment(NamedTuple):
    """A date's cell. `day` is in seconds from 1970, or three numbers whose order is open."""

    day: float | tuple[int, int, int]
    time: float = 0.0
    offset: float | None = None  # from UTC
    order: str = ""  # of the three numbers, if the cell shows it
    like_a_version: bool = False  # as 1.2.10 is


@dataclass
class DateSpelling:
    """How a column writes its dates. A cell is read if all `orders` that fit it agree."""

    kind: str = DATE
    orders: tuple[str, ...] = ("dmy", "mdy")
    first_year: int = 1950  # of the hundred that two digits can mean

    other_scale = 1.0

    @property
    def expected(self) -> str:
        if self.kind == DATE:
            return "dates without a time zone. Pass such dates, or text like 2024-01-31"
        return "dates with a time zone. Pass such dates, or text like 2024-01-31T09:00+01:00"

    @staticmethod
    def parse(cell: float | str) -> Moment | None:
        if isinstance(cell, float):
            return None
        cell = _LOCAL_CLOCK.sub(r"\1:\2", _STAMP.sub(r"\1-\2-\3 \4:\5:\6", cell))
        if _ISO.match(cell):
            with contextlib.suppress(ValueError):
                moment = dt.datetime.fromisoformat(cell)
                offset = moment.utcoffset()
                local = (moment.replace(tzinfo=None) - _EPOCH).total_seconds()
                return Moment(local, offset=None if offset is None else offset.total_seconds())
        clock = _TIME_IN_DATE.search(cell)
        if clock is None:
            return _parse_day(cell)
        day = _parse_day((cell[: clock.start()] + cell[clock.end() :]).lstrip(", "))
        time = seconds_on(clock)
        if day is None or time is None or time > DAY:
            return None
        return Moment(day.day, time, _offset_of(clock), day.order)

    @classmethod
    def settle(cls, moments: list[Moment], counts: list[int], few: bool) -> DateSpelling | None:
        """Return the spelling of a training column, or None if it holds labels after all."""
        zoned = {moment.offset is not None for moment in moments}
        if len(zoned) > 1:
            raise Misfit("it mixes dates with and without a time zone")
        days = {(m.day, m.order) for m in moments if isinstance(m.day, tuple)}
        days_of_month = max(len({day[i] for day, _ in days}) for i in (0, 1))
        if days_of_month <= 12 and any(moment.like_a_version for moment in moments):
            return None
        orders = _settle_orders({day for day, order in days if not order})
        years = {day[(order or orders[0]).index("y")] for day, order in days}
        first_year = _settle_first_year(sorted(year for year in years if year < 100))
        return cls(ZONED_DATE if zoned.pop() else DATE, orders, first_year)

    def read(self, moment: Moment) -> tuple[float, float] | None:
        """Return the seconds from 1970 in UTC, and the offset of the local clock."""
        if (moment.offset is not None) != (self.kind == ZONED_DATE):
            return None
        day = moment.day
        if isinstance(day, tuple):
            orders = (moment.order,) if moment.order else self.orders
            readings = {_day_in(order, day, self.first_year) for order in orders} - {None}
            if len(readings) != 1:
                return None
            (day,) = readings  # type: ignore[assignment]
        offset = moment.offset or 0.0
        return day + moment.time - offset, offset  # type: ignore[operator]


def refuse_foreign_dates(texts: list[str]) -> None:
    """Dates whose month cannot be read must not be left out as labels that never repeat."""
    matches = [match for text in texts if (match := _MONTH_IN_ANY_LANGUAGE.fullmatch(text))]
    months = {match["month"] for match in matches}
    if len(matches) > max(FEW_VALUES, 0.9 * len(texts)) and 3 <= len(months) <= 12:
        example = next((text for text in texts if not DateSpelling.parse(text)), texts[0])
        raise Misfit(f"{example!r} looks like a date, but its month is not in English")


class _YearsAsWritten(parser.parserinfo):
    """dateutil would choose a century by today's date, so a model would change over the years."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if year >= 100 else 400 + year  # a leap year where 2000 + year is one


_PARSER = parser.parser(_YearsAsWritten())


@functools.lru_cache(maxsize=2**15)  # many rows share a day
def _parse_day(text: str) -> Moment | None:
    text = text.removesuffix("日").replace("年", "-").replace("月", "-")
    text = _SHORT_MONTH_OF_YEAR.sub(r"01-\1-", _WEEKDAY.sub("", text))
    if match := _PART_OF_YEAR.fullmatch(_QUARTER_FIRST.sub(r"\2\1", text)):
        return _start_of(match)
    if match := _THREE_NUMBERS.fullmatch(text):
        first, mark, second, third = match.groups()
        day = int(first), int(second), int(third)
        order = "ymd" if len(first) == 4 else ""
        if not order and len(third) == 1:
            return None
        if first.startswith("000") or third.startswith("000"):
            return None  # year 1 stands for "no date", and is not short for 2001
        possible = any(_day_in(o, day) is not None for o in ("dmy", "mdy", "ymd"))
        return (
            Moment(day, order=order, like_a_version=mark != "/" and len(text) < 8)
            if possible
            else None
        )
    if not (_MONTH_OF_YEAR.fullmatch(text) or _WITH_WORDS.fullmatch(text)):
        return None
    try:
        # What the text lacks comes from the default, so two defaults show whether it has a month.
        one, other = (
            _PARSER.parse(text, dt.datetime(year, year, 1), ignoretz=True) for year in (1, 3)
        )
    except (ValueError, OverflowError):
        return None
    if one != other:
        return None
    year = one.year - 400 if 400 <= one.year < 500 else one.year
    return Moment((year, one.month, one.day), one.hour * HOUR, order="ymd")


def _start_of(part: re.Match[str]) -> Moment | None:
    year = int(part["year"])
    if part["quarter"]:
        return Moment((year, 3 * int(part["quarter"]) - 2, 1), order="ymd")
    try:
        monday = dt.date.fromisocalendar(year, int(part["week"]), 1)
    except ValueError:
        return None
    return Moment((monday.year, monday.month, monday.day), order="ymd")


@functools.lru_cache(maxsize=2**15)
def _day_in(order: str, numbers: tuple[int, int, int], first_year: int = 1950) -> float | None:
    year, month, day = (numbers[order.index(part)] for part in "ymd")
    if year < 100:
        year = first_year + (year - first_year) % 100
    try:
        return (dt.datetime(year, month, day) - _EPOCH).total_seconds()
    except ValueError:
        return None


def _settle_orders(days: set[tuple[int, int, int]]) -> tuple[str, ...]:
    """Return the orders of day, month and year that fit all of a column's days."""
    orders = [o for o in ("dmy", "mdy", "ymd") if all(_day_in(o, day) is not None for day in days)]
    if not orders:
        raise Misfit("its dates do not all have day and month in the same order")
    if "ymd" in orders and len(orders) > 1:
        # 22-09-11: the year comes last, unless the last number varies as days do.
        firsts, lasts = {day[0] for day in days}, {day[2] for day in days}
        if len(lasts) <= 2 * len(firsts):
            orders.remove("ymd")
        elif max(lasts) >= 28:
            orders = ["ymd"]
    for day in sorted(days):
        if len({_day_in(order, day) for order in orders}) > 1:
            example = "{:02}/{:02}/{:02}".format(*day)
            raise Misfit(f"day and month cannot be told apart in its dates, such as {example}")
    return tuple(orders)


def _settle_first_year(years: list[int]) -> int:
    """Turn the century in the widest gap between two-digit years, so that 49 is next to 50."""
    if not years:
        return DateSpelling.first_year
    following = [*years[1:], years[0] + 100]
    gap, last = max((after - year, year) for year, after in zip(years, following, strict=True))
    return (2000 if last < 50 else 1900) + last + gap // 2 - 99


def _offset_of(clock: re.Match[str]) -> float | None:
    if hours := clock["hours"]:
        size = abs(int(hours)) * HOUR + int(clock["minutes"] or 0) * 60
        return -size if hours[0] == "-" else size
    return _ZONE_HOURS[clock["zone"]] * HOUR if clock["zone"] in _ZONE_HOURS else None
