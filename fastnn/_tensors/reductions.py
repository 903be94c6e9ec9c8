"""NumPy's sums, means, extremes and norms, along any axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._graph.graph import current_graph
from .._graph.op import Op
from .._graph.symbol import Symbol, are_alike
from .._ops.batches import count_rows
from .._ops.broadcasting import sum_to
from .._ops.reductions import max_to
from .batch_axis import with_shape
from .shaping import axes_in, axis_in
from .tensor import Tensor, implements, symbol_of


def _axes(a: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else axes_in(axis, a.ndim)


def _reduced(op: Op, a: Tensor, axis: Any, keepdims: bool) -> Symbol:
    x, axes = symbol_of(a), _axes(a, axis)
    kept = tuple(1 if i in axes else size for i, size in enumerate(x.shape))
    result = kept if keepdims else tuple(n for i, n in enumerate(kept) if i not in axes)
    # Leading axes can go at once, as what is left still broadcasts against x.
    shape = result if _are_leading(axes) else kept
    out = current_graph().fork(x) if are_alike(shape, x.shape) else op(x, shape=shape)
    out.is_flag = x.is_flag and op is max_to
    return with_shape(out, result)


def _are_leading(axes: tuple[int, ...]) -> bool:
    return max(axes, default=0) < len(axes)


def _count(a: Tensor, axis: Any) -> Any:
    """Of the terms in each sum. Over a batch, it follows the size of the step's."""
    x, axes = symbol_of(a), _axes(a, axis)
    count = math.prod(x.shape[i] for i in axes)
    if not (x.batched and 0 in axes):
        return count
    each_sample = count // current_graph().rows
    return Tensor(count_rows()) * each_sample if each_sample > 1 else Tensor(count_rows())


@implements(np.sum)
def total(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Symbol:
    return _reduced(sum_to, a if dtype is None else a.astype(dtype), axis, keepdims)


@implements(np.mean)
def mean(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return a.sum(axis, keepdims=keepdims) / _count(a, axis)


@implements(np.var)
def variance(
    a: Tensor, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    centre = a.mean(axis, keepdims=not _are_leading(_axes(a, axis)))  # as a module would write it
    squares = np.square(a - centre).sum(axis, keepdims=keepdims)
    return squares / (_count(a, axis) - ddof if ddof else _count(a, axis))


def _root(squares: Tensor) -> Any:
    """At 0 the slope is taken to be 0, so that equal rows do not end in NaN."""
    return np.where(squares, np.sqrt(np.where(squares, squares, 1)), 0)


@implements(np.std)
def deviation(a: Tensor, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return _root(variance(a, axis, **options))


@implements(np.max, np.amax)
def largest(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Symbol:
    return _reduced(max_to, a, axis, keepdims)


@implements(np.min, np.amin)
def smallest(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    return (
        np.all(a, axis, keepdims=keepdims)
        if a.dtype == bool
        else -(-a).max(axis, keepdims=keepdims)
    )


implements(np.any)(lambda a, axis=None, **options: (a != 0).max(axis, **options))
implements(np.all)(lambda a, axis=None, **options: ~(a == 0).max(axis, **options))


@implements(np.argmax)
def argmax(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The first position that holds the maximum, or NaN."""
    if axis is None:
        return argmax(a.ravel(), 0).reshape((1,) * a.ndim * keepdims)
    axis = axis_in(axis, a.ndim)
    positions = np.arange(a.shape[axis]).reshape(-1, *[1] * (a.ndim - axis - 1))
    holds = (a == a.max(axis, keepdims=True)) | np.isnan(a)
    return 0 - np.where(holds, -positions, -np.inf).max(axis, keepdims=keepdims)


implements(np.argmin)(lambda a, axis=None, **options: argmax(-a, axis, **options))


@implements(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = len(_axes(x, axis)) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        return _root(np.square(x).sum(axis, keepdims=keepdims))
    if not is_vector or isinstance(ord, str):
        raise TypeError(f"np.linalg.norm with ord={ord!r} can be recorded only along one axis")
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return (x != 0).sum(axis, keepdims=keepdims)
    powers = (abs(x) ** ord).sum(axis, keepdims=keepdims)
    return np.where(powers, np.where(powers, powers, 1) ** (1 / ord), 0)


@implements(np.prod)
def product(a: Tensor, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """Half is multiplied by half until one is left, so a zero needs no special care."""
    axes, x = _axes(a, axis), a * 1 if a.dtype == bool else a.copy()
    for i in axes:
        while x.shape[i] > 1:
            half = x.shape[i] // 2
            first, second, *odd = np.split(x, [half, 2 * half][: 1 + x.shape[i] % 2], i)
            x = np.concatenate([first * second, *odd], i)
    return x if keepdims else np.squeeze(x, axes)


@implements(np.cumsum)
def running_sum(a: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    """Each pass doubles the number of terms that a position holds."""
    x, reach = a.ravel() * 1 if axis is None else a * 1, 1
    axis = axis_in(axis or 0, x.ndim)
    while reach < x.shape[axis]:
        done, later = np.split(x, [reach], axis)
        x = np.concatenate([done, later + np.split(x, [-reach], axis)[0]], axis)
        reach *= 2
    return x


@implements(np.diff)
def differences(a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        later, earlier = np.split(a, [1], axis)[1], np.split(a, [-1], axis)[0]
        a = later != earlier if a.dtype == bool else later - earlier
    return a.copy()
