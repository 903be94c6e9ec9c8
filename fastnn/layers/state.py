"""The state of a user's layer: whatever its own training passes change, such as a running mean.

It is copied and put back along with the weights. What only the user changes is a setting, and is
left alone. A value's *path* is the keys that lead to it, through dicts and the layer's own objects.
"""

from __future__ import annotations

import copy
import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

__all__: list[str] = []  # nothing here is public

Path = tuple[Any, ...]
Values = dict[Path, Any]
ABSENT = ...  # as a value: there is none at this path
DEEPEST, FEW_ITEMS = 8, 64

NOTES = "_fastnn"
# What any layer may have, as opposed to the attributes that a user's class adds.
FIELDS = {"_parameters", "_guard", "_built", "_branches", NOTES}
FIELDS |= {"trainable", "input_shape", "output_shape"}


def notes_on(layer: Any) -> SimpleNamespace:
    """What fastnn keeps about a user's layer, under one name that none of theirs will have.

    `stream` is `rng`, or its seed until it is asked for. `start` has the value from before training
    at each path that is state. `rows` were in the last of its `passes` in training.
    """
    if NOTES not in vars(layer):
        notes = SimpleNamespace(seed=None, stream=None, start={}, passes=0, inferences=0, rows=0)
        vars(layer)[NOTES] = notes
    return vars(layer)[NOTES]


def is_model(value: Any) -> bool:
    """A user's layer may hold one. Models are built on layers, so their class is not known here."""
    return hasattr(type(value), "restore_snapshot")


def holder_in(value: Any) -> Any:
    """The dict or list to look into for more values. None for a model, or a library's object."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        is_of_parts = 0 < len(value) <= FEW_ITEMS and all(holder_in(v) is not None for v in value)
        return value if is_of_parts else None
    attributes = getattr(value, "__dict__", None)
    if not isinstance(attributes, dict) or inspect.isroutine(value) or attributes.get("_guard"):
        return None
    is_foreign = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    is_foreign |= is_model(value)
    return None if is_foreign and not isinstance(value, SimpleNamespace) else attributes


def keys_of(holder: Any) -> Iterable[Any]:
    if isinstance(holder, list):
        return range(len(holder))
    return [key for key in holder if key not in FIELDS] if "_parameters" in holder else holder


def values_in(holder: Any, path: Path = (), within: tuple[int, ...] = ()) -> Iterator[tuple]:
    """Each path with its value."""
    for key in keys_of(holder):
        inner = holder_in(holder[key])
        if inner is None:
            yield (*path, key), holder[key]
        elif id(inner) not in within and len(path) < DEEPEST:
            yield from values_in(inner, (*path, key), (*within, id(holder)))


def value_at(holder: Any, path: Path) -> Any:
    try:
        for key in path[:-1]:
            holder = holder_in(holder[key])
        return holder[path[-1]]
    except (LookupError, TypeError):
        return ABSENT


def put(holder: Any, path: Path, value: Any) -> None:
    holder = holder_in(value_at(holder, path[:-1])) if path[1:] else holder
    if isinstance(holder, dict) and value is ABSENT:
        holder.pop(path[-1], None)
    elif isinstance(holder, dict) or (holder and value is not ABSENT and path[-1] < len(holder)):
        holder[path[-1]] = value


def copied(value: Any) -> Any:
    """Deep enough that changes in place do not reach it. A long list is only ever added to."""
    if isinstance(value, list) and len(value) <= FEW_ITEMS:
        return [copied(item) for item in value]
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, np.ndarray | list | deque | set) else value


def differs(value: Any, copy: Any) -> bool:
    if isinstance(value, np.ndarray) and isinstance(copy, np.ndarray):
        return value.shape != copy.shape or value.tobytes() != copy.tobytes()
    if isinstance(value, list | deque | set) and type(value) is type(copy):
        return len(value) != len(copy) or any(map(differs, value, copy))
    return value is not copy


class Observer:
    """Notes what a layer's training passes change.

    Assignments to `self` are seen in every pass. Changes in place or deeper down take copies to
    see, so they are looked for in ever fewer passes.
    """

    def __init__(self, layer: Any) -> None:
        self.layer = layer

    def run(self, method: Any, *arguments: Any) -> Any:
        attributes, notes = vars(self.layer), notes_on(self.layer)
        held, passes = dict(attributes), notes.passes
        is_thorough = passes < 4 or passes & (passes - 1) == 0
        before = {path: copied(v) for path, v in values_in(attributes)} if is_thorough else {}
        result = method(*arguments)
        for path, value in values_in(attributes) if is_thorough else ():
            if differs(value, old := before.get(path, ABSENT)):
                notes.start.setdefault(path, old)
        for name, value in attributes.items():
            if value is not held.get(name, ABSENT) and name not in FIELDS:
                notes.start.setdefault((name,), before.get((name,), held.get(name, ABSENT)))
        return result


class LayerStates:
    """The state of a network's handwritten layers, as a part of its snapshots."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers = layers

    def copy(self) -> list[Values]:
        return [
            {path: copied(value_at(vars(layer), path)) for path in notes_on(layer).start}
            for layer in self.layers
        ]

    def restore(self, states: Sequence[Values]) -> None:
        """What had not been seen to change when the copy was made was still at its start."""
        for layer, state in zip(self.layers, states, strict=False):
            values = notes_on(layer).start | state
            for path in sorted(values, key=len, reverse=True):  # a whole overrides its parts
                live, value = value_at(vars(layer), path), copied(values[path])
                if type(live) is type(value) is list:
                    live[:] = value  # the user may hold it too
                else:
                    put(vars(layer), path, value)

    def reset(self) -> None:
        self.restore([{}] * len(self.layers))
