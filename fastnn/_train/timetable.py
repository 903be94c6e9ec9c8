"""What each step is told: which rows make its batch, and the optimizer's rate."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._graph import steps
from ..optimizers import Adam, Optimizer, Schedule
from .store import Progress

FULL_ENOUGH = 0.75  # a last step on fewer rows is noisy, and nothing comes after it to make amends


class Batches(NamedTuple):
    """An epoch: `leading` batches of `size` rows, and then the others, of `later_size`."""

    total: int
    leading: int
    size: int
    later_size: int

    @classmethod
    def of(cls, rows: int, size: int, fewest: int, even_out: bool) -> Batches:
        total, rest = -(-rows // size), rows % size
        if 0 < rest < fewest:  # the lone row joins the batch before it
            total -= 1
        elif even_out and 0 < rest < FULL_ENOUGH * size:
            smaller, larger_ones = divmod(rows, total)
            return cls(total, larger_ones, smaller + 1, smaller)
        return cls(total, total - 1, size, rows - (total - 1) * size)

    def all_sizes(self) -> set[int]:
        return {*[self.size][: self.leading], *[self.later_size][: self.total - self.leading]}

    def starts(self, numbers: np.ndarray) -> np.ndarray:
        shortfall = np.maximum(numbers - self.leading, 0) * (self.size - self.later_size)
        return numbers * self.size - shortfall

    def sizes(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(numbers < self.leading, self.size, self.later_size)


def schedule_step(lr: Any, progress: Progress) -> int:
    """A built-in schedule counts from its own beginning, and a function from the model's."""
    return progress.steps - (progress.schedule_start if isinstance(lr, Schedule) else 0)


def _correction(beta: float, t: np.ndarray) -> np.ndarray | float:
    """1 - beta^t for rising t. Powers that are far too small to show are slow to compute."""
    return 1.0 if beta ** t[0] < 1e-20 else 1 - beta**t


def fill_update_columns(table: np.ndarray, optimizer: Optimizer, progress: Progress) -> None:
    """The rate and Adam's corrections for the steps that come next."""
    ahead = np.arange(len(table))
    rates: Any = optimizer.lr
    if callable(rates):
        counts = schedule_step(rates, progress) + ahead
        rates = rates(counts) if isinstance(rates, Schedule) else list(map(rates, counts.tolist()))
        rates = np.asarray(rates, dtype=float)
        if len(bad := np.flatnonzero(~(np.isfinite(rates) & (rates >= 0)))):
            raise ValueError(
                f"the schedule gives a rate of {rates[bad[0]]} at step {counts[bad[0]]}"
            )
    table[:, steps.RATE] = rates * progress.rate_scale
    table[:, steps.MOMENT_COUNT] = t = ahead + (progress.moment_steps + 1.0)
    if isinstance(optimizer, Adam):
        table[:, steps.FIRST_CORRECTION] = _correction(optimizer.betas[0], t)
        table[:, steps.SECOND_CORRECTION] = _correction(optimizer.betas[1], t)
