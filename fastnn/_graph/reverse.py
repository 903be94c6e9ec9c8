"""Reverse-mode differentiation: the one backward pass, for every network."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce

from .graph import FORK, Graph, Node
from .tensor import Tensor


def backpropagate(
    graph: Graph,
    output: Tensor,
    gradient: Tensor,
    wanted: Iterable[Tensor],
    add: Callable[[Tensor, Tensor], Tensor],
) -> dict[Tensor, Tensor]:
    """Records what takes the output's `gradient` back to the `wanted` tensors, and nothing else.

    Returns the gradients of those and of every tensor on the way. Where a tensor was used several
    times, its gradient is a sum, which `add` takes in the order of the uses.
    """
    forward, needed = list(graph.nodes), set(wanted)
    for node in forward:
        if not needed.isdisjoint(node.inputs):
            needed.update(filter(None, node.outputs))

    terms = defaultdict(list, {output: [gradient]})
    gradients = {}
    for node in reversed(forward):
        if not (node.outputs and (out := node.outputs[0]) and out in terms):
            continue
        d = gradients[out] = reduce(add, reversed(terms.pop(out)))
        if needed.isdisjoint(node.inputs):
            continue
        first = len(graph.nodes)
        given = (d,) if node.op is FORK else node.op.differentiate(d, node)
        used = [(x, dx) for x, dx in zip(node.inputs, given, strict=False) if x in needed]
        graph.nodes[first:] = _only_for({dx for _, dx in used}, graph.nodes[first:])
        for x, dx in reversed(used):
            terms[x].append(dx)
    return gradients | {x: reduce(add, reversed(parts)) for x, parts in terms.items()}


def _only_for(results: set[Tensor], nodes: list[Node]) -> list[Node]:
    """A gradient rule gives every input's gradient. This keeps the work behind these."""
    kept = []
    for node in reversed(nodes):
        if not results.isdisjoint(node.outputs):
            kept.append(without_unread(node, results))
            results = results | set(filter(None, node.inputs))
    return kept[::-1]


def without_unread(node: Node, read: set[Tensor]) -> Node:
    """The node, less those of its optional outputs that are not in `read`."""
    outputs = zip(node.op.outputs, node.outputs, strict=True)
    kept = (out if out in read or name not in node.op.optional else None for name, out in outputs)
    return node._replace(outputs=tuple(kept))
