"""Follows activations and gradients over training."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._checks import flag, whole_number
from .._compiler.runner import Runner
from .._data.reading import as_rows, check_range, require_same_rows
from .._graph.trees import named
from .._train.loss_calls import call_loss
from ..callbacks import Callback
from ..history import History
from ..layers.activations import Activation
from ..layers.chain import walk
from ..layers.randomness import randomness_kept
from ..losses import RowLoss
from ..model import Sequential
from ._passes import LookingPasses
from ._positions import LayerKey, label, position_of, positions


class Record(NamedTuple):
    step: int
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    gradients: dict[str, float]


class ActivationMonitor(Callback):
    """Measures the model on the rows X before training and after each epoch. Changes nothing.

    `layers` lists indices into `model.layers`, positions such as "3.1.0", or layers; by default,
    the activation functions (or every layer, if there are none). `percentiles` are taken over all
    of a layer's values, or over one `unit` (a channel, in images). With targets `y`, or a `RowLoss`
    that needs none, the size of the loss's gradient is measured too. X is one batch, seen as in
    training, with its own batch statistics and with dropout, unless `training` is false.

    Results are dictionaries by position, and `names` describes each position. A layer's calls are
    pooled, and the arrays of a dict go by such keys as "0['mean']". A further `fit` of the same
    model adds to the results.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        layers: LayerKey | Iterable[LayerKey] | None = None,
        unit: int | None = None,
        percentiles: Iterable[float] = (15, 50, 85),
        training: bool = True,
    ) -> None:
        self._X, self._y, self._training = X, y, flag("training", training)
        single = isinstance(layers, str) or not isinstance(layers, Iterable)
        self._keys: Any = None if layers is None else [layers] if single else list(layers)  # type: ignore[arg-type]
        self.unit = None if unit is None else whole_number("unit", unit, 0)
        self.percentiles = tuple(map(float, percentiles))
        if not self.percentiles or not all(0 <= p <= 100 for p in self.percentiles):
            raise ValueError(f"percentiles must lie between 0 and 100, not {self.percentiles}")
        self.names: dict[str, str] = {}
        self._records: list[Record] = []
        self._watched: list[str] = []

    @property
    def steps(self) -> np.ndarray:
        """The number of updates before each measurement."""
        return np.array([record.step for record in self._records], int)

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        """For each watched layer, its input's percentiles: (measurements, percentiles)."""
        return _stacked([record.inputs for record in self._records])

    @property
    def outputs(self) -> dict[str, np.ndarray]:
        """The same for its output."""
        return _stacked([record.outputs for record in self._records])

    @property
    def gradients(self) -> dict[str, np.ndarray]:
        """For every layer with parameters, the root mean square of dW (or dγ) at each measurement.

        For your own layers it is that of the first parameter. Empty without a loss to measure.
        """
        return _stacked([record.gradients for record in self._records])

    def on_fit_start(self, model: Sequential, history: History) -> None:
        try:
            _, data = model.twin_for(self._X)
        except ValueError as error:
            whose = "the monitor's " if str(error).startswith("X") else "the monitor's X: "
            raise ValueError(f"{whose}{error}") from error
        if self._y is not None:
            targets = as_rows("the monitor's y", self._y)
            require_same_rows("the monitor's y", targets, data.rows)
            check_range("the monitor's y", targets, model.dtype)
        self._x = data.inputs.take(slice(None))
        self._has_loss = self._y is not None or self._loss_does_without_y(model)

        layers = dict(positions(model.layers))
        watched, names = self._choose(model), {p: label(layer) for p, layer in layers.items()}
        same = watched == self._watched and list(names) == list(self.names)
        self._records = [r for r in self._records if same and r.step < model.steps]
        self._watched, self.names = watched, names
        self._record(model)

    def on_epoch_end(self, model: Sequential, history: History) -> None:
        self._record(model)

    def _record(self, model: Sequential) -> None:
        with randomness_kept(walk(model.layers)):
            self._records.append(self._measure(model))

    def _loss_does_without_y(self, model: Sequential) -> bool:
        """Only by running it can we tell."""
        if not isinstance(model.loss, RowLoss):
            return False
        network, data = model.twin_for(self._x, loss=model.loss)
        try:
            LookingPasses(network, self._x, self._training, (model.loss, data))
        except (TypeError, AttributeError):
            return False
        return True

    def _choose(self, model: Sequential) -> list[str]:
        if self._keys is not None:
            return [position_of(key, model.layers) for key in self._keys]
        used = {p: x for p, x in positions(model.layers) if x.output_shape is not None}
        return [p for p, layer in used.items() if isinstance(layer, Activation)] or list(used)

    def _measure(self, model: Sequential) -> Record:
        loss: Any = model.loss if self._has_loss else None
        network, data = model.twin_for(self._x, self._y, loss=loss)
        layers, row_loss = dict(positions(network.layers)), isinstance(loss, RowLoss)
        passes = LookingPasses(network, self._x, self._training, (loss, data) if row_loss else None)
        out = passes.forward(self._x)

        inputs, outputs, sizes = dict[str, Any](), dict[str, Any](), {}
        for position in self._watched:
            calls = passes.graph.calls[id(layers[position])]
            if not calls and self._keys is not None:
                raise ValueError(f"layer {position} cannot be watched, as it is never called")
            inputs |= self._percentiles(position, [call.x for call in calls], passes.runner)
            outputs |= self._percentiles(position, [call.out for call in calls], passes.runner)
        if loss is not None:
            y = data.targets and data.targets.take(slice(None))
            passes.backward(np.ones(data.rows) if row_loss else call_loss(loss, out, y, None)[1])
            for position, layer in layers.items():
                if gradients := list(layer.gradients.values()):
                    sizes[position] = float(np.sqrt(np.mean(gradients[0].astype(float) ** 2)))
        return Record(network.store.progress.steps, inputs, outputs, sizes)

    def _percentiles(self, position: str, calls: list[Any], runner: Runner) -> dict[str, Any]:
        """Over all the calls, for each array of a dict."""
        pooled = defaultdict(list)
        for key, x in (pair for call in calls for pair in named(position, call).items()):
            values = runner.read(x)
            values = values[..., None] if values.ndim == x.batched else values
            if self.unit is not None and self.unit >= (width := values.shape[-1]):
                raise ValueError(f"there is no unit {self.unit}: layer {key} has {width}")
            pooled[key].append(values if self.unit is None else values[..., self.unit])
        return {
            key: np.percentile(np.concatenate(parts, axis=None), self.percentiles)
            for key, parts in pooled.items()
        }


def _stacked(records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    return {key: np.array([r[key] for r in records]) for key in (records[0] if records else ())}
