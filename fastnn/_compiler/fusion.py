"""Rewrites a graph so that it gives the same numbers with less work and memory.

Each rule looks for a pattern, and says which nodes take the place of which.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from .._graph.graph import Node
from .._graph.reverse import without_unread
from .._graph.symbol import Symbol
from .._ops.activations import relu_backward, relu_forward
from .._ops.arithmetic import BROADCASTING, add
from .._ops.broadcasting import broadcast
from .._ops.dense import dense_backward, dense_forward
from .._ops.dropout import dropout_backward, dropout_forward
from .._ops.lookups import look_up
from .._ops.moving import concatenate, cut, places_of
from .._ops.normalization import batchnorm_forward, batchnorm_inference
from .flow import Changes, Flow, rewritten
from .reuse import summed_in_place, transposed_once
from .small_tables import multiplied_before_look_up

CAN_END_IN_RELU = (dense_forward, batchnorm_forward, batchnorm_inference)


def fused(nodes: list[Node], kept: set[Symbol]) -> list[Node]:
    if any(node.op is look_up for node in nodes):
        nodes = rewritten(nodes, kept, multiplied_before_look_up)
    nodes = rewritten(nodes, kept, _ending_in_relu, _relu_then_dropout, _relus_then_concat)
    nodes = rewritten(nodes, kept, _relu_after_product, _masks_drawn_again)
    if any(node.op in (add, broadcast) for node in nodes):
        for rule in (_broadcast_by_its_readers, summed_in_place, transposed_once):
            nodes = rewritten(nodes, kept, rule)
    read = kept | {x for node in nodes for x in node.inputs if x}
    return [without_unread(node, read) if node.op is dropout_forward else node for node in nodes]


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


def _broadcast_by_its_readers(flow: Flow) -> Changes:
    """A sum's gradient is one number for many, which element-wise kernels can repeat."""
    sources = {node.outputs[0]: node.inputs[0] for node in flow.of(broadcast)}
    changes: Changes = {}
    for node in flow.nodes:
        can_repeat = node.op in BROADCASTING and node.op.lower  # a reference would not
        if can_repeat and not sources.keys().isdisjoint(node.inputs):
            flow.readers.subtract(node.inputs)
            changes[id(node)] = [
                node._replace(inputs=tuple(sources.get(x, x) for x in node.inputs))
            ]
    unread = (out for out in sources if out and out.array is None and not flow.readers[out])
    return changes | {id(flow.writers[out]): [] for out in unread}
