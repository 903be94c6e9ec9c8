"""Every intermediate of one training step."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .._checks import whole_number
from .._data.sources import Dataset
from .._graph import steps
from .._graph.trees import each
from .._train.learner import loss_or_last, regularizer_or_last
from .._train.network import Network
from .._train.step import learning_parameters, record_gradients, record_penalties
from ..layers import Layer
from ..layers.chain import walk
from ..layers.randomness import randomness_kept
from ..losses import AnyLoss, RowLoss
from ..model import Sequential
from ..regularizers import Regularizer
from ._layer_trace import LayerTrace, arrays_of_call
from ._log import Log
from ._nodes import Nodes
from ._positions import LayerKey, position_of, positions
from ._reading import read_nodes, with_loss
from ._report import Report


class Trace(Report):
    """What `model.trace(X, y)` returns. Print it for the size of every array.

    `trace[key]` is a `LayerTrace`, where `key` is an index into `model.layers`, a position such as
    "3.1.0" (layer 3, branch 1, layer 0) or "3.up" (a module's sublayer), or the layer itself.
    Iterating follows `model.layers`; `by_position` has the layers inside others too. `nodes` has
    the same step as `Nodes`: one for each operator, function, layer and parameter. `loss` and
    `penalty` are the step's values, and `output` is the last layer's.
    """

    _columns = ("position", "layer", "array", "shape", "mean", "std", "min", "max")
    _numeric = _columns[4:]

    def __init__(
        self, records: list[LayerTrace], nodes: Nodes, output: Any, loss: float, penalty: float
    ) -> None:
        self.by_position = {record.position: record for record in records}
        self.nodes, self.output, self.loss, self.penalty = nodes, output, loss, penalty

    def __getitem__(self, key: LayerKey) -> LayerTrace:
        return self.by_position[position_of(key, [record.layer for record in self])]

    def __iter__(self) -> Iterator[LayerTrace]:
        return (record for position, record in self.by_position.items() if "." not in position)

    def __len__(self) -> int:
        return sum("." not in position for position in self.by_position)

    def _rows(self) -> list[tuple]:
        with np.errstate(all="ignore"):  # a trace is most useful when something has overflowed
            return [
                (record.position, record._label, name, array.shape)
                + tuple(float(f(array.astype(float))) for f in (np.mean, np.std, np.min, np.max))
                for record in self.by_position.values()
                for name, array in record._flat().items()
            ]

    def _footer(self) -> str:
        return f"loss {self.loss:.6g}, penalty {self.penalty:.6g}"


def trace(
    model: Sequential, X: Any, y: Any, *, loss: Any, regularizer: Any, sample_weight: Any, n: Any
) -> Trace:
    loss = loss_or_last(loss, model.loss)
    regularizer = regularizer_or_last(regularizer, model.regularizer)
    n = None if n is None else whole_number("n", n)
    network, data = model.twin_for(X, y, sample_weight, loss)
    network.require_training_rows(data.rows)
    with randomness_kept(walk(model.layers)):
        step = Step(network, data, loss, regularizer, n or data.rows)
        step.run(penalties=False)
    value = float(step.table[0, steps.LOSS])
    out = step.graph.calls[id(network.layers[-1])][-1].out
    nodes = with_loss(read_nodes(step.log, step.runner), step.log, out, loss, data, value)

    # A penalty is added in place, to memory that may hold other gradients too; so it comes last.
    twins = dict(positions(network.layers))
    records = [step.record_of(at, layer, twins[at]) for at, layer in positions(model.layers)]
    output = each(step.runner.read, out)
    step.run(penalties=True)
    for record in records:
        for name, gradient in twins[record.position].gradients.items():
            record._arrays[f"d{name}"] = gradient.copy()
    penalty = float(step.table[0, steps.PENALTY])
    return Trace(records, Nodes(nodes, model.layers), output, value, penalty)


class Step:
    """As training records it, up to the optimizer, with a pause before the penalties."""

    def __init__(
        self, network: Network, data: Dataset, loss: AnyLoss, default: Regularizer | None, n: int
    ) -> None:
        self.data, self.learning = data, learning_parameters(network, default)
        with network.recording(data.rows, training=True, keep_all=True) as graph:
            self.log = graph.log = Log(graph, network.layers)
            graph.is_literal = True
            if isinstance(loss, RowLoss):
                loss = copy.copy(loss)
                loss.function = partial(self.log.row_loss, loss.function)
            record_gradients(network, graph, data, loss, None)
            graph.pause()
            record_penalties(self.learning, n)
        self.graph, self.runner, self.table = graph, network.runner(graph), steps.new_table(1)
        self.table[0, [steps.ROWS, steps.COUNT]] = data.rows, network.store.progress.draws

    def run(self, penalties: bool) -> None:
        with self.runner.bound(self.data):
            self.runner.run_half(self.table, second=penalties)

    def record_of(self, position: str, layer: Layer, twin: Layer) -> LayerTrace:
        """All but the gradients that include the penalties."""
        count = len(self.graph.calls[id(twin)])
        calls = [arrays_of_call(twin, call, self.graph, self.runner) for call in range(count)]
        arrays = {name: getattr(twin, name).copy() for name in twin._parameters}
        if count == 1:
            arrays = {"input": None} | arrays | calls[0]
        for name, gradient in twin.gradients.items():
            if self.learning.get(twin._parameters[name]) is not None:
                arrays[f"d{name}_loss"] = gradient.copy()
            arrays[f"d{name}"] = None  # keeps its place in the order
        return LayerTrace(position, layer, arrays, None if count == 1 else calls)
