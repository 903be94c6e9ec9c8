"""A loss that is written for one row, as ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.graph import current_graph
from .._graph.symbol import Symbol
from .._graph.trees import Tree, each
from .batch_axis import CrossedRows, batched
from .tensor import Tensor, as_tensor, symbol_of


def total_over_rows(
    function: Callable[..., Any],
    rows: int,
    out: Tree[Symbol],
    y: Tree[Symbol] | None,
    weights: Symbol | None,
) -> Symbol:
    """The weighted sum of the rows' losses."""
    fork = current_graph().fork  # how they were made must not matter here
    out, y = each(fork, out), y and each(fork, y)
    try:
        result = function(each(Tensor, out), y and each(Tensor, y))
    except CrossedRows:
        if not (isinstance(y, Symbol) and isinstance(out, Symbol) and y.shape[1:] in ((), (1,))):
            raise
        # It takes y to be shaped like `out`, be that a column or a vector.
        result = function(Tensor(out), Tensor(y)[:, 0] if y.shape[1:] else Tensor(y)[:, None])

    shape = None if result is None or isinstance(result, tuple | dict) else symbol_of(result).shape
    if shape not in ((rows,), (rows, 1)):
        cure = "Add up each row's terms, as in .sum(axis=1)"
        if not shape:
            cure = "Leave out the gradient and the mean over rows; fastnn takes both"
        raise ValueError(
            f"a RowLoss must give one value for each row, of shape ({rows},), but it gave "
            f"{f'shape {shape}' if shape is not None else repr(result)}. {cure}"
        )
    losses: Any = Tensor(batched(symbol_of(as_tensor(result).reshape(-1, 1))))
    if weights is not None:  # a row of weight 0 counts for nothing, even if its loss has overflowed
        losses = np.where(Tensor(weights), losses * Tensor(weights), 0)
    return symbol_of(losses.sum())
