"""Chooses backward products by how many zeros ReLU, dropout and max pooling put around them.

These products round in different ways. So the choice rests on the network alone, and is made before
fusion, which `trace` leaves out.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from .._native.builds import build_for
from .._ops.activations import relu_backward
from .._ops.dense import dense_backward
from .._ops.dropout import dropout_backward
from .._ops.images import convolve_backward, max_pool_gradient
from .flow import NO_NODE, Changes, Flow

# By the bytes in a vector: what a dot product costs for each vector of terms, and to finish. As
# measured, in units of the tile's time for one vector of terms; 16 bytes are taken to be like 32.
DOT_COSTS = {16: (1.8, 17), 32: (1.8, 17), 64: (1.2, 9)}


def by_dots_behind_gates(flow: Flow, dtype: np.dtype) -> Changes:
    """Where little of a dense layer's dA gets through, src_c/dots.h computes only that."""
    changes: Changes = {}
    uses = Counter(node.inputs[2] for node in flow.of(dense_backward))  # reuse.py takes shared ones
    for relu in flow.of(relu_backward):
        if (dropout := flow.before(relu)).op is not dropout_backward:
            continue
        dense, forward = flow.before(dropout), flow.writers[dropout.inputs[1]]
        if dense.op is not dense_backward or forward.inputs != relu.inputs[1:]:
            continue
        dZ, A, W = dense.inputs
        has_zeros = flow.writers.get(dZ, NO_NODE).op is relu_backward  # skipping those gains more
        if A is forward.outputs[0] and W and W.transposed and uses[W] == 1 and not has_zeros:
            open_share = (1 - forward.settings["p"]) / 2
            if _dots_pay(open_share, W.shape[0], dtype):
                changes[id(dense)] = [dense._replace(settings=dense.settings | {"by_dots": True})]
    return changes


def _dots_pay(open_share: float, terms: int, dtype: np.dtype) -> bool:
    sizes = build_for(dtype.name).SIZES
    per_vector, to_finish = DOT_COSTS[sizes["lanes"] * dtype.itemsize]
    vectors = terms / sizes["lanes"]
    return terms >= sizes["dot_terms"] and open_share * (per_vector * vectors + to_finish) < vectors


def directly_behind_pooling(flow: Flow) -> Changes:
    """Few pixels win a maximum. Skipping the others gains more than Winograd's filtering would."""
    changes: Changes = {}
    for node in flow.of(convolve_backward):
        source = flow.writers.get(node.inputs[0], NO_NODE)
        if source.op is relu_backward:
            source = flow.before(source)
        if source.op is max_pool_gradient:
            changes[id(node)] = [node._replace(settings=node.settings | {"mostly_zeros": True})]
    return changes
