"""The table of steps: a row for each step, with what changes from one to the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._native.builds import FACTS

_column = FACTS.STEP_FIELDS.index
_BLANK = dict.fromkeys(FACTS.STEP_FIELDS, 0.0)
# What a step is told ...
START, ROWS, EPOCH, COUNT, RATE = map(_column, ("start", "rows", "epoch", "count", "rate"))
MOMENT_COUNT, FIRST_CORRECTION = _column("moment_count"), _column("first_correction")
SECOND_CORRECTION = _column("second_correction")
# ... and what it reports.
LOSS, PENALTY, DONE = map(_column, ("loss", "penalty", "done"))


class PerStep(NamedTuple):
    """A setting that is read from a column of the table."""

    column: int
    offset: int = 0


def new_table(steps: int) -> np.ndarray:
    return np.zeros((steps, len(FACTS.STEP_FIELDS)))


def told(**values: float) -> tuple[float, ...]:
    """One row of the table, with these fields set."""
    return tuple((_BLANK | values).values())


def stream_seed(seed: int, *purpose: int) -> int:
    """The seed of one of a model's random streams. Short, so that a double holds seed + step."""
    for part in (*purpose, 0):
        seed = (seed + part + 1) * 0x9E3779B97F4A7C15 % 2**64
        seed ^= seed >> 29
    return seed >> 14


SHUFFLING, MASKS, WEIGHTS, VALIDATION, OWN_LAYERS, NOISE = range(6)  # purposes
