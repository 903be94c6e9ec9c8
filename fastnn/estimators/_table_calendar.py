"""What the networks see of a date: the time elapsed, and its place on the local calendar."""

from __future__ import annotations

import datetime as dt
import zoneinfo
from dataclasses import dataclass, field

import numpy as np

from ._table_times import DAY, HOUR

YEAR = 365.2425 * DAY
QUARTER_HOUR = HOUR / 4  # clocks change at multiples of this


def calendar_of(seconds: np.ndarray, local: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return a date's numbers, and the day of the week as a code, which is 7 for a gap."""
    gaps = np.isnan(local)
    elapsed = np.where(gaps, 0, local // DAY).astype(np.int64)
    days = elapsed.astype("M8[D]")
    months = days.astype("M8[M]")
    in_month = [days - months, months + np.timedelta64(1, "M") - days]  # from each of its ends
    numbers = [seconds, *_on_circle(local, YEAR), *_on_circle(local, DAY)]
    numbers += [np.where(gaps, np.nan, count.astype(np.int64)) for count in in_month]
    return numbers, np.where(gaps, 7, elapsed % 7)


def _on_circle(seconds: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """Place times on a circle, so that December is next to January and 23:59 to 00:00."""
    angle = 2 * np.pi * (seconds % period) / period
    return np.sin(angle).round(9), np.cos(angle).round(9)


@dataclass
class LocalClock:
    """The clock that a column's people live by, whatever zone a later table is given in."""

    home: str | float | None  # a zone or an offset from UTC; None if the rows are from all over
    also_local: list[float] = field(default_factory=list)  # offsets that are taken at their word

    @classmethod
    def settle(cls, zone: str | None, seconds: np.ndarray, offsets: np.ndarray) -> LocalClock:
        zones = zoneinfo.available_timezones()
        if zone in zones:
            return cls(zone)
        known = np.flatnonzero(~np.isnan(seconds))
        known = known[np.argsort(seconds[known])]
        seconds, offsets = seconds[known], offsets[known]
        seen = np.unique(offsets).tolist()
        if len(seen) == 1:
            # Rows from one season cannot show that the clocks will change.
            one_season = np.ptp(seconds) < 0.7 * YEAR
            return cls(seen[0], [seen[0] - HOUR, seen[0] + HOUR] if one_season else [])
        if len(seen) == 2:
            # A zone that agrees on both sides of every change has the same summer time.
            changes = np.flatnonzero(np.diff(offsets))[:100]
            rows = np.concatenate([changes, changes + 1])
            for name in sorted(zones):
                if all(_offset_in(name, seconds[row]) == offsets[row] for row in rows):
                    return cls(name, seen)
        return cls(None)

    def local(self, seconds: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return the local times. A time in UTC has been converted, so it is never taken as one."""
        if self.home is None:
            return seconds + offsets
        abroad = ~np.isnan(seconds) & ((offsets == 0) | ~np.isin(offsets, self.also_local))
        offsets = offsets.copy()
        if isinstance(self.home, str):
            quarters, index = np.unique(seconds[abroad] // QUARTER_HOUR, return_inverse=True)
            at_home = [_offset_in(self.home, quarter * QUARTER_HOUR) for quarter in quarters]
            offsets[abroad] = np.array(at_home)[index]
        else:
            offsets[abroad] = self.home
        return seconds + offsets


def _offset_in(zone: str, seconds: float) -> float:
    # Dates such as 9999-12-31 stand for "never", and would overflow.
    since_1970 = dt.timedelta(seconds=min(max(seconds, -1900 * YEAR), 8000 * YEAR))
    moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + since_1970
    return (
        moment.astimezone(zoneinfo.ZoneInfo(zone)).utcoffset() or dt.timedelta()
    ).total_seconds()
