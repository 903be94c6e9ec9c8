"""Rewrites a graph so that it gives the same numbers with less work and memory.

Each rule looks for a pattern, and says which nodes take the place of which.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from .._graph.graph import Node
from .._graph.op import Op
from .._graph.reverse import without_unread
from .._graph.symbol import Symbol
from .._ops.activations import relu_backward, relu_forward
from .._ops.dense import dense_backward, dense_forward
from .._ops.dropout import dropout_backward, dropout_forward
from .._ops.moving import concatenate, cut, places_of
from .._ops.normalization import batchnorm_forward, batchnorm_inference

Changes = dict[int, list[Node]]  # by a node's id, those that take its place

CAN_END_IN_RELU = (dense_forward, batchnorm_forward, batchnorm_inference)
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


def fused(nodes: list[Node], kept: set[Symbol]) -> list[Node]:
    nodes = _rewritten(nodes, kept, _ending_in_relu, _relu_then_dropout, _relus_then_concat)
    nodes = _rewritten(nodes, kept, _relu_after_product, _masks_drawn_again)
    read = kept | {x for node in nodes for x in node.inputs if x}
    return [without_unread(node, read) if node.op is dropout_forward else node for node in nodes]


def _rewritten(
    nodes: list[Node], kept: set[Symbol], *rules: Callable[[Flow], Changes]
) -> list[Node]:
    """No two of the rules may change the same node."""
    flow = Flow(nodes, kept)
    changes = {old: new for rule in rules for old, new in rule(flow).items()}
    return [new for old in nodes for new in changes.get(id(old), [old])]


def _ending_in_relu(flow: Flow) -> Changes:
    """Some kernels can apply ReLU to their result while it is still in registers."""
    changes: Changes = {}
    for relu in flow.of(relu_forward):
        if (first := flow.before(relu)).op in CAN_END_IN_RELU:
            changes |= _absorbed(first, relu, then_relu=True)
    return changes


def _relu_after_product(flow: Flow) -> Changes:
    """Likewise its backward pass, where a dense layer's input came straight from it."""
    changes: Changes = {}
    for relu in flow.of(relu_backward):
        dense = flow.before(relu)
        if dense.op is dense_backward and dense.inputs[1] is relu.inputs[1]:
            changes |= _absorbed(dense, relu, relu_slope=relu.settings.get("slope", 1.0))
    return changes


def _absorbed(first: Node, second: Node, **settings: Any) -> Changes:
    outputs = second.outputs + first.outputs[1:]
    both = first._replace(outputs=outputs, settings=first.settings | settings)
    return {id(first): [both], id(second): []}


def _relu_then_dropout(flow: Flow) -> Changes:
    """After ReLU and dropout, a value is positive just where both let it through.

    So their two backward passes need neither the mask nor the values before dropout.
    """
    changes: Changes = {}
    for relu in flow.of(relu_backward):
        if (dropout := flow.before(relu)).op is not dropout_backward:
            continue
        dout, mask = dropout.inputs
        if (forward := flow.writers[mask]).inputs == relu.inputs[1:]:
            inputs, scale = (dout, forward.outputs[0]), 1 / (1 - forward.settings["p"])
            both = Node(relu_backward, inputs, relu.outputs, {"slope": scale})
            changes |= {id(dropout): [], id(relu): [both]}
    return changes


def _masks_drawn_again(flow: Flow) -> Changes:
    """Hashing is faster than storing a mask, and dropout is its own backward pass."""
    changes: Changes = {}
    for backward in flow.of(dropout_backward):
        (dout, mask), (dA,) = backward.inputs, backward.outputs
        if mask in flow.writers:
            settings = flow.writers[mask].settings
            changes[id(backward)] = [Node(dropout_forward, (dout,), (dA, None), settings)]
    return changes


def _relus_then_concat(flow: Flow) -> Changes:
    """Where every branch ends in ReLU, one backward pass on the joined output does for them all.

    Then the branches' own outputs need not be kept.
    """
    joins = {join.inputs: join.outputs[0] for join in flow.of(concatenate)}
    relu_after = {id(flow.before(relu)): relu for relu in flow.of(relu_backward)}
    by_gradient: dict[Any, list[Node]] = defaultdict(list)
    for take in flow.of(cut):
        if id(take) in relu_after:
            by_gradient[take.inputs[0]].append(take)

    changes: Changes = {}
    for dy, takes in by_gradient.items():
        joined = joins.get(tuple(relu_after[id(take)].inputs[1] for take in takes))
        cuts = tuple(take.settings["spans"] for take in takes)
        if joined is None or (dy.shape, cuts) != (joined.shape, places_of(flow.writers[joined])):
            continue
        masked = Symbol(dy.shape)
        first = [Node(relu_backward, (dy, joined), (masked,), {})]
        for take in takes:
            relu = relu_after[id(take)]
            changes[id(take)] = [*first, take._replace(inputs=(masked,), outputs=relu.outputs)]
            changes[id(relu)], first = [], []
    return changes
