"""Every intermediate of one training step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._checks import whole_number
from .._compiler.runner import Runner
from .._data.sources import Dataset
from .._graph import steps
from .._graph.op import Op
from .._train.learner import loss_or_last, regularizer_or_last
from .._train.network import Network
from .._train.step import learning_parameters, record_gradients, record_penalties
from ..layers import BatchNorm, Dropout, Layer, LayerNorm
from ..layers.chain import walk
from ..layers.randomness import randomness_kept
from ..layers.recording import Recording
from ..losses import AnyLoss
from ..model import Sequential
from ..regularizers import Regularizer
from ._positions import LayerKey, label, position_of, positions
from ._report import Report

Arrays = dict[str, np.ndarray]


class LayerTrace(Mapping[str, np.ndarray]):
    """One layer's arrays in a `Trace`, by name: `record["dW"]`, or `record.dW`.

    Every layer has `input`, `output`, `d_output` and `d_input`. Dropout adds `mask`; batch and
    layer norm add the `mean` and `var` they used, and `Z_norm`. Each parameter is there with its
    gradient (`W` and `dW`). Where a penalty applies, `dW` includes it and `dW_loss` does not.
    `layer` is the model's layer, and `position` its place.
    """

    def __init__(self, position: str, layer: Layer, arrays: Arrays) -> None:
        self.position, self.layer, self._arrays = position, layer, arrays
        self._label = label(layer)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __getattr__(self, name: str) -> np.ndarray:
        arrays = vars(self).get("_arrays", {})
        if name not in arrays:
            raise AttributeError(f"this layer's trace has no {name!r}; it has {list(arrays)}")
        return arrays[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._arrays]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        shown = (f"{name} {array.shape}\n{array}" for name, array in self.items())
        return "\n".join([f"Layer {self.position}, {self._label}", *shown])


class Trace(Report):
    """What `model.trace(X, y)` returns. Print it for the size of every array.

    `trace[key]` is a `LayerTrace`, where `key` is an index into `model.layers`, a position such as
    "3.1.0" (layer 3, branch 1, layer 0), or the layer itself. Iterating follows `model.layers`;
    `by_position` has the layers inside branches too. `loss` and `penalty` are the step's values,
    and `output` is the last layer's.
    """

    _columns = ("position", "layer", "array", "shape", "mean", "std", "min", "max")
    _numeric = _columns[4:]

    def __init__(self, records: list[LayerTrace], loss: float, penalty: float) -> None:
        self.by_position = {record.position: record for record in records}
        self.loss, self.penalty = loss, penalty
        self.output = self[-1]["output"]

    def __getitem__(self, key: LayerKey) -> LayerTrace:
        layers = {position: record.layer for position, record in self.by_position.items()}
        return self.by_position[position_of(key, layers)]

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
                for name, array in record.items()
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
        arrays, step = _run(network, data, loss, regularizer, n or data.rows)
    records = [
        LayerTrace(position, layer, arrays[position]) for position, layer in positions(model.layers)
    ]
    return Trace(records, float(step[steps.LOSS]), float(step[steps.PENALTY]))


def _run(
    network: Network, data: Dataset, loss: AnyLoss, regularizer: Regularizer | None, n: int
) -> tuple[dict[str, Arrays], np.ndarray]:
    """Records the step as training does, up to the optimizer, and runs it once."""
    layers = dict(positions(network.layers))
    of_loss: dict[str, Arrays] = {}

    def keep_gradients_of_loss() -> None:
        for position, layer in layers.items():
            of_loss[position] = {name: d.copy() for name, d in layer.gradients.items()}

    learning = learning_parameters(network, regularizer)
    with network.recording(data.rows, training=True, keep_all=True) as graph:
        record_gradients(network, graph, data, loss, None)
        Op(keep_gradients_of_loss, {})()
        record_penalties(learning, n)

    table = steps.new_table(1)
    table[0, steps.ROWS], table[0, steps.COUNT] = data.rows, network.store.progress.draws
    runner = network.runner(graph)
    with runner.bound(data):
        runner.run(table)

    arrays = {}
    for position, layer in layers.items():
        arrays[position] = found = _forward_and_backward(layer, graph, runner)
        for name, gradient in layer.gradients.items():
            if learning.get(layer._parameters[name]) is not None:
                found[f"d{name}_loss"] = of_loss[position][name]
            found[f"d{name}"] = gradient.copy()
    return arrays, table[0]


def _forward_and_backward(layer: Layer, graph: Recording, runner: Runner) -> Arrays:
    """In the order in which a reader meets them."""
    named = {name: runner.read(b) for name, b in graph.symbols_of(layer).items()}
    found = {"input": named["input"]}
    found |= {name: getattr(layer, name).copy() for name in layer._parameters}
    if isinstance(layer, Dropout):  # with p = 0 it draws no mask
        found["mask"] = named.get("mask", np.ones_like(named["input"])) != 0
    if isinstance(layer, BatchNorm | LayerNorm):
        found |= {"mean": named["mean"], "var": named["var"]}
        with np.errstate(all="ignore"):  # the kernels never store it
            found["Z_norm"] = (named["input"] - named["mean"]) / np.sqrt(named["var"] + layer.eps)
    return found | {name: named[name] for name in ("output", "d_output", "d_input")}
