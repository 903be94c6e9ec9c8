"""What the rules that rewrite a graph work with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from .._graph.graph import Node
from .._graph.op import Op
from .._graph.symbol import Symbol

Changes = dict[int, list[Node]]  # by a node's id, those that take its place

NO_NODE = Node(None, (), (), {})


class Flow:
    """Which node writes each symbol, and how many read it."""

    def __init__(self, nodes: list[Node], kept: set[Symbol]) -> None:
        self.nodes = nodes
        self.writers = {out: node for node in nodes for out in node.outputs}
        self.readers: Counter[Any] = Counter([x for node in nodes for x in node.inputs])
        self.readers.update(kept)

    def of(self, op: Op) -> list[Node]:
        return [node for node in self.nodes if node.op is op]

    def before(self, node: Node) -> Node:
        """What wrote this node's first input, if it was written for it alone."""
        x = node.inputs[0]
        writer = self.writers.get(x, NO_NODE)
        return writer if self.readers[x] == 1 and writer.outputs[:1] == (x,) else NO_NODE


def rewritten(
    nodes: list[Node], kept: set[Symbol], *rules: Callable[[Flow], Changes]
) -> list[Node]:
    """No two of the rules may change the same node."""
    flow = Flow(nodes, kept)
    changes = {old: new for rule in rules for old, new in rule(flow).items()}
    return [new for old in nodes for new in changes.get(id(old), [old])]
