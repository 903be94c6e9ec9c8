"""The values that a search may try."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._checks import check_fields, finite_number, flag, positive, whole_number
from ._parameters import as_values

Space = dict[str, Any]
EDGE = 0.1  # the share of a range, at each end, that counts as its edge
WHOLE = ("width", "depth", "epochs", "max_iter", "batch_size")


class EdgeWarning(UserWarning):
    """The best value lies at the edge of those searched, so a better one may lie beyond."""


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, drawn evenly. A grid search takes `points` of them."""

    low: float
    high: float
    _: KW_ONLY
    integer: bool = False
    points: int = 5

    def __post_init__(self) -> None:
        check_fields(self, low=finite_number, high=finite_number, integer=flag)
        check_fields(self, points=partial(whole_number, least=2))
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be less than high ({self.high:g})")
        if self.integer and (self.low % 1 or self.high % 1):
            raise ValueError("with integer=True, low and high must be whole numbers")

    def rvs(self, random_state: Any = None) -> float:
        """One random value, as from a SciPy distribution."""
        share = check_random_state(random_state).uniform()
        if self.integer:
            return int(min(self._between(self.low, self.high + 1, share), self.high))
        return self._between(self.low, self.high, share)

    def _between(self, low: float, high: float, share: float) -> float:
        return low * (1 - share) + high * share

    def _position(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def _grid(self) -> list[float]:
        shares = np.linspace(0, 1, self.points).tolist()
        values = [self._between(self.low, self.high, share) for share in shares]
        return sorted({round(v) if self.integer else float(f"{v:.12g}") for v in values})


@dataclass(frozen=True)
class LogRange(Range):
    """Like `Range`, but each factor of ten gets the same share: right for rates and penalties."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, low=positive)

    def _between(self, low: float, high: float, share: float) -> float:
        return low ** (1 - share) * high**share

    def _position(self, value: float) -> float:
        return math.log(value / self.low) / math.log(self.high / self.low)


def is_drawn(values: Any) -> bool:
    return hasattr(values, "rvs")


def as_spaces(space: Any) -> list[Space]:
    spaces = list(space) if isinstance(space, list | tuple) else [space]
    if not spaces or not all(isinstance(one, Mapping) and one for one in spaces):
        raise ValueError("space must be a dict from names to their values, or a list of such dicts")
    return [{name: _as_choices(name, values) for name, values in one.items()} for one in spaces]


def _as_choices(name: str, values: Any) -> Any:
    if isinstance(values, Range) and name.rpartition("__")[2] in WHOLE:
        return replace(values, integer=True)
    return values if is_drawn(values) else as_values(name, values)


def as_grid(space: Space) -> Space:
    grid = {name: v._grid() if isinstance(v, Range) else v for name, v in space.items()}
    if drawn := [name for name, values in grid.items() if is_drawn(values)]:
        raise ValueError(f"a grid needs a list, Range or LogRange for {drawn}, not a distribution")
    return grid


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def find_edges(spaces: list[Space], tried: list[Space], best: Space) -> dict[str, str]:
    """Each number of `best` that lies at an end of its values, with "lower" or "upper"."""
    edges = {}
    for name, value in best.items():
        offered = [space[name] for space in spaces if name in space]
        if not offered or not _is_number(value) or value == 0:  # nothing lies below no penalty
            continue
        others: list[Any] = [settings.get(name) for settings in tried]
        others += [v for values in offered if not is_drawn(values) for v in values]
        others = [other for other in others if _is_number(other)]
        low, high = value == min(others), value == max(others)
        if low and high:
            continue
        if ranges := [values for values in offered if isinstance(values, Range)]:
            low |= all(values._position(value) < EDGE for values in ranges)
            high |= all(values._position(value) > 1 - EDGE for values in ranges)
        if low or high:
            edges[name] = "lower" if low else "upper"
    return edges
