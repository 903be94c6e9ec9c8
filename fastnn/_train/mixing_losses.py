"""A `RowLoss` that compares rows, as a contrastive one does, depends on how they are batched.

So it cannot be measured on whatever chunks suit `predict`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from .._data.sources import Dataset
from .._graph.trees import each
from .._tensors.row_losses import total_over_rows
from .._tensors.scope import tensors_for
from ..losses import RowLoss
from .inference import mixes_rows
from .lengths import outputs_for
from .network import Network

Chunks = Iterable[tuple[Any, Any]]  # rows of the sources, and the output for them


def compares_rows(loss: RowLoss, network: Network, data: Dataset, rows: int) -> bool:
    """Whether a row's loss depends on the others in a batch of so many, or on their number."""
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


def in_batches(chunks: Chunks, data: Dataset, size: int) -> Iterator[tuple[Any, Any]]:
    """The same rows in batches of this size, but for the last."""
    out = each(lambda *parts: np.concatenate(parts), *(out for _, out in chunks))
    for first in range(0, data.rows, size):
        part = slice(first, first + size)
        yield part if data.subset is None else data.subset[part], each(itemgetter(part), out)
