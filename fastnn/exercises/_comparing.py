"""Compares an output with the right one and, if they differ, with what each slip would give."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from ._feedback import Finding

Outputs = dict[str, Any]
TOLERANCE = 1e-5  # far above any rounding in float64, and far below any slip
MOST_SLIPS = 3  # in one output


class Expected:
    """`formulas(slips, *inputs)` gives every output, as one who made these slips would get it.

    A slip's value is its explanation, or empty if it is no slip but changes what others give.
    `case` ends the sentence "Found with ...".
    """

    def __init__(
        self, formulas: Callable[..., Outputs], slips: Iterable[Enum], case: str, *inputs: Any
    ) -> None:
        self.slips, self.case = list(slips), case
        self.outputs = cache(partial(_attempt, formulas, inputs))

    def compare(self, output: str, got: Any) -> Finding:
        want = np.asarray(self.outputs(())[output])
        if not isinstance(got, np.ndarray | np.number | float | int | list):
            return Finding(output, f"It is {got!r:.60}, where numbers are expected.")
        got = np.asarray(got)
        if agree(got, want):
            return Finding(output)
        fault = f"{_difference(got, want)} Found with {self.case}."
        return Finding(output, fault, self._diagnose(output, got))

    def _diagnose(self, output: str, got: np.ndarray) -> Iterator[str]:
        """The fewest slips that give what the student got. Searched for only if they are shown."""
        for count in range(1, MOST_SLIPS + 1):
            for slips in combinations(self.slips, count):
                if _explains(np.asarray(self.outputs(slips).get(output, np.nan)), got):
                    yield from (slip.value for slip in slips if slip.value)
                    return


def _attempt(formulas: Callable[..., Outputs], inputs: tuple, slips: tuple[Enum, ...]) -> Outputs:
    try:
        with np.errstate(all="ignore"):
            return formulas(slips, *inputs)
    except ValueError:  # some slips fit square arrays only
        if not slips:
            raise
        return {}


def _explains(slipped: np.ndarray, got: np.ndarray) -> bool:
    """Where a slip gives 0/0, as in a row that is all masked, the result is a matter of style."""
    known = np.isfinite(slipped)
    return got.shape == slipped.shape and known.mean() > 0.5 and agree(got[known], slipped[known])


def agree(got: np.ndarray, want: np.ndarray) -> bool:
    return got.shape == want.shape and not _differing(got, want).any()


def _differing(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    return ~np.isclose(got, want, rtol=TOLERANCE, atol=TOLERANCE * scale / 10, equal_nan=True)


def _difference(got: np.ndarray, want: np.ndarray) -> str:
    if got.shape != want.shape:
        return f"Its shape is {got.shape}, and should be {want.shape}."
    if not np.isfinite(got).all():
        return "It holds NaN or infinity."
    if not got.any():
        return "It is all zeros, as if it were never set."
    factor = np.sum(got * want) / np.sum(want * want)
    if want.size > 1 and agree(got, factor * want):
        return f"It is {factor:.6g} times what it should be."
    worst = np.unravel_index(np.argmax(abs(got - want) * _differing(got, want)), got.shape)
    entry = f"Entry {list(map(int, worst))}" if worst else "It"
    return f"{entry} is {got[worst]:.6g}, and should be {want[worst]:.6g}."


def rule(output: str, holds: Any, fault: str) -> Finding:
    """For what is not a matter of comparing numbers."""
    return Finding(output, "" if holds else fault)
