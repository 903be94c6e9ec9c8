"""Clock times and durations as people save them: 2:30 PM or 26:10:00 or 1h 30m."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from ._table_cells import DURATION, TIME_OF_DAY

HOUR, DAY = 3_600.0, 86_400.0  # seconds

CLOCK = r"""(?P<h>\d{1,4}):(?P<m>[0-5]\d)(:(?P<s>[0-5]\d))?(?P<fraction>[.,]\d+)?
    (\ ?(?P<half>[AaPp])\.?[Mm]\b\.?)?"""
_TIME = re.compile(rf"((?P<days>-?\d+)\ days?,?\ \+?|(?P<minus>-))? {CLOCK}", re.VERBOSE)
_WHOLE_HOUR = re.compile(r"^(\d\d?)(?= ?[AP]\.?M\.?$)", re.IGNORECASE)
_PARTS = re.compile(
    r"(-?)(?:{0}(?:d|days?),? ?)?(?:{0}(?:h|hrs?|hours?),? ?)?"
    r"(?:{0}(?:m|mins?|minutes?),? ?)?(?:{0}(?:s|secs?|seconds?))?".format(r"(\d+(?:\.\d+)?) ?")
)
_ISO_PARTS = re.compile(r"(-?)P(?:{0}D)?(?:T(?:{0}H)?(?:{0}M)?(?:{0}S)?)?".format(r"(\d+\.?\d*)"))


class Span(NamedTuple):
    """A time's cell."""

    seconds: float
    short: bool = False  # like 3:45, read as hours and minutes though it may be 60 times less
    on_clock: bool = False


@dataclass
class TimeSpelling:
    """How a column writes clock times or durations."""

    kind: str = DURATION
    short_in_minutes: bool = False
    other_scale: float = 1.0

    @property
    def expected(self) -> str:
        return f"{self.kind}s. Pass those, or text like 09:30:00"

    @staticmethod
    def parse(cell: float | str) -> Span | None:
        if isinstance(cell, float):
            return None
        if clock := _TIME.fullmatch(_WHOLE_HOUR.sub(r"\1:00", cell)):
            if (seconds := seconds_on(clock)) is None:
                return None
            short = not (clock["s"] or clock["half"] or clock["days"])
            if short and clock["fraction"]:  # 1:23.4 is minutes and seconds
                seconds, short = seconds // 60 + seconds % 60, False
            on_clock = seconds < DAY and not (clock["days"] or clock["minus"])
            seconds += int(clock["days"] or 0) * DAY
            return Span(-seconds if clock["minus"] else seconds, short, on_clock)
        parts = _PARTS.fullmatch(cell) or _ISO_PARTS.fullmatch(cell)
        if parts is None or not any(parts.groups()[1:]):
            return None
        minus, *amounts = parts.groups("0")
        seconds = sum(float(n) * size for n, size in zip(amounts, (DAY, HOUR, 60, 1), strict=True))
        return Span(-seconds if minus else seconds)

    @classmethod
    def settle(cls, spans: list[Span], counts: list[int], few: bool) -> TimeSpelling:
        kind = TIME_OF_DAY if all(span.on_clock for span in spans) else DURATION
        short = [span.seconds for span in spans if span.short]
        full = [span.seconds for span in spans if not span.short]
        if short and full and max(short) > max(DAY, max(full)):  # 59:30 beside 1:02:10
            return cls(DURATION, short_in_minutes=True)
        return cls(kind, other_scale=1.0 if full else 1 / 60)

    @staticmethod
    def is_plain(span: Span) -> bool:
        return not span.short

    def read(self, span: Span) -> float:
        return span.seconds / 60 if span.short and self.short_in_minutes else span.seconds


def seconds_on(clock: re.Match[str]) -> float | None:
    hours = int(clock["h"])
    if half := clock["half"]:
        if hours > 12:
            return None
        hours = hours % 12 + 12 * (half in "Pp")
    fraction = float("0." + clock["fraction"][1:]) if clock["fraction"] else 0.0
    return hours * HOUR + int(clock["m"]) * 60 + int(clock["s"] or 0) + fraction
