"""Tells a layer's state from the batch that its `forward` left for `backward`.

A file must hold the first and never the second, and nothing in an attribute says which it is. So a
copy of the layer takes a few passes on made-up rows, with the attribute spoilt. If they overwrite
it without ever using it, it is a cache.
"""

from __future__ import annotations

import copy
import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .base import Layer
from .handwritten import call_forward, for_inference
from .randomness import randomness_kept
from .state import (
    ABSENT,
    FIELDS,
    Path,
    Values,
    copied,
    differs,
    holder_in,
    is_model,
    keys_of,
    notes_on,
    put,
    value_at,
    values_in,
)

__all__: list[str] = []  # nothing here is public

PASSES = 3  # a layer may skip its work in some
FEW_ROWS, MOST_ELEMENTS = 7, 2**20


class Spoilt:
    """A value that nothing can compute with."""

    def __eq__(self, other: object) -> bool:
        raise TypeError("a spoilt value was used")


def attributes_to_store(layers: Sequence[Layer], dtype: Any) -> list[tuple[dict[str, Any], Values]]:
    """For each layer, its attributes and the start of its state, both without caches."""
    stored, twins = [], dict[int, Any]()
    for layer in layers:
        state = layer.__getstate__()
        own = {k: v for k, v in state.items() if k not in FIELDS and k not in layer._checks}
        blanks = caches_of(layer, dtype) if layer._is_handwritten else {}
        if any(path[1:] for path in blanks):  # those holders are the live layer's
            own = {name: _twin_of(value, twins, deep=False) for name, value in own.items()}
        for path, blank in blanks.items():
            if value_at(own, path) is not ABSENT:
                put(own, path, blank)
        start = notes_on(layer).start.items()
        stored.append((own, {p: v for p, v in start if p[0] in own and not _within(p, blanks)}))
    return stored


def _within(path: Path, caches: Values) -> bool:
    """Whether the value at this path is a cache, or holds one."""
    return any(cache[: len(path)] == path for cache in caches)


def caches_of(layer: Layer, dtype: Any) -> Values:
    """By path, what is to be stored in place of each cache."""
    rows = notes_on(layer).rows or 1
    suspects = {p: v for p, v in values_in(vars(layer)) if _may_hold_rows(v, rows)}
    if layer.input_shape is None or not suspects:
        return {}
    # Positive numbers suit logarithms and roots; whole ones, a layer that looks them up.
    for high in (0.9, 0.0):
        if (twin := _rehearse(layer, dtype, high, {})) is not None:
            break
    else:
        return {}
    blanks: Values = {}
    for path, value in suspects.items():
        if not differs(value_at(vars(twin), path), value):
            continue
        tried = _rehearse(layer, dtype, high, {path: (spoilt := Spoilt())})
        if tried and value_at(vars(tried), path) is not spoilt:
            blanks[path] = ABSENT
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim > 1:
            tried = _rehearse(layer, dtype, high, {path: np.full_like(value, np.nan)})
            if tried and np.isfinite(value_at(vars(tried), path)).all():  # memory set aside
                blanks[path] = np.zeros_like(value)
    # The layer may look whether a cache is there before it writes one.
    for option in (blanks, {p: None if b is ABSENT else b for p, b in blanks.items()}):
        if not blanks or _rehearse(layer, dtype, high, option):
            return option
    return {}


def _may_hold_rows(value: Any, rows: int) -> bool:
    if isinstance(value, tuple | list | deque):
        return len(value) == rows or any(_may_hold_rows(item, rows) for item in value)
    return isinstance(value, np.ndarray) and value.ndim > 0 and value.size % rows == 0


def _rehearse(layer: Layer, dtype: Any, high: float, changes: Values) -> Layer | None:
    """A copy with these changes, after its passes. None if they failed, or gave NaN."""
    shape, rng, rows = layer.input_shape or (), np.random.default_rng(0), notes_on(layer).rows
    rows = rows if 0 < rows * math.prod(shape) <= MOST_ELEMENTS else FEW_ROWS
    with suppress(Exception), randomness_kept([layer]), np.errstate(all="ignore"):
        twin = _twin_of(layer, {}, deep=True, guard=layer._guard)
        for path, value in changes.items():
            put(vars(twin), path, copied(value))
        for count in range(PASSES):
            x = (high * rng.uniform(0.1, 1, (rows, *shape))).astype(dtype)
            results = [call_forward(for_inference(twin), x.copy(), False, 0)]
            results.append(call_forward(twin, x, True, count))
            with suppress(NotImplementedError):  # a first layer needs no backward pass
                twin.backward(rng.normal(size=np.shape(results[1])))
            if any(np.isnan(result).any() for result in results):
                return None
        return twin
    return None


def _twin_of(value: Any, twins: dict[int, Any], deep: bool, guard: Any = None) -> Any:
    """Copies the holders, and if `deep` all else that a pass may change.

    `guard` is that of the model whose own layer this is.
    """
    if id(value) in twins:
        return twins[id(value)]
    holder = vars(value) if deep and not twins else holder_in(value)
    if holder is None:
        is_generator = isinstance(value, np.random.Generator | np.random.RandomState)
        if deep and (is_generator or (is_model(value) and value.layers[0]._guard is not guard)):
            return copy.deepcopy(value)
        return copied(value) if deep else value
    twin = twins[id(value)] = for_inference(value) if isinstance(value, Layer) else copy.copy(value)
    inner = twin if holder is value else vars(twin)
    if isinstance(value, Layer):
        inner["_parameters"] = copy.deepcopy(value._parameters)
    for key in list(keys_of(holder)):
        inner[key] = _twin_of(holder[key], twins, deep, guard)
    return twin
