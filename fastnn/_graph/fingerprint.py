"""Tells whether two recordings of the same code came out the same."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .graph import FORK, Graph
from .steps import PerStep
from .symbol import Symbol


def fingerprint(graph: Graph, first_node: int, results: Iterable[Symbol]) -> list[Any]:
    """The nodes from this one on, with their settings and the values of their constants."""
    names: dict[Symbol | None, Any] = {x: key for key, x in graph.constants.items()}
    count = len(names)

    def name(x: Symbol | None) -> Any:
        if x not in names:  # a parameter stands for itself; the others are numbered as they come
            names[x] = x if x is None or x.storage is not None else len(names) - count
        return names[x]

    parts: list[Any] = []
    for op, inputs, outputs, settings in graph.nodes[first_node:]:
        fixed = {key: value for key, value in settings.items() if not isinstance(value, PerStep)}
        parts.append((op if op is FORK else op.name, *map(name, inputs + outputs), fixed))
    return [*parts, *map(name, results)]
