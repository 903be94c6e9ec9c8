"""Slices, transposes and broadcasts are all rows that lie within another matrix.

A lowering works out where each of one sample's rows starts, and two kernels copy out or in.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._graph.symbol import Shape
from .._native.splits import Split, by_rows_or_columns
from ..reference.arrays import Spans
from .plan import Matrix, Planner

# By whether the source and the result are batches.
READ = {
    (True, True): Split("read_view", rows="X out"),
    (False, True): Split("read_view", rows="out"),
    (False, False): Split("read_view", alone=True),
}
WRITE = {True: Split("write_view", rows="X out"), False: Split("write_view", alone=True)}
TRANSPOSE = Split("transpose_matrix", rows="out", columns="X")
CLEAR_PADDING = by_rows_or_columns("clear_padding")


class View(NamedTuple):
    """As in NumPy, but counted in elements, and for one sample."""

    first: int
    shape: Shape
    strides: tuple[int, ...]

    @classmethod
    def of(cls, X: Matrix) -> View:
        along_rows = X.shape[1:] if X.transposed else X.shape[:-1]
        strides = [X.stride * math.prod(along_rows[i + 1 :]) for i in range(len(along_rows))]
        return cls(0, X.shape, (1, *strides) if X.transposed else (*strides, 1))

    def cut(self, spans: Spans) -> View:
        ranges = [range(n) if s is None else s for s, n in zip(spans, self.shape, strict=True)]
        both = list(zip(ranges, self.strides, strict=True))
        first = self.first + sum(span.start * stride for span, stride in both)
        return View(first, tuple(map(len, ranges)), tuple(s.step * stride for s, stride in both))

    def transposed(self, axes: tuple[int, ...]) -> View:
        shape, strides = (tuple(sizes[axis] for axis in axes) for sizes in self[1:])
        return View(self.first, shape, strides)

    def broadcast(self, shape: Shape) -> View:
        own = (stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True))
        return View(self.first, shape, (*[0] * (len(shape) - len(self.shape)), *own))

    def starts(self) -> np.ndarray:
        starts = np.array([self.first])
        for size, stride in zip(self.shape[:-1], self.strides, strict=False):
            starts = np.add.outer(starts, np.arange(size) * stride).ravel() if size > 1 else starts
        return starts


def read(plan: Planner, X: Matrix, view: View, out: Matrix) -> None:
    if not out.batched and view == (0, (X.columns, X.rows), (1, X.stride)):  # whole vectors will do
        return plan.add(TRANSPOSE, X, out)
    settings = dict(step=view.strides[-1], gap=X.size(1) if X.batched else 0)
    plan.add(READ[X.batched, out.batched], X, plan.table(view.starts()), out, **settings)


def write(plan: Planner, X: Matrix, view: View, out: Matrix, adding: bool = False) -> None:
    settings = dict(step=view.strides[-1], gap=out.size(1), adding=adding)
    plan.add(WRITE[out.batched], X, plan.table(view.starts()), out, like=X, **settings)


def clear_padding(plan: Planner, out: Matrix) -> None:
    if out.columns % plan.lanes:
        plan.add(CLEAR_PADDING, out)
