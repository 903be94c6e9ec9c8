"""Reverse-mode differentiation: the one backward pass, for every network."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .graph import FORK, Graph, Node
from .symbol import Symbol


def backpropagate(
    graph: Graph,
    seeds: Iterable[tuple[Symbol, Symbol]],
    wanted: Iterable[Symbol],
    total: Callable[[list[Any]], Symbol],
    first_node: int = 0,
) -> dict[Symbol, Symbol]:
    """Records what takes gradients back to the `wanted` symbols, and nothing else.

    Each seed is an output and its gradient. Returns the gradients of the wanted symbols that they
    reach, and of every symbol on the way. Where a symbol was used several times, its gradient is a
    sum, whose terms `total` gets in the order of the uses.
    """
    forward, needed = graph.nodes[first_node:], set(wanted)
    for node in forward:
        if not needed.isdisjoint(node.inputs):
            needed.update(filter(None, node.outputs))

    terms: dict[Any, list[Any]] = defaultdict(list)
    for output, gradient in seeds:
        terms[output].append(gradient)
    gradients = {}
    for node in reversed(forward):
        if not (node.outputs and (out := node.outputs[0]) and out in terms):
            continue
        d = gradients[out] = total(terms.pop(out)[::-1])
        if needed.isdisjoint(node.inputs):
            continue
        first = len(graph.nodes)
        given = (d,) if node.op is FORK else node.op.differentiate(d, node)
        used = [(x, dx) for x, dx in zip(node.inputs, given, strict=False) if dx and x in needed]
        graph.nodes[first:] = _only_for({dx for _, dx in used}, graph.nodes[first:])
        for x, dx in reversed(used):
            terms[x].append(dx)
            if x and not x.batched and len(terms[x]) == 2 and isinstance(dx, Symbol):
                terms[x] = [total(terms[x])]  # or a shared weight would hold a copy for each use
    return gradients | {x: total(parts[::-1]) for x, parts in terms.items()}


def _only_for(results: set[Symbol], nodes: list[Node]) -> list[Node]:
    """A gradient rule gives every input's gradient. This keeps the work behind these."""
    kept = []
    for node in reversed(nodes):
        if not results.isdisjoint(node.outputs):
            kept.append(without_unread(node, results))
            results = results | set(filter(None, node.inputs))
    return kept[::-1]


def without_unread(node: Node, read: set[Symbol]) -> Node:
    """The node, less those of its optional outputs that are not in `read`."""
    outputs = zip(node.op.outputs, node.outputs, strict=True)
    kept = (out if out in read or name not in node.op.optional else None for name, out in outputs)
    return node._replace(outputs=tuple(kept))
