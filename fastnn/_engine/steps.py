"""The table of steps: a row for each step, with what changes from one to the next."""

from __future__ import annotations

import numpy as np

# Columns, in the order of `Step` in kernels/matrix.pxi. First what a step is told ...
START, ROWS, EPOCH, COUNT, RATE, MOMENT_COUNT, FIRST_CORRECTION, SECOND_CORRECTION = range(8)
# ... then what it reports.
LOSS, PENALTY, GRADIENT_LENGTH, DONE = range(8, 12)


def new_table(steps: int) -> np.ndarray:
    return np.zeros((steps, DONE + 1))


def stream_seed(seed: int, *purpose: int) -> int:
    """The seed of one of a model's random streams. Short, so that a double holds seed + step."""
    for part in (*purpose, 0):
        seed = (seed + part + 1) * 0x9E3779B97F4A7C15 % 2**64
        seed ^= seed >> 29
    return seed >> 14


SHUFFLING, MASKS, WEIGHTS, VALIDATION, OWN_LAYERS = range(5)  # purposes
