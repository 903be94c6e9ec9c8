"""A `RowLoss` that compares rows, as a contrastive one does, depends on how they are batched.

So it cannot be measured on whatever chunks suit `predict`.
"""

from __future__ import annotations

from collections.abc import Iterable
from math import isclose
from operator import itemgetter
from typing import Any

import numpy as np

from .._data.sources import Dataset
from .._graph.trees import each
from .._tensors.row_losses import total_over_rows
from .._tensors.scope import tensors_for
from ..losses import RowLoss
from .chunk_runners import mixes_rows
from .lengths import outputs_for
from .loss_calls import loss_value
from .network import Network

Chunks = Iterable[tuple[Any, Any]]  # rows of the sources, and the output for them
MANY_BATCHES = 8


def batches_for(
    loss: RowLoss, chunks: Chunks, network: Network, data: Dataset, size: int
) -> Chunks:
    """The chunks as they are, or if that could matter, their rows in batches of this size."""
    if not _may_compare_rows(loss, network, data, size):
        return chunks
    chunks = list(chunks)
    out = each(lambda *parts: np.concatenate(parts), *(out for _, out in chunks))

    def batch(first: int, count: int) -> tuple[Any, Any]:
        part = slice(first, first + count)
        return part if data.subset is None else data.subset[part], each(itemgetter(part), out)

    trial = batch(0, size), batch(size, size), batch(0, 2 * size)
    if data.rows > MANY_BATCHES * size and _adds_up(loss, data, trial):
        return chunks
    return [batch(first, size) for first in range(0, data.rows, size)]


def _adds_up(loss: RowLoss, data: Dataset, trial: Chunks) -> bool:
    """Whether two batches give together what they give apart.

    The graph cannot tell out[np.arange(len(y)), y] from a comparison, and batches are slow.
    """
    try:
        first, second, both = (
            loss_value(loss, each(_in_float64, out), data.targets and data.targets.take(rows), None)
            for rows, out in trial
        )
    except (ValueError, IndexError):  # it works only for one size
        return False
    return both != 0 and isclose(both, (first + second) / 2, rel_tol=1e-12)


def _may_compare_rows(loss: RowLoss, network: Network, data: Dataset, rows: int) -> bool:
    """By its graph, for a batch of so many."""
    answers = []

    def watched(out: Any, y: Any) -> Any:
        result = loss.function(out, y)
        answers.append(graph.is_pinned or any(mixes_rows(n) for n in graph.nodes if n.outputs))
        return result

    shape = outputs_for(network, data.inputs.shape, rows)
    with network.recording(rows, training=False) as graph, tensors_for(graph):
        y = each(graph.input, data.targets.shape) if data.targets else None
        total_over_rows(watched, rows, each(graph.input, shape), y, None)
    return answers[-1]


def _in_float64(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float64)
