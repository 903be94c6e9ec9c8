"""What a graph's ops compute with while it is being recorded."""

from __future__ import annotations

import numpy as np

Shape = tuple[int, ...]


class Rows(int):
    """The first size in the shape of a batch: so many rows for each sample of the largest batch.

    It marks the axis that shrinks with a shorter batch, and that threads may share out.
    """


def is_batch(shape: Shape) -> bool:
    return bool(shape) and type(shape[0]) is Rows


def are_alike(one: Shape, other: Shape) -> bool:
    return one == other and is_batch(one) == is_batch(other)


class Symbol:
    """An array that a step will compute or read. The backend decides where it lives.

    A constant is its `array`. So is a parameter, where that is a view of the padded matrix
    `storage`. A number that the step reports lives in a `column` of the table of steps.
    """

    array: np.ndarray | None = None
    storage: np.ndarray | None = None
    transposed = False  # whether the first axis is stored last
    column: int | None = None
    is_mask = False  # stored as bytes
    is_flag = False  # stored as numbers, but they stand for True and False
    alias: Symbol | None = None  # another symbol, whose memory this one only names

    def __init__(self, shape: Shape) -> None:
        self.shape, self.batched = shape, is_batch(shape)

    @property
    def root(self) -> Symbol:
        return self if self.alias is None else self.alias.root
