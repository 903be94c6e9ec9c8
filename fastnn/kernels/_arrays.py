"""Checks the arrays that go into a kernel, and finds room for the ones that come out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy import ndarray

from .._graph.symbol import Shape
from .._native.builds import CACHE_LINE, FACTS

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
PAGE = 4096  # bytes
WORTH_PLACING, SMALL_RESULT = 2**21, 16 * PAGE  # bytes of an input, and of a result such as a mean


def numbers(name: str, values: Any) -> ndarray:
    """`values` as a plain array of real numbers that is not empty."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        found = f"an array of {array.dtype}" if array.ndim else type(values).__name__
        raise TypeError(f"{name} must be an array of real numbers, not {found}")
    if not array.size:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    return array


def floats(names: Iterable[str], arrays: Sequence[Any]) -> Sequence[ndarray]:
    """The arrays in one precision: float32 if that holds all their types, and otherwise float64."""
    dtype = getattr(arrays[0], "dtype", None)
    if dtype is FLOAT32 or dtype is FLOAT64:
        for X in arrays:  # a plain loop, as this is a good part of a small kernel's time
            if type(X) is not ndarray or X.dtype is not dtype or not X.size:
                break
        else:
            return arrays
    checked = list(map(numbers, names, arrays))
    dtype = FLOAT32 if np.result_type(FLOAT32, *checked) == FLOAT32 else FLOAT64
    return tuple(X.astype(dtype, copy=False) for X in checked)


def expect(name: str, X: ndarray, shape: Shape, why: str) -> None:
    if X.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, {why}, not {X.shape}")


def writable(name: str, X: Any, shape: Shape | None = None) -> ndarray:
    if not isinstance(X, ndarray):
        raise TypeError(f"{name} must be a NumPy array to write into, not {type(X).__name__}")
    X = np.asarray(X)
    if not X.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if shape is not None and X.shape != shape:
        raise ValueError(f"{name} has shape {X.shape}, but the result has {shape}")
    return X


def expect_apart(what: str, arrays: list[ndarray]) -> None:
    if any(np.shares_memory(X, Y) for X, Y in combinations(arrays, 2)):
        raise ValueError(f"{what} must not share memory")


def _empty_beside(X: ndarray, shape: Shape, dtype: np.dtype) -> ndarray:
    """An array for a result computed from X. A large one starts a little earlier in its page.

    A load waits for earlier stores to the same place in any page, and the heap puts each array a
    few bytes further into a page than the last.
    """
    size = math.prod(shape) * dtype.itemsize
    if X.nbytes < WORTH_PLACING or size < SMALL_RESULT:
        return np.empty(shape, dtype)
    memory = np.empty(size + PAGE, np.uint8)
    start = (FACTS.address_of(X) // CACHE_LINE - 4) * CACHE_LINE
    return ndarray(shape, dtype, memory, (start - FACTS.address_of(memory)) % PAGE)


def room(out: Any, shape: Shape, dtype: np.dtype, inputs: Sequence[ndarray]) -> ndarray:
    """A contiguous array for a result: `out` itself unless writing there would spoil an input.

    `copied_into` then copies the result if it is elsewhere.
    """
    if out is None:
        return _empty_beside(inputs[0], shape, dtype)
    out = writable("out", out, shape)
    if dtype.kind == "f" and out.dtype.kind != "f":
        raise TypeError(f"out must be an array of floats, not of {out.dtype}")
    overlaps = any(np.may_share_memory(out, X) for X in inputs)
    usable = out.dtype == dtype and out.flags.c_contiguous and not overlaps
    return out if usable else np.empty(shape, dtype)


def targets(out: Any, count: int) -> tuple[Any, ...]:
    """`out` for several results: an array for the first, or a tuple of arrays and None."""
    if not isinstance(out, tuple):
        return (out,) + (None,) * (count - 1)
    if len(out) != count:
        raise ValueError(f"out has {len(out)} entries, but there are {count} results")
    expect_apart("the arrays in out", [writable("out", X) for X in out if X is not None])
    return out
