"""Compares one gradient with finite differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

# The terms whose sum is differentiated. Subtracting term by term loses fewer digits.
Terms = Callable[[], np.ndarray]

# The first step suits nearly always. Shorter ones miss a kink; a longer one beats rounding.
STEPS = (1e-5, 1e-6, 1e-7, 1e-4)
ROUNDING = 20 * np.finfo(np.float64).eps  # of one term, after the many operations behind it


class NoDerivative(Exception):
    """The function is not defined beside this value, which is an id."""


class Comparison(NamedTuple):
    error: float  # the worst relative one; NaN if no entry could be checked
    checked: int
    at_kinks: int


class Comparer:
    """No error is taken relative to less than `floor`."""

    def __init__(
        self, samples: int | None, tolerance: float, rng: np.random.Generator, floor: float = 1e-300
    ) -> None:
        self.samples, self.tolerance, self.rng, self.floor = samples, tolerance, rng, floor

    def compare(self, terms: Terms, array: np.ndarray, gradient: np.ndarray) -> Comparison:
        """`terms` must read `array`, which is nudged in place and put back."""
        entries = self._entries(gradient)
        if not np.isfinite(gradient).all():
            return Comparison(math.inf, len(entries), 0)
        centre = terms()
        # An entry that is tiny beside the others need not be right to its own last digits.
        least = 0.01 * math.sqrt(np.mean(gradient**2))
        start, errors = array.copy(), list[float | None]()
        for i in entries:
            errors.append(None)
            with suppress(NoDerivative):
                errors[-1] = self._error(terms, centre, array, i, float(gradient[i]), least)
            array[i] = start[i]
        known = [error for error in errors if error is not None]
        worst = max(known, default=math.nan)
        if len(entries) < array.size and worst <= self.tolerance:
            with suppress(NoDerivative):
                worst = max(worst, self._error_of_all(terms, centre, array, gradient))
            array[...] = start
        return Comparison(worst, len(known), len(errors) - len(known))

    def _error_of_all(
        self, terms: Terms, centre: np.ndarray, array: np.ndarray, gradient: np.ndarray
    ) -> float:
        """Nudges all entries at once, to find a slip that sampling missed. 0 if none stands out."""
        start, slopes = array.copy(), []
        direction = self.rng.normal(size=array.shape) * np.where(start, np.abs(start), 1)
        for h in (1e-6, -1e-6, 1e-7, -1e-7):
            array[...] = start + h * direction
            slopes.append(float(np.sum(terms() - centre)) / h)
        array[...] = start
        claimed = gradient * direction
        gap = abs(float(claimed.sum() - np.mean(slopes)))
        noise = np.ptp(slopes) + ROUNDING * np.linalg.norm(centre) / 1e-6  # of kinks and rounding
        return (
            gap / max(float(np.linalg.norm(claimed)), gap, self.floor) if gap > 100 * noise else 0
        )

    def _entries(self, gradient: np.ndarray) -> list[tuple]:
        """All of a small array. Of a large one: the first, the last, the largest, then any."""
        size = gradient.size
        chosen = list(range(size)) if self.samples is None or size <= self.samples else []
        if not chosen:
            drawn = self.rng.choice(size, self.samples, replace=False)
            ordered = [np.abs(gradient).argmax(), 0, size - 1, *np.ravel(drawn)]
            chosen = list(dict.fromkeys(map(int, ordered)))[: self.samples]
        return [np.unravel_index(i, gradient.shape) for i in chosen]

    def _error(
        self,
        terms: Terms,
        centre: np.ndarray,
        array: np.ndarray,
        index: tuple,
        claimed: float,
        least: float,
    ) -> float | None:
        """The relative error of one entry, or None if there is no derivative to compare with."""
        x, best, bends = float(array[index]), math.inf, {}
        rounding = ROUNDING * float(np.linalg.norm(centre))
        for step in STEPS:
            h = step * max(1.0, abs(x))
            array[index] = x + h
            right = float(np.sum(terms() - centre)) / h
            array[index] = x - h
            left = float(np.sum(centre - terms())) / h
            array[index] = x

            # The last two keep a true zero, such as that of a bias before batch norm, from failing.
            slope = (left + right) / 2
            scale = max(abs(claimed), abs(slope), least, rounding / h / self.tolerance, self.floor)
            # Beside a kink, the slope on the side away from it is still right.
            for estimate in (slope, left, right):
                if (error := abs(claimed - estimate) / scale) < best:
                    best = error
                if best <= self.tolerance:
                    return best
            bends[step] = abs(right - left), scale
        # On a smooth curve the two slopes meet as the step shrinks. At a kink they stay apart.
        (wide, _), (narrow, scale) = bends[1e-6], bends[1e-7]
        return None if narrow > max(0.3 * wide, 4 * self.tolerance * scale) else best
