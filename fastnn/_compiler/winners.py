"""Lets max pooling note which pixel won, so that the image need not be kept for its gradient.

The image is then only ever a block in one thread's cache. It is the largest matrix of its layer.
"""

from __future__ import annotations

from .._graph.graph import Node
from .._graph.symbol import Symbol
from .._ops.activations import relu_backward
from .._ops.images import gradient_of_winners, max_pool, max_pool_gradient, max_pool_with_winners
from .flow import Changes, Flow

MOST_PLACES = 2**24  # in a window; float32 counts no further


def pooled_by_winners(flow: Flow) -> Changes:
    relu_after = {id(flow.before(relu)): relu for relu in flow.of(relu_backward)}
    changes: Changes = {}
    for backward in flow.of(max_pool_gradient):
        (dout, A, maximum), window = backward.inputs, backward.settings["window"]
        forward, relu = flow.writers.get(maximum), relu_after.get(id(backward))
        if relu and (relu.inputs[1] is not A or relu.settings):
            relu = None
        if not (
            maximum
            and forward
            and forward.op is max_pool
            and flow.readers[A] == (3 if relu else 2)
            and window.stride_y * window.stride_x > 1
            and window.size_y * window.size_x <= MOST_PLACES
        ):
            continue
        winners, first, last = Symbol(maximum.shape), [], relu or backward
        if relu:  # a winner's gate is the maximum itself, so ReLU's backward pass can go first
            gated = Symbol(maximum.shape)
            first, dout = [Node(relu_backward, (dout, maximum), (gated,), {})], gated
        changes[id(forward)] = [
            forward._replace(op=max_pool_with_winners, outputs=(maximum, winners))
        ]
        changes[id(backward)] = []
        changes[id(last)] = [
            *first,
            Node(gradient_of_winners, (dout, winners), last.outputs, backward.settings),
        ]
    return changes
