"""What a formula computes with while it is being recorded."""

from __future__ import annotations

import numpy as np

Shape = tuple[int, ...]


class Tensor:
    """An array that a step will compute or read. The backend decides where it lives.

    The first axis of a `batched` one is the samples, at the size of the largest batch. A parameter
    lives in `array`, which is a view of the padded matrix `storage`. A number that the step reports
    lives in a `column` of the table of steps.
    """

    __slots__ = ("shape", "batched", "array", "storage", "transposed", "column", "is_mask", "alias")

    def __init__(self, shape: Shape, batched: bool = True) -> None:
        self.shape, self.batched = shape, batched
        self.array: np.ndarray | None = None
        self.storage: np.ndarray | None = None
        self.transposed = False  # whether the first axis is stored last
        self.column: int | None = None
        self.is_mask = False
        self.alias: Tensor | None = None  # another tensor, whose memory this one only names

    @property
    def root(self) -> Tensor:
        return self if self.alias is None else self.alias.root
