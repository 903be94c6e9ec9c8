"""What the networks see of a date: the time elapsed, and its place on the local calendar."""

from __future__ import annotations

import datetime as dt
import zoneinfo
from dataclasses import dataclass

import numpy as np

from ._table_cells import Misfit
from ._table_dates import DAY, HOUR

YEAR = 365.2425 * DAY
QUARTER_HOUR = HOUR / 4  # clocks change at multiples of this


def calendar_of(seconds: np.ndarray, local: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return a date's numbers, and the day of the week as a code, which is 7 for a gap."""
    days = np.nan_to_num(local // DAY).astype(np.int64).astype("M8[D]")
    months = days.astype("M8[M]")
    in_month = [days - months, months + np.timedelta64(1, "M") - days]  # from each of its ends
    numbers = [seconds, *_on_circle(local, YEAR), *_on_circle(local, DAY)]
    numbers += [np.where(np.isnan(local), np.nan, count.astype(np.int64)) for count in in_month]
    return numbers, np.nan_to_num(local // DAY % 7, nan=7)


def _on_circle(seconds: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """Place times on a circle, so that December is next to January and 23:59 to 00:00."""
    angle = 2 * np.pi * (seconds % period) / period
    return np.sin(angle).round(9), np.cos(angle).round(9)


@dataclass
class LocalClock:
    """The clock that a column's people live by, whatever zone a later table is given in."""

    zone: str | None  # None if the rows come from several places
    offsets: list[float]  # from UTC, if the training rows gave those and named no zone

    @classmethod
    def settle(cls, zone: str | None, seconds: np.ndarray, offsets: np.ndarray) -> LocalClock:
        zones = zoneinfo.available_timezones()
        if zone in zones:
            return cls(zone, [])
        known = np.flatnonzero(~np.isnan(seconds))
        known = known[np.argsort(seconds[known])]
        seconds, offsets = seconds[known], offsets[known]
        seen = np.unique(offsets).tolist()
        if len(seen) == 2:
            # A zone that agrees on both sides of every change has the same summer time.
            changes = np.flatnonzero(np.diff(offsets))[:100]
            rows = np.concatenate([changes, changes + 1])
            for name in sorted(zones):
                if all(_offset_in(name, seconds[row]) == offsets[row] for row in rows):
                    return cls(name, seen)
        return cls(None, seen)

    def local(self, seconds: np.ndarray, offsets: np.ndarray, converted: bool) -> np.ndarray:
        """Return the local times. `converted` says that all rows were put into one zone."""
        # Text shows its own local time, if its offset is a known one or that one's summer time.
        own = np.isin(offsets, self.offsets) | np.isnan(offsets)
        if self.zone is None and len(self.offsets) > 1:
            if converted:
                raise Misfit(
                    "in training its rows had local times of several places, but here they are "
                    "all in one time zone. Pass them as text with their own offsets from UTC"
                )
            return seconds + offsets
        if self.zone is None:
            own |= (np.abs(offsets - self.offsets[0]) == HOUR) & (offsets != 0)
            return seconds + np.where(own, offsets, self.offsets[0])
        quarters, index = np.unique(seconds[~own] // QUARTER_HOUR, return_inverse=True)
        offsets = offsets.copy()
        offsets[~own] = np.array([_offset_in(self.zone, q * QUARTER_HOUR) for q in quarters])[index]
        return seconds + offsets


def _offset_in(zone: str, seconds: float) -> float:
    # Dates such as 9999-12-31 stand for "never", and would overflow.
    since_1970 = dt.timedelta(seconds=min(max(seconds, -1900 * YEAR), 8000 * YEAR))
    moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + since_1970
    return (
        moment.astimezone(zoneinfo.ZoneInfo(zone)).utcoffset() or dt.timedelta()
    ).total_seconds()
