"""The rewrite that spares a sparse input from being made dense; see _ops/sparse_input.py."""

from __future__ import annotations

from .._graph.graph import Node
from .._graph.symbol import Symbol
from .._ops.batches import check_finite, gather
from .._ops.dense import dense_backward, dense_forward
from .._ops.sparse_input import sparse_backward, sparse_forward
from .flow import Changes, Flow


def read_by_entries(flow: Flow, X: Symbol) -> Changes:
    """If one dense layer is all that needs the batch X, it can read the caller's matrix itself."""
    layer = [node for node in flow.of(dense_forward) if _takes(X, node)][:1]
    layer += [node for node in flow.of(dense_backward) if _takes(X, node)]
    checks = [node for node in flow.of(check_finite) if node.inputs[0] is X]  # its kernel checks
    fetch = flow.writers.get(X)
    if not (layer and fetch and fetch.op is gather and flow.readers[X] == len(layer + checks)):
        return {}

    order = {name: value for name, value in fetch.settings.items() if name != "shapes"}
    changes: Changes = {id(node): [] for node in checks}
    for node in layer:
        op = sparse_forward if node.op is dense_forward else sparse_backward
        changes[id(node)] = [node._replace(op=op, settings=node.settings | order)]
    shapes = {name: shape for name, shape in fetch.settings["shapes"].items() if name != "inputs"}
    others = tuple(x for x in fetch.outputs if x is not X)
    changes[id(fetch)] = [Node(gather, (), others, order | {"shapes": shapes})] if others else []
    return changes


def _takes(X: Symbol, node: Node) -> bool:
    """Whether it multiplies X by a layer's weights, and owes X no gradient."""
    operands = node.operands()
    return operands["A"] is X and operands["W"].transposed and not operands.get("dA")
