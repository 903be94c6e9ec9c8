"""NumPy's functions that reshape, transpose and split."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._graph.graph import current_graph
from .._graph.symbol import Rows, Shape, Symbol, are_alike, is_batch
from .._ops import broadcasting, moving
from . import mistakes
from .batch_axis import batched, clear_of, unbatched, with_shape
from .batch_size import as_shape
from .tensor import Tensor, implements, symbol_of


def axis_in(axis: Any, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return operator.index(axis) % ndim


def axes_in(axes: Any, ndim: int) -> tuple[int, ...]:
    found = tuple(axis_in(axis, ndim) for axis in (axes if np.iterable(axes) else [axes]))
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is repeated in {axes}")
    return found


@implements(np.reshape, view=True)
def reshape(a: Any, shape: Any) -> Symbol:
    x, wanted, samples = symbol_of(a), as_shape(shape), current_graph().rows
    size, known = math.prod(x.shape), math.prod(n for n in wanted if n != -1)
    sizes = [size // max(known, 1) if n == -1 else n for n in wanted]
    if math.prod(sizes) != size or wanted.count(-1) > 1 or min(sizes, default=1) < 1:
        raise ValueError(f"cannot reshape a tensor of shape {x.shape} into shape {wanted}")
    if x.batched and sizes and sizes[0] % samples == 0:  # each sample still has rows of its own
        sizes[0] = Rows(sizes[0])
        # With one sample, any shape would pass for a batch.
        current_graph().is_pinned |= not (is_batch(wanted) or wanted[0] == -1)
    return with_shape(x, tuple(sizes))


@implements(np.ravel, view=True)
def ravel(a: Any) -> Symbol:
    return reshape(a, -1)


def with_sizes(x: Symbol, sizes: Sequence[int]) -> Symbol:
    """After axes of one are added or dropped. It stays a batch if that axis is still the first."""
    return with_shape(x, (*sizes[:1], *map(int, sizes[1:])))


@implements(np.expand_dims, view=True)
def expand_dims(a: Any, axis: Any) -> Symbol:
    x = symbol_of(a)
    ndim = len(x.shape) + np.size(axis)
    added, sizes = axes_in(axis, ndim), iter(x.shape)
    return with_sizes(x, [1 if i in added else next(sizes) for i in range(ndim)])


@implements(np.squeeze, view=True)
def squeeze(a: Any, axis: Any = None) -> Symbol:
    """Unless it is named, the samples' axis stays, even in a batch of one."""
    x = symbol_of(a)
    ones = [i for i, size in enumerate(x.shape) if size == 1 and type(size) is not Rows]
    dropped = ones if axis is None else axes_in(axis, len(x.shape))
    if any(x.shape[i] != 1 for i in dropped):
        raise ValueError(f"cannot squeeze axis {axis} out of shape {x.shape}: its size is not 1")
    return with_sizes(x, [size for i, size in enumerate(x.shape) if i not in dropped])


@implements(np.transpose, view=True)
def transpose(a: Any, axes: Any = None) -> Symbol:
    x = symbol_of(a)
    ndim = len(x.shape)
    order = tuple(reversed(range(ndim))) if axes is None else axes_in(axes, ndim)
    if len(order) != ndim:
        raise ValueError(f"the axes {axes} are not those of a tensor of shape {x.shape}")
    if order == tuple(range(ndim)):
        return x
    return moving.transpose(unbatched(x) if order[0] else x, axes=order)


@implements(np.swapaxes, view=True)
def swapaxes(a: Any, axis1: int, axis2: int) -> Symbol:
    order = list(range(len(symbol_of(a).shape)))
    i, j = axis_in(axis1, len(order)), axis_in(axis2, len(order))
    order[i], order[j] = j, i
    return transpose(a, order)


@implements(np.moveaxis, view=True)
def moveaxis(a: Tensor, source: Any, destination: Any) -> Symbol:
    numbered = np.broadcast_to(0, range(a.ndim))  # each axis is as long as its number
    return transpose(a, np.moveaxis(numbered, source, destination).shape)


@implements(np.broadcast_to, view=True)
def broadcast_to(array: Any, shape: Any) -> Symbol:
    return spread(symbol_of(array), as_shape(shape))


def spread(x: Symbol, shape: Shape) -> Symbol:
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    if len(x.shape) > len(shape) or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(f"cannot broadcast a tensor of shape {x.shape} to shape {shape}")
    leads = bool(shape) and (len(x.shape), x.shape[:1]) == (len(shape), shape[:1])
    if x.batched and leads:
        current_graph().is_pinned |= not is_batch(shape)
        shape = (x.shape[0], *shape[1:])
    else:
        x = batched(x) if leads and is_batch(shape) and shape[0] > 1 else unbatched(x)
    return x if are_alike(x.shape, shape) else broadcasting.broadcast(x, shape=shape)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Symbol:
    kind = a.dtype if dtype is None else dtype
    fill = fill_value.astype(kind) if isinstance(fill_value, Tensor) else np.array(fill_value, kind)
    out = spread(symbol_of(fill), symbol_of(a).shape if shape is None else as_shape(shape))
    out = current_graph().fork(out)
    out.is_flag = np.dtype(kind) == bool
    return out


implements(np.zeros_like)(lambda a, dtype=None, shape=None: full_like(a, 0, dtype, shape))
implements(np.ones_like)(lambda a, dtype=None, shape=None: full_like(a, 1, dtype, shape))
implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])


def cut(x: Symbol, *slices: slice) -> Symbol:
    """A slice for each of the first few axes."""
    spans: list[range | None] = [None] * len(x.shape)
    for axis, part in enumerate(slices):
        if part != slice(None):
            x, spans[axis] = clear_of(x, axis), range(x.shape[axis])[part]
            if not spans[axis]:
                raise ValueError(mistakes.EMPTY)
    return moving.cut(x, spans=tuple(spans)) if any(spans) else x


@implements(np.array_split, view=True)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Symbol]:
    axis = axis_in(axis, len(symbol_of(ary).shape))
    x, edges = clear_of(symbol_of(ary), axis), indices_or_sections
    if not np.iterable(edges):
        edges = list(accumulate(map(len, np.array_split(range(x.shape[axis]), int(edges)))))[:-1]
    before = [slice(None)] * axis
    return [cut(x, *before, slice(*ends)) for ends in pairwise([0, *edges, None])]


@implements(np.split, view=True)
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Symbol]:
    size = symbol_of(ary).shape[axis_in(axis, ary.ndim)]
    if not np.iterable(indices_or_sections) and size % indices_or_sections:
        raise ValueError(f"an axis of {size} does not split into {indices_or_sections} equal parts")
    return array_split(ary, indices_or_sections, axis)
