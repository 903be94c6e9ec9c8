"""Rewrites for weights that are used many times in a step, as in a recurrent network."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from .._graph.graph import Node
from .._graph.op import Op
from .._graph.symbol import Symbol
from .._ops.arithmetic import add
from .._ops.broadcasting import sum_to
from .._ops.dense import dense_backward
from .._ops.moving import transpose
from .._ops.products import lower_sums, outer_sum, times_matrix
from .._ops.storing import relay
from ..reference import arrays as reference
from .flow import Changes, Flow

MANY = 3  # uses


def _summed_sums(*parts: np.ndarray, factors: int) -> Any:
    if factors == 1:
        return sum(reference.sum_to(X, X.shape[-1:]) for X in parts)
    return sum(map(reference.outer_sum, parts[::2], parts[1::2]))


summed_sums = Op(
    _summed_sums, {"parts": "..."}, {"out": "..."}, name="summed_sums", lower=lower_sums
)


def summed_in_place(flow: Flow) -> Changes:
    """Each use adds its share to one gradient, rather than writing a matrix for `add` to read."""
    terms: dict[Any, list[tuple]] = {}  # by a symbol, the factors of each of its terms
    for node in flow.nodes:
        terms |= _as_terms(node)
    sums, absorbed = {}, set[Any]()
    for node in flow.of(add):
        (A, B), (out,) = node.inputs, node.outputs
        are_terms = all(x in terms and flow.readers[x] == 1 for x in (A, B))
        if are_terms and A and B and (A.shape, len(terms[A][0])) == (B.shape, len(terms[B][0])):
            terms[out], sums[out] = terms[A] + terms[B], node
            absorbed.update((A, B))

    changes: Changes = {}
    for out, node in sums.items():
        factors = tuple(x for term in terms[out] for x in term)
        settings = {"factors": len(terms[out][0])}
        changes[id(node)] = [Node(summed_sums, factors, (out,), settings)]
    for writer in (flow.writers[x] for x in absorbed):
        outputs = tuple(None if x in absorbed else x for x in writer.outputs)
        changes[id(writer)] = [writer._replace(outputs=outputs)] if any(outputs) else []
    return changes


def _as_terms(node: Node) -> dict[Any, list[tuple]]:
    """Those of its outputs that are sums over the rows: of a matrix, or of two's outer products."""
    found: dict[Any, list[tuple]] = {}
    if node.op is dense_backward:
        (dZ, A, W), (_, dW, db) = node.inputs, node.outputs
        found = {dW: [(A, dZ) if W and W.transposed else (dZ, A)], db: [(dZ,)]}
    elif node.op is outer_sum:
        found = {node.outputs[0]: [node.inputs]}
    elif node.op is sum_to and (X := node.inputs[0]) and len(X.shape) > 1:
        found = {node.outputs[0]: [(X,)]} if node.settings["shape"] == X.shape[-1:] else {}
    return {out: term for out, term in found.items() if out and term[0][0].batched}


def transposed_once(flow: Flow) -> Changes:
    """A product with a transposed matrix transposes it on the way, and would do so in each use."""
    uses: dict[Any, list[Node]] = defaultdict(list)
    for node in flow.nodes:
        if node.op is dense_backward and not any(node.outputs[1:]):
            uses[node.inputs[2]].append(node)
        elif node.op is times_matrix and node.settings["transposed"]:
            uses[node.inputs[1]].append(node)

    changes: Changes = {}
    for W, nodes in uses.items():
        if len(nodes) < MANY or any((node.op is dense_backward) != W.transposed for node in nodes):
            continue
        copy = Symbol(W.shape if W.transposed else W.shape[::-1])
        first = [
            Node(relay, (W,), (copy,), {})
            if W.transposed
            else Node(transpose, (W,), (copy,), {"axes": (1, 0)})
        ]
        for node in nodes:
            settings = node.settings if W.transposed else {"transposed": False}
            changed = node._replace(inputs=(*node.inputs[:-1], copy), settings=settings)
            changes[id(node)], first = [*first, changed], []
    return changes
