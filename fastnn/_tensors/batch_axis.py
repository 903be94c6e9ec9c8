"""Keeps the samples on the first axis of a batch, where the ops need them.

An expression that moves them elsewhere, such as x.T, works on a copy that is no batch. That copy
has a fixed number of rows, so it pins the graph to this size of batch.
"""

from __future__ import annotations

from itertools import permutations

import numpy as np

from .._graph.graph import current_graph
from .._graph.symbol import Rows, Shape, Symbol, are_alike
from .._ops.moving import reshape


class CrossedRows(ValueError):
    """A column and a vector of the same rows were about to broadcast into a square."""


def with_shape(x: Symbol, shape: Shape) -> Symbol:
    if are_alike(x.shape, shape):
        return x
    out = reshape(x, shape=shape)
    out.is_flag = x.is_flag
    current_graph().is_pinned |= out.batched != x.batched
    return out


def unbatched(x: Symbol) -> Symbol:
    return with_shape(x, tuple(map(int, x.shape))) if x.batched else x


def batched(x: Symbol) -> Symbol:
    """Its first size must be a multiple of the batch's."""
    return with_shape(x, (Rows(x.shape[0]), *x.shape[1:]))


def clear_of(x: Symbol, axis: int) -> Symbol:
    """x, ready for an op that moves or picks along this axis."""
    return unbatched(x) if axis == 0 else x


def aligned(*operands: Symbol, own_axes: int = 0) -> list[Symbol]:
    """Ready to broadcast: any that have the samples' axis have it first, and are batches.

    The last `own_axes` of each take no part.
    """
    shapes = [x.shape[: len(x.shape) - own_axes] for x in operands]
    if all(not shape or are_alike(shape, shapes[0]) for shape in shapes) and not own_axes:
        return list(operands)
    try:
        whole = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(x.shape) for x in operands)
        raise ValueError(
            f"shapes {listed} do not broadcast: counting from the last axis, sizes must be equal "
            "or 1. Add an axis with None or keepdims=True, or transpose"
        ) from None
    _refuse_crossing(operands)

    leads = [bool(s) and (len(s), s[0]) == (len(whole), whole[0]) for s in shapes]
    is_batch = any(x.batched and lead for x, lead in zip(operands, leads, strict=True))
    return [
        batched(x) if is_batch and lead and (x.batched or whole[0] > 1) else unbatched(x)
        for x, lead in zip(operands, leads, strict=True)
    ]


def _refuse_crossing(operands: tuple[Symbol, ...]) -> None:
    """It is a slip, unless the column was made by adding an axis, as in v[:, None] - v."""
    batches, makers = [x for x in operands if x.batched], current_graph().makers
    for x, other in permutations(batches, 2):
        is_added = x in makers and makers[x].op is reshape
        if len(x.shape) > 2 and x.shape == (*other.shape, 1) and not is_added:
            raise CrossedRows(
                f"shapes {x.shape} and {other.shape} would broadcast the rows of one along the "
                "positions of the other. Use first[..., 0] or second[..., None]"
            )
    columns = [x for x in batches if x.shape[1:] == (1,)]
    is_meant = all(x in makers and makers[x].op is reshape for x in columns)
    if not is_meant and any(len(x.shape) == 1 for x in batches):
        n = columns[0].shape[0]
        raise CrossedRows(
            f"shapes ({n}, 1) and ({n},) would broadcast to ({n}, {n}), pairing every row with "
            "every other. Use column[:, 0] or vector[:, None]; or if that is meant, vector[None, :]"
        )
