"""NumPy's matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.graph import current_graph
from .._graph.symbol import Symbol
from .._ops import products as ops
from .._ops.arithmetic import broadcast_shape
from .._ops.groups import grouped_product, shape_as_groups
from .._ops.moving import transpose
from .batch_axis import aligned, unbatched, with_shape
from .shaping import spread
from .tensor import Tensor, implements, symbol_of


def _before_swapping(x: Symbol) -> tuple[Symbol, bool]:
    """A product can read a matrix transposed, and then nothing needs the transposed copy."""
    graph, n = current_graph(), len(x.shape)
    maker = None if graph.is_literal else graph.makers.get(x)
    if maker and maker.op is transpose and maker.settings["axes"] == (*range(n - 2), n - 1, n - 2):
        return symbol_of(maker.inputs[0]), True
    return x, False


@implements(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    A, B = symbol_of(a), symbol_of(b)
    return Tensor(_product(A, B)) != 0 if A.is_flag and B.is_flag else _product(A, B)


def _product(A: Symbol, B: Symbol) -> Symbol:
    if not (A.shape and B.shape) or A.shape[-1] != B.shape[-2:][0]:
        raise ValueError(
            f"cannot multiply shapes {A.shape} @ {B.shape}: the last size of the first must be the "
            "last but one of the second. Transpose one of them, or use * for each element"
        )
    if len(B.shape) == 1:
        out = _product(A, with_shape(B, (*B.shape, 1)))
        return with_shape(out, out.shape[:-1])
    if len(A.shape) == 1:
        out = _product(with_shape(A, (1, int(A.shape[0]))), B)
        return with_shape(out, (*out.shape[:-2], out.shape[-1]))
    if len(B.shape) == 2:
        B, transposed = _before_swapping(B)
        return ops.times_matrix(A, unbatched(B), transposed=transposed)
    if stack := shape_as_groups(A, B):
        B, transposed = _before_swapping(with_shape(B, stack))
        return grouped_product(A, unbatched(B), transposed=transposed)

    (A, swap_a), (B, swap_b) = _before_swapping(A), _before_swapping(B)
    A, B = aligned(A, B, own_axes=2)
    stack = broadcast_shape(A.shape[:-2], B.shape[:-2])
    A, B = (spread(X, (*stack, *X.shape[-2:])) for X in (A, B))
    return ops.stacked_product(A, B, swap_a=swap_a, swap_b=swap_b)


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    if not (np.ndim(a) and np.ndim(b)):
        return a * b
    return matmul(a, b) if np.ndim(b) <= 2 else np.tensordot(a, b, (-1, -2))


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)[None, :]
