"""Refuses ids that would be rounded to other ids, as all whole numbers are floats in a model.

Large amounts may be rounded like any number, so it matters what the model does with a value.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data.sources import Source, SparseSource, parts_of
from .._graph.graph import FORK
from .._graph.symbol import Symbol
from .._graph.trees import Tree, each, leaves, named
from .._ops import arithmetic, lookups, moving, storing
from .._tensors import mistakes
from .._tensors.row_losses import total_over_rows
from .._tensors.scope import tensors_for
from ..layers.recording import Recording
from ..losses import RowLoss
from .network import Network

MOVES = (FORK, moving.reshape, moving.transpose, moving.cut, moving.concatenate, storing.copy)
COUNTING = (arithmetic.add, arithmetic.subtract, arithmetic.multiply, arithmetic.divide)


def require_exact_ids(
    network: Network, inputs: Source, targets: Source | None, loss: Any, rows: int, name: str = "X"
) -> None:
    """`rows` are those of a batch. The graph is consulted only if some value is that large."""
    targets = targets if isinstance(loss, RowLoss) else None
    if not (network.modules or targets):
        return
    parts = named(name, parts_of(inputs))
    parts |= named(name.replace("X", "y"), parts_of(targets)) if targets else {}
    limit = 2 ** (np.finfo(network.dtype).nmant + 1)
    sizes = [_largest(part) for part in parts.values()]
    if max(sizes) < limit:
        return
    with network.recording(rows, training=loss is not None) as graph:
        x = each(graph.input, inputs.shape)
        y = each(graph.input, targets.shape) if targets else None
        out = graph.forward(network.layers, x)
        if isinstance(loss, RowLoss):
            with tensors_for(graph):
                total_over_rows(loss.function, rows, out, y, None)
    for what, size, symbol in zip(parts, sizes, [*leaves(x), *leaves(y)], strict=False):
        if size >= limit and _must_be_exact(symbol, graph, limit):
            raise ValueError(
                f"{what} holds {size:,.0f} and is used as ids, but {network.dtype} tells whole "
                f"numbers apart only below {limit:,}. Number the ids from 0, as np.unique(ids, "
                "return_inverse=True) does"
                + ', or use dtype="float64"'
                * (network.dtype == np.float32)
            )


def require_no_mask_as_index(graph: Recording, x: Tree[Symbol], source: Source) -> None:
    """True and False in data are 1 and 0. As an index, NumPy would take them for a mask instead."""
    pairs = zip(leaves(x), leaves(parts_of(source)), strict=True)
    masks = {symbol for symbol, part in pairs if getattr(part.array, "dtype", None) == np.bool_}
    for op, inputs, outputs, settings in graph.nodes if masks else ():
        if op in MOVES and masks.issuperset(inputs):
            masks.update(outputs)
        elif op is lookups.check_indices and settings["wraps"] and inputs[0] in masks:
            raise TypeError(mistakes.MASK_AS_INDEX)


def _largest(source: Source) -> float:
    """0 where converting the values cannot round any."""
    dtype = getattr(source.array, "dtype", np.dtype(float))
    if dtype == np.float32 or dtype.itemsize <= 2:
        return 0
    is_sparse = isinstance(source, SparseSource)
    chunks = [source.array.data] if is_sparse else (chunk for _, chunk in source.chunks())
    ends = (end.item() for c in chunks for end in (c.min(initial=0), c.max(initial=0)))
    return max(abs(end) if np.isfinite(float(end)) else 0 for end in ends)


def _must_be_exact(x: Symbol, graph: Recording, limit: int) -> bool:
    """Whether x is compared with other ids, or whole numbers are computed from it, as by x % 100.

    As an index itself it is safe: no table is that long, so a rounded id is out of range too.
    """
    moved, computed = {x}, set[Symbol]()
    for op, inputs, outputs, _ in graph.nodes:
        given, made = list(filter(None, inputs)), list(filter(None, outputs))
        is_computed = not computed.isdisjoint(given)
        if not is_computed and moved.isdisjoint(given):
            continue
        if op in (arithmetic.floor, arithmetic.remainder) or (
            op is lookups.check_indices and is_computed
        ):
            return True
        if op is arithmetic.equal:
            if is_computed or not any(_is_small_constant(operand, limit) for operand in given):
                return True
        elif op in MOVES or op in COUNTING or op is arithmetic.where:
            (computed if is_computed or op in COUNTING else moved).update(made)
    return False


def _is_small_constant(x: Symbol, limit: int) -> bool:
    return x.root.array is not None and bool(np.abs(x.root.array).max() < limit)
