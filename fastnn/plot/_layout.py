"""Places the boxes of a graph in rows, so that every edge points down and passes between boxes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.isotonic import isotonic_regression

ACROSS, DOWN = 14.0, 20.0  # the gaps between boxes
SWEEPS, SETTLINGS = 8, 60


@dataclass(eq=False)
class Slot:
    """A box or, with no width, the lane in which edges from one box pass through a row."""

    width: float = 0.0
    height: float = 0.0
    x: float = 0.0  # of its middle
    top: float = 0.0  # counted downwards
    ceiling: float = 0.0  # the top of its row
    floor: float = 0.0  # and the bottom
    above: list[Slot] = field(default_factory=list)
    below: list[Slot] = field(default_factory=list)


def lay_out(
    sizes: Mapping[Any, tuple[float, float]], inputs: Mapping[Any, Sequence[Any]]
) -> tuple[dict[Any, Slot], list[Slot]]:
    """Each key's box, and all slots. In `inputs`, a key comes after those that it reads."""
    ranks = _ranks(inputs)
    rows: list[list[Slot]] = [[] for _ in range(max(ranks.values()) + 1)]
    boxes = {key: Slot(*sizes[key]) for key in inputs}
    lanes = {key: [box] for key, box in boxes.items()}
    for key, sources in inputs.items():
        rows[ranks[key]].append(boxes[key])
        for source in sources:
            lane = lanes[source]
            while ranks[source] + len(lane) < ranks[key]:
                lane.append(_join(lane[-1], Slot()))
                rows[ranks[source] + len(lane) - 1].append(lane[-1])
            _join(lane[ranks[key] - ranks[source] - 1], boxes[key])
    rows = _untangled([row for row in rows if row])
    _settle(rows)
    _straighten(rows)
    _stack(rows)
    return boxes, [slot for row in rows for slot in row]


def _join(upper: Slot, lower: Slot) -> Slot:
    upper.below.append(lower)
    lower.above.append(upper)
    return lower


def _ranks(inputs: Mapping[Any, Sequence[Any]]) -> dict[Hashable, int]:
    """Each box sits as low as its readers allow, so that a parameter is beside its use."""
    ranks: dict[Hashable, int] = {}
    for key, sources in inputs.items():
        ranks[key] = 1 + max((ranks[source] for source in sources), default=-1)
    for key in reversed(list(inputs)):
        readers = [ranks[reader] for reader, sources in inputs.items() if key in sources]
        ranks[key] = min(readers, default=ranks[key] + 1) - 1
    return ranks


def _untangled(rows: list[list[Slot]]) -> list[list[Slot]]:
    """Sorts each row by where its neighbours are, down and up in turn, and keeps the best."""
    tried = []
    for sweep in range(SWEEPS):
        for row in rows:
            _number(row)
        tried.append((_crossings(rows), [list(row) for row in rows]))
        for row in rows[::-1] if sweep % 2 else rows:
            row.sort(key=lambda s: _middle(s, s.below if sweep % 2 else s.above))
            _number(row)
    return min(tried, key=lambda pair: pair[0])[1]


def _number(row: list[Slot]) -> None:
    for i, slot in enumerate(row):
        slot.x = i - (len(row) - 1) / 2


def _middle(slot: Slot, neighbours: list[Slot]) -> float:
    return sum(other.x for other in neighbours) / len(neighbours) if neighbours else slot.x


def _crossings(rows: list[list[Slot]]) -> int:
    edges = [[(slot.x, lower.x) for slot in row for lower in slot.below] for row in rows]
    return sum((a - c) * (b - d) < 0 for row in edges for (a, b), (c, d) in combinations(row, 2))


def _settle(rows: list[list[Slot]]) -> None:
    """Moves slots towards their neighbours. Keeping them in order is an isotonic regression."""
    for turn in range(SETTLINGS):
        for row in rows[::-1] if turn % 2 else rows:
            widths = np.array([slot.width + ACROSS for slot in row])
            packed = np.cumsum(widths) - widths / 2
            wanted, weights = np.array([_pull(slot) for slot in row]).T
            shifts = isotonic_regression(wanted - packed, sample_weight=weights)
            for slot, x in zip(row, packed + shifts, strict=True):
                slot.x = float(x)


def _pull(slot: Slot) -> tuple[float, float]:
    """Where a slot would like to be, and how much. Lanes keep straight, and parameters give way."""

    def stiffness(upper: Slot, lower: Slot) -> float:
        if not upper.width and not lower.width:
            return 4
        return 1 if upper.above else 0.1

    pulls = [(other.x, stiffness(other, slot)) for other in slot.above]
    pulls += [(other.x, stiffness(slot, other)) for other in slot.below]
    total = sum(weight for _, weight in pulls)
    return (sum(x * weight for x, weight in pulls) / total, total) if pulls else (slot.x, 0.01)


def _straighten(rows: list[list[Slot]]) -> None:
    """Puts a lane right under the one that it continues, if there is room."""
    for row in rows:
        for slot in row:
            if not slot.width and not (upper := slot.above[0]).width:
                gaps = (
                    (x.x - upper.x) * np.sign(x.x - slot.x) - x.width / 2
                    for x in row
                    if x is not slot
                )
                if min(gaps, default=ACROSS) >= ACROSS / 2:
                    slot.x = upper.x


def _stack(rows: list[list[Slot]]) -> None:
    """An edge that goes far sideways gets more room to do so."""
    floor = 0.0
    for row in rows:
        sideways = max((abs(s.x - upper.x) for s in row for upper in s.above), default=0)
        top = floor + DOWN + min(DOWN, sideways / 20)
        floor = top + max(slot.height for slot in row)
        for slot in row:
            slot.top, slot.floor = (top + floor - slot.height) / 2 if slot.width else top, floor
            slot.ceiling = top
