"""The objective and its gradient over all rows, as a function of one flat vector of weights."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data.sources import Dataset
from .._graph import steps
from .._graph.trees import each, leaves
from ..layers import Dropout
from ..losses import AnyLoss, RowLoss
from ..regularizers import L2, Regularizer
from .chunk_runners import mixes_rows
from .network import Network
from .step import learning_parameters, record_gradients, record_penalties

CHUNK_ELEMENTS = 2**19  # the gradient is summed over chunks, so sparse rows are never all dense


class FullBatch:
    def __init__(
        self, network: Network, data: Dataset, loss: AnyLoss, regularizer: Regularizer | None
    ) -> None:
        learning = learning_parameters(network, regularizer)
        drops = any(isinstance(x, Dropout) and x.p > 0 for x in network.all_layers)
        if drops or not all(isinstance(r, L2 | None) for r in learning.values()):
            raise ValueError(
                'solver="lbfgs" needs a smooth objective that stays the same from step to step: '
                "no dropout, and no regularizer but L2. Use another solver"
            )
        self.values: list[Any] = [p.value.array for p in learning]
        self.gradients: list[Any] = [p.gradient.array for p in learning]

        self.data, n = data, data.rows
        trees = [network.input_shape, *(x.output_shape for x in network.all_layers)]
        shapes = [shape for tree in trees if tree is not None for shape in leaves(tree)]
        self.normalizes = bool(network.learning_batch_norms())
        affordable = max(32, CHUNK_ELEMENTS // sum(map(math.prod, shapes)))
        is_whole = self.normalizes or isinstance(loss, RowLoss) or _needs_all_rows(network, n)
        size = n if is_whole else min(n, affordable)
        network.require_training_rows(size)
        self.spans = [(start, min(size, n - start)) for start in range(0, n, size)]
        with network.recording(size, training=True) as graph:
            record_gradients(network, graph, data, loss, None)
            record_penalties(learning, n)
        if graph.streams or graph.held:
            raise ValueError(
                'solver="lbfgs" needs an objective that stays the same from step to step, but a '
                "module draws noise or updates its state. Use another solver"
            )
        self.runner = network.runner(graph)

    def read(self) -> np.ndarray:
        return _flat(self.values)

    def write(self, flat: np.ndarray) -> None:
        start = 0
        for array in self.values:
            array.T[...] = flat[start : start + array.size].reshape(array.T.shape)
            start += array.size

    def chunks(self) -> Iterator[tuple[float, float, float, np.ndarray]]:
        """For each chunk: its share of the rows, its loss, the penalty, and their gradient."""
        for start, count in self.spans:
            table = steps.new_table(1)
            table[0, steps.START], table[0, steps.ROWS] = start, count
            self.runner.run(table)
            loss, penalty = table[0, steps.LOSS], table[0, steps.PENALTY]
            yield count / self.data.rows, loss, penalty, _flat(self.gradients)


def _needs_all_rows(network: Network, rows: int) -> bool:
    """Whether a module's output for a row depends on the others, or on how many there are."""
    if not network.modules:
        return False
    with network.recording(rows, training=True) as graph:
        graph.kept.update(
            leaves(graph.forward(network.layers, each(graph.input, network.input_shape)))
        )
    return graph.is_pinned or any(map(mixes_rows, graph.work()))


def _flat(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.T.ravel() for array in arrays], dtype=np.float64)
