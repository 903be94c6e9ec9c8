"""Computes only once what a formula states twice, as x.mean() and x.var() both do the mean."""

from __future__ import annotations

from collections import defaultdict

from .graph import FORK, PAUSE, Graph, Node
from .symbol import are_alike


def merge_repeats(graph: Graph) -> None:
    """A repeated node becomes a fork of the first. A later reverse pass gains too."""
    earlier: dict[tuple, list[Node]] = defaultdict(list)
    for position, node in enumerate(graph.nodes):
        if node.op is FORK:
            continue
        if node.op is PAUSE or node.op.changes:  # from here on, one input may have two values
            return
        if not _only_computes(node):
            continue
        alike = earlier[node.op, *[x and x.root for x in node.inputs]]
        if first := next((other for other in alike if _gives_the_same(other, node)), None):
            for repeat, original in zip(node.outputs, first.outputs, strict=True):
                if repeat:
                    repeat.alias = original
            graph.nodes[position] = Node(FORK, first.outputs[:1], node.outputs[:1], {})
        else:
            alike.append(node)


def _only_computes(node: Node) -> bool:
    """An output with an alias is a parameter's gradient, which penalties will change."""
    is_plain = bool(node.outputs and node.outputs[0]) and not any(
        x and x.alias for x in node.outputs
    )
    return is_plain and not node.op.is_users and node.op.reports is None


def _gives_the_same(one: Node, other: Node) -> bool:
    return one.settings == other.settings and all(
        are_alike(x.shape, y.shape) if x and y else x is y
        for x, y in zip(one.outputs, other.outputs, strict=True)
    )
