"""Both passes over one batch, as the tools that look inside a network need them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.sources import Dataset
from .._graph.symbol import Symbol
from .._graph.trees import Tree, each, leaves
from .._ops.storing import stop_gradient, zeros
from .._tensors.batch_axis import batched
from .._tensors.scope import tensors_for
from .._tensors.tensor import Tensor, symbol_of
from .._train.by_hand import Passes
from .._train.network import Network
from .._train.objective import total_of_rows
from ..layers.recording import Recording
from ..losses import RowLoss


def is_reached(x: Symbol, graph: Recording) -> bool:
    """Whether any gradient arrives at x. None does at ids, or behind a comparison."""
    d = graph.gradients.get(x)
    return d is not None and not (d in graph.makers and graph.makers[d].op is zeros)


class LookingPasses(Passes):
    """With a `RowLoss`, the output is a share of the loss in each row, so its gradient is ones.

    That loss is recorded with the layers, since it may read their weights or draw noise. While
    `is_holding`, each `stop_gradient` gives what it gave in the first pass: it is a constant.
    """

    def __init__(
        self,
        network: Network,
        x: Tree[np.ndarray],
        training: bool,
        row_loss: tuple[RowLoss, Dataset] | None = None,
    ) -> None:
        self.row_loss, self.is_holding, self.held = row_loss, False, dict[int, np.ndarray]()
        super().__init__(network, len(leaves(x)[0]), training, each(lambda a: a.shape[1:], x))

    def _record_output(self, graph: Recording) -> Tree[Symbol]:
        out = super()._record_output(graph)
        if self.row_loss:
            out = _shares_of_loss(graph, out, *self.row_loss)
        for i, node in enumerate(graph.nodes):
            if node.op is stop_gradient:
                hold = replace(stop_gradient, reference=partial(self._hold, i), lower=None)
                graph.nodes[i] = node._replace(op=hold)
        return out

    def _hold(self, number: int, values: np.ndarray) -> np.ndarray:
        first = self.held.setdefault(number, values.copy())
        return first if self.is_holding else values.copy()


def _shares_of_loss(graph: Recording, out: Tree[Symbol], loss: RowLoss, data: Dataset) -> Symbol:
    def batch(values: np.ndarray) -> Symbol:
        return batched(graph.constant(values))

    y: Any = data.targets and each(batch, data.targets.take(slice(None)))
    weights = data.weights and batch(data.weights.array[:, None])
    total = graph.run_users_code(partial(total_of_rows, loss), out, y, weights)
    with tensors_for(graph):
        return batched(symbol_of(Tensor(total) * np.full(graph.rows, 1 / graph.rows**2)))
