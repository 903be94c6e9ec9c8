"""Indexing: by slices, and by arrays or tensors of whole numbers."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from .._graph.graph import current_graph
from .._graph.symbol import Symbol
from .._ops import arithmetic, lookups
from . import mistakes, shaping
from .batch_axis import aligned, clear_of, unbatched, with_shape
from .scope import line_of, recording_into, users_frame
from .tensor import Tensor, implements, symbol_of


def checked(
    x: Symbol, size: int, kind: type[Exception], message: str, wraps: bool = False
) -> Symbol:
    """x must hold whole numbers below `size`, or the step raises, with the value in its message."""
    graph = current_graph()
    _require_countable(size)
    if x.root.array is not None and x.root.storage is None:  # a constant, so we can tell now
        complaint = lookups.Complaint(kind, message, np.zeros(1))
        valid = lookups.check_indices.reference(x.root.array, size, wraps, complaint)
        complaint.raise_if_made([])
        return graph.constant(valid)
    if (maker := graph.makers.get(x.root)) and maker.op is arithmetic.remainder:
        _check_dividend(maker.inputs[0])  # type: ignore[arg-type]
    message += f"\n{line_of(users_frame())}" * bool(recording_into())
    graph.complaints.append(complaint := lookups.Complaint(kind, message, np.zeros(1, graph.dtype)))
    return lookups.check_indices(x, size=size, wraps=wraps, complaint=complaint)


def _check_dividend(x: Symbol) -> None:
    """In (a * 5000 + b) % 97, a rounded sum would still give a valid index, but another one."""
    graph = current_graph()
    limit = 2 ** (np.finfo(graph.dtype).nmant + 1)
    message = (
        f"an index is the remainder of {{}}, but {graph.dtype} has that right only for whole "
        f"numbers below {limit:,}. Compute the index beforehand, and give it as part of X"
    )
    graph.kept.add(checked(x, limit, IndexError, message, wraps=True))


def _require_countable(size: int) -> None:
    dtype = current_graph().dtype
    if size > 2 ** (np.finfo(dtype).nmant + 1):
        raise ValueError(f'{dtype} cannot count the {size:,} entries to index; use dtype="float64"')


def _valid_indices(indices: Any, size: int, axis: int) -> Symbol:
    message = f"index {{}} is out of range for axis {axis} of size {size}, or is no whole number"
    return checked(symbol_of(indices), int(size), IndexError, message, wraps=True)


def look_up(x: Symbol, indices: Symbol, axis: int) -> Symbol:
    """The indices have been checked."""
    x, indices = clear_of(x, axis), unbatched(indices) if axis else indices
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    out = lookups.look_up(x, with_shape(indices, indices.shape or (1,)), axis=axis)
    out.is_flag = x.is_flag
    return with_shape(out, shape)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Symbol:
    x = symbol_of(a) if axis is not None else shaping.ravel(a)
    axis = shaping.axis_in(axis or 0, len(x.shape))
    return look_up(x, _valid_indices(indices, x.shape[axis], axis), axis)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    """By comparison with every position, which keeps a batch a batch."""
    x = symbol_of(arr)
    if len(symbol_of(indices).shape) != len(x.shape):
        raise ValueError(
            f"np.take_along_axis needs indices with {len(x.shape)} axes, like the values, not of "
            f"shape {symbol_of(indices).shape}. Add an axis with None or keepdims=True"
        )
    axis = shaping.axis_in(axis, len(x.shape))
    wanted = Tensor(_valid_indices(indices, x.shape[axis], axis))
    values = Tensor(x).moveaxis(axis, -1).expand_dims(axis)
    picked = np.where(wanted[..., None] == np.arange(values.shape[-1]), values, 0).sum(axis=-1)
    return picked != 0 if x.is_flag else picked


@implements(np.diag)
def diag(v: Tensor) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"np.diag takes a vector or a matrix, not shape {v.shape}")
    if v.ndim == 1:
        return np.where(np.eye(len(v), dtype=bool), v, False)
    return v[(np.arange(min(v.shape)),) * 2]


def _entries(index: Any, shape: tuple[int, ...]) -> list[Any]:
    """None, `...`, a slice, an int, or an array or tensor of indices; one `...` is among them."""
    entries: list[Any] = []
    masks = {}
    for entry in index if isinstance(index, tuple) else [index]:
        if isinstance(entry, Tensor) and symbol_of(entry).is_flag:
            raise TypeError(mistakes.MASK_AS_INDEX)
        if entry is None or entry is ... or isinstance(entry, slice | Tensor):
            entries.append(entry)
        elif isinstance(entry, str):
            raise IndexError(mistakes.NAME_AS_INDEX.format(entry))
        elif (array := np.asarray(entry)).dtype == bool and array.ndim:
            masks[len(entries)] = array.shape
            entries += array.nonzero()
        elif array.dtype.kind in "iu":
            entries.append(array if array.ndim else operator.index(entry))
        else:
            raise IndexError(f"{entry!r} is no index: use whole numbers, slices, None or ...")
    dots = sum(entry is ... for entry in entries)
    if dots > 1 or sum(entry is not None for entry in entries) - dots > len(shape):
        raise IndexError(f"too many indices for a tensor of shape {shape}")
    entries += [...] * (not dots)
    for position, sizes in masks.items():
        if shape[_first_axes(entries, len(shape))[position] :][: len(sizes)] != sizes:
            raise IndexError(f"a mask of shape {sizes} does not fit a tensor of shape {shape}")
    return entries


def _first_axes(entries: list[Any], ndim: int) -> list[int]:
    """For each entry, and for the end, the number of axes that those before it have used."""
    skipped = ndim - sum(entry is not None and entry is not ... for entry in entries)
    return np.cumsum([0, *(skipped if e is ... else e is not None for e in entries)]).tolist()


@implements(Tensor.__getitem__, view=True)
def getitem(a: Tensor, index: Any) -> Any:
    x = symbol_of(a)
    entries = _entries(index, x.shape)
    axes = _first_axes(entries, len(x.shape))
    by_arrays = any(isinstance(entry, np.ndarray | Tensor) for entry in entries)

    slices, kept, picks = [slice(None)] * len(x.shape), list[int | None](), {}
    for position, (entry, axis) in enumerate(zip(entries, axes, strict=False)):
        if isinstance(entry, int) and not by_arrays:
            if not -x.shape[axis] <= entry < x.shape[axis]:
                raise IndexError(
                    f"index {entry} is out of range for axis {axis} of size {x.shape[axis]}"
                )
            slices[axis] = slice(entry, entry + 1 or None)
            continue
        if isinstance(entry, slice):
            slices[axis] = entry
        elif entry is not None and entry is not ...:
            picks[position] = len(kept), _valid_indices(entry, x.shape[axis], axis)
        kept += [None] if entry is None else range(axis, axes[position + 1])
    x = shaping.cut(x, *slices)
    x = shaping.with_sizes(x, [1 if axis is None else x.shape[axis] for axis in kept])
    if not picks:
        return x
    are_together = max(picks) - min(picks) < len(picks)
    return Tensor(_picked(x, dict(picks.values()), are_together))  # a copy, and no view


def _picked(x: Symbol, indices: dict[int, Symbol], are_together: bool) -> Symbol:
    """The indexed axes become one. If other entries stood between theirs, it comes first."""
    first, count, is_flag = min(indices) if are_together else 0, len(indices), x.is_flag
    if not are_together:
        x = shaping.transpose(x, [*indices, *(a for a in range(len(x.shape)) if a not in indices)])
    sizes = (x := clear_of(x, first)).shape[first : first + count]
    _require_countable(math.prod(sizes))
    flat, *others = indices.values()
    for size, index in zip(sizes[1:], others, strict=True):
        flat = arithmetic.add(*aligned(arithmetic.multiply(flat, arithmetic.number(size)), index))
    x = with_shape(x, (*x.shape[:first], math.prod(sizes), *x.shape[first + count :]))
    out = look_up(x, flat, first)
    out.is_flag = is_flag
    return out
