"""Tells a layer's state from the batch that its `forward` left for `backward`.

A file must hold the first and never the second, and nothing in an attribute says which it is. So a
copy of the layer takes a few passes on made-up rows. What those passes overwrite, and can do
without with the same results, is a cache.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..layers import Layer
from ..layers.base import FIELDS
from ..layers.handwritten import call_forward
from ..layers.state import (
    DEEPEST,
    Attributes,
    attributes_of,
    contents,
    copy_attributes,
    digest,
    randomness_kept,
)

Path = tuple[Any, ...]  # the keys that lead from a layer's attributes to a value
Blanks = dict[Path, Any]  # what takes the place of each cache
REMOVED = object()

PASSES = 3  # a layer may skip its work in some
FEW_ROWS, MOST_ELEMENTS = 7, 2**20


def states_to_store(own: Sequence[Layer], layers: Sequence[Layer], dtype: Any) -> list[Attributes]:
    """The attributes of each of the `own` layers, without caches. `layers` are all the model's."""
    states = [
        {
            k: v
            for k, v in layer.__getstate__().items()
            if k not in FIELDS and k not in layer._checks
        }
        for layer in own
    ]
    blanks = [_Rehearsal(layer, layers, dtype).caches() for layer in own]
    if any(len(path) > 1 for found in blanks for path in found):
        states = copy_attributes(states, layers)
    for state, found in zip(states, blanks, strict=True):
        _blank_out(state, found)
    return states


def _blank_out(state: Attributes, blanks: Blanks) -> None:
    for (*way, key), blank in blanks.items():
        with suppress(LookupError):  # the layer's `__getstate__` has left it out already
            holder: Any = state
            for step in way:
                holder = contents(holder)[step]
            holder = holder if isinstance(holder, dict | list) else vars(holder)
            holder[key]  # noqa: B018
            if blank is REMOVED:
                del holder[key]
            else:
                holder[key] = copy.copy(blank)


def _ways_to_blank(value: Any, holder: Any) -> Iterator[Any]:
    if not isinstance(holder, list):
        yield REMOVED
    yield None
    if isinstance(value, np.ndarray):
        yield np.zeros_like(value)


def _holds_arrays(value: Any, depth: int = 0) -> bool:
    if isinstance(value, np.ndarray) or (isinstance(value, list) and len(value) > 0):
        return True
    return depth < DEEPEST and any(_holds_arrays(v, depth + 1) for v in contents(value).values())


class _Rehearsal:
    def __init__(self, layer: Layer, layers: Sequence[Layer], dtype: Any) -> None:
        self.layer, self.dtype, self.visited = layer, dtype, set(map(id, layers))
        self.blanks: Blanks = {}

    def caches(self) -> Blanks:
        attributes = attributes_of(self.layer)
        if self.layer.input_shape is None or not _holds_arrays(attributes):
            return {}
        first, again = self._run({}), self._run({})
        if first and again:
            # A layer that makes a new generator in each pass cannot repeat all of its results.
            self.expected = {i: r for i, r in enumerate(first[1]) if r == again[1][i]}
            self._search(attributes, attributes_of(first[0]), ())
        return self.blanks

    def _search(self, before: Any, after: Any, path: Path) -> None:
        if id(before) in self.visited or isinstance(before, tuple) or len(path) > DEEPEST:
            return
        self.visited.add(id(before))
        afterwards = contents(after)
        for key, value in contents(before).items():
            if not _holds_arrays(value) or digest(value) == digest(afterwards.get(key)):
                continue
            for blank in _ways_to_blank(value, before):
                if self._makes_no_difference({**self.blanks, (*path, key): blank}):
                    self.blanks[*path, key] = blank
                    break
            else:
                self._search(value, afterwards.get(key), (*path, key))

    def _makes_no_difference(self, blanks: Blanks) -> bool:
        trial = self._run(blanks)
        return trial is not None and all(trial[1][i] == r for i, r in self.expected.items())

    def _run(self, blanks: Blanks) -> tuple[Layer, list[Any]] | None:
        """A copy after its passes, and digests of all that it gave; None if it failed."""
        shape, rng = self.layer.input_shape or (), np.random.default_rng(0)
        rows = self.layer._batch_rows  # in case it has set memory aside for that many
        rows = rows if 0 < rows * math.prod(shape) <= MOST_ELEMENTS else FEW_ROWS
        # Positive, for the sake of logarithms and roots.
        batches = rng.uniform(0.1, 0.9, (PASSES + 1, rows, *shape)).astype(self.dtype)
        with suppress(Exception), randomness_kept([self.layer]), np.errstate(all="ignore"):
            twin = copy.deepcopy(self.layer)
            _blank_out(vars(twin), blanks)
            results = [digest(call_forward(copy.copy(twin), batches[0].copy(), False, 0))]
            for count, x in enumerate(batches[1:]):
                out = np.asarray(call_forward(twin, x, True, count))
                results.append(digest(out))
                with suppress(NotImplementedError):  # a first layer needs no backward pass
                    results.append(digest(twin.backward(rng.normal(size=out.shape))))
                results.append(digest(twin.gradients))
            results.append(digest(call_forward(copy.copy(twin), batches[0], False, 0)))
            return twin, [*results, digest(attributes_of(twin))]
        return None
