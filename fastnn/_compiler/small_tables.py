"""The rewrite for a dense layer on few different embeddings, such as those of characters."""

from __future__ import annotations

import math
from typing import Any

from .._graph.graph import Node
from .._graph.symbol import Symbol
from .._ops.dense import dense_backward, dense_forward
from .._ops.lookups import add_at, look_up
from .flow import Changes, Flow

REPEATS = 4  # look-ups in a batch for each row of the table, at least


def multiplied_before_look_up(flow: Flow) -> Changes:
    """dense(table[ids]) is dense(table)[ids], which multiplies each row of the table only once."""
    forwards = {node.inputs[:2]: node for node in flow.of(dense_forward)}
    scatters = {node.inputs[0]: node for node in flow.of(add_at)}
    changes: Changes = {}
    for backward in flow.of(dense_backward):
        (_, A, W), dA = backward.inputs, backward.outputs[0]
        fetch, forward, scatter = flow.writers.get(A), forwards.get((A, W)), scatters.get(dA)
        if not (fetch and forward and _repeats_rows(fetch) and flow.readers[A] == 2):
            continue
        if dA is None:  # the table is frozen
            changes |= _swapped(fetch, forward, backward, None)
        elif scatter and flow.readers[dA] == 1 and _is_gradient_of(scatter, fetch):
            changes |= _swapped(fetch, forward, backward, scatter.outputs[0]) | {id(scatter): []}
    return changes


def _repeats_rows(fetch: Any) -> bool:
    if fetch.op is not look_up or fetch.settings["axis"]:
        return False
    table, ids = fetch.inputs
    return len(table.shape) == 2 and math.prod(ids.shape) >= REPEATS * table.shape[0]


def _is_gradient_of(scatter: Node, fetch: Any) -> bool:
    table, ids = fetch.inputs
    return scatter.inputs[1] is ids and scatter.settings == {"axis": 0, "shape": table.shape}


def _swapped(fetch: Any, forward: Any, backward: Node, dtable: Symbol | None) -> Changes:
    (table, ids), (_, W, b), dZ = fetch.inputs, forward.inputs, backward.inputs[0]
    shape = (table.shape[0], W.shape[0])
    products, dproducts = Symbol(shape), Symbol(shape)
    return {
        id(fetch): [],
        id(forward): [
            Node(dense_forward, (table, W, b), (products,), {}),
            Node(look_up, (products, ids), forward.outputs, {"axis": 0}),
        ],
        id(backward): [
            Node(add_at, (dZ, ids), (dproducts,), {"axis": 0, "shape": shape}),
            Node(dense_backward, (dproducts, table, W), (dtable, *backward.outputs[1:]), {}),
        ],
    }
