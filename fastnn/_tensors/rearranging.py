"""Flipping, rolling, repeating and padding. Along one axis, NumPy can say where each value goes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.symbol import Symbol
from . import mistakes, shaping
from .indexing import getitem
from .tensor import Tensor, implements


def _reordered(a: Tensor, axis: Any, reorder: Any) -> Any:
    return np.take(a, reorder(np.arange(a.shape[shaping.axis_in(axis, a.ndim)])), axis)


@implements(np.flip, view=True)
def flip(m: Tensor, axis: Any = None) -> Symbol:
    axes = range(m.ndim) if axis is None else shaping.axes_in(axis, m.ndim)
    return getitem(m, tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim)))


@implements(np.roll)
def roll(a: Tensor, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for by, along in np.broadcast(shift, axis):
        a = _reordered(a, along, lambda order, by=by: np.roll(order, by))
    return a


@implements(np.repeat)
def repeat(a: Tensor, repeats: Any, axis: int | None = None) -> Any:
    return _reordered(a.ravel() if axis is None else a, axis or 0, lambda i: i.repeat(repeats))


@implements(np.tile)
def tile(A: Tensor, reps: Any) -> Any:
    counts = np.atleast_1d(reps).tolist()
    if min(counts, default=1) < 1:
        raise ValueError(mistakes.EMPTY)
    x = A[(None,) * (len(counts) - A.ndim)].copy()
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = np.concatenate([x] * count, axis) if count > 1 else x
    return x


@implements(np.pad)
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    x, widths = array.copy(), np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    if np.min(widths, initial=0) < 0:
        raise ValueError(f"np.pad cannot take away, but got the widths {pad_width}; use a slice")
    fills = np.broadcast_to(constant_values, (array.ndim, 2))
    for axis, width in enumerate(widths):
        if any(width) and mode in ("edge", "reflect", "symmetric", "wrap"):
            x = _reordered(x, axis, lambda order, width=width: np.pad(order, width, mode))
        elif any(width) and mode != "constant":
            raise TypeError(mistakes.unsupported(f"np.pad with mode={mode!r}"))
        elif any(width):
            rims = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in width]
            ends = [
                [np.full_like(x, fills[axis, end], shape=rim)] if width[end] else []
                for end, rim in enumerate(rims)
            ]
            x = np.concatenate([*ends[0], x, *ends[1]], axis)
    return x
