"""Follows activations and gradients over training."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._checks import flag, whole_number
from .._data.reading import as_inputs, as_rows, check_range, require_same_rows
from .._train.by_hand import Passes
from ..callbacks import Callback
from ..history import History
from ..layers import Layer
from ..layers.activations import Activation
from ..layers.chain import walk
from ..layers.randomness import randomness_kept
from ..losses import call_loss
from ..model import Sequential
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
    of a layer's values, or over one `unit` (a channel, in images). With targets `y`, the size of
    the loss's gradient is measured too. X is one batch, seen as in training, with its own batch
    statistics and with dropout, unless `training` is false.

    Results are dictionaries by position, and `names` describes each position. A further `fit` of
    the same model adds to them.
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

        For your own layers it is that of the first parameter. Empty without `y`.
        """
        return _stacked([record.gradients for record in self._records])

    def on_fit_start(self, model: Sequential, history: History) -> None:
        layers = dict(positions(model.layers))
        watched, columns = self._choose(layers), model.get_state().input_names
        inputs = as_inputs("the monitor's X", self._X, model.input_shape, columns)
        check_range("the monitor's X", inputs, model.dtype)
        if self._y is not None:
            targets = as_rows("the monitor's y", self._y)
            require_same_rows("the monitor's y", targets, inputs.rows)
            check_range("the monitor's y", targets, model.dtype)
        self._x = inputs.take(slice(None))

        names = {position: label(layer) for position, layer in layers.items()}
        same = watched == self._watched and list(names) == list(self.names)
        self._records = [r for r in self._records if same and r.step < model.steps]
        self._watched, self.names = watched, names
        self._record(model)

    def on_epoch_end(self, model: Sequential, history: History) -> None:
        self._record(model)

    def _record(self, model: Sequential) -> None:
        with randomness_kept(walk(model.layers)):
            self._records.append(self._measure(model))

    def _choose(self, layers: dict[str, Layer]) -> list[str]:
        if self._keys is None:
            chosen = [p for p, layer in layers.items() if isinstance(layer, Activation)]
            chosen = chosen or list(layers)
        else:
            chosen = [
                position_of(key, [x for p, x in layers.items() if "." not in p])
                for key in self._keys
            ]
        for position in chosen:
            layer = layers[position]
            width = min(shape[-1] for shape in (layer.input_shape, layer.output_shape) if shape)
            if self.unit is not None and self.unit >= width:
                raise ValueError(f"there is no unit {self.unit}: layer {position} has {width}")
        return chosen

    def _measure(self, model: Sequential) -> Record:
        loss = None if self._y is None else model.loss
        network, data = model.twin_for(self._x, self._y, loss=loss)
        layers = dict(positions(network.layers))
        passes = Passes(network, len(self._x), self._training)
        out = passes.forward(self._x)

        def percentiles(position: str, name: str) -> np.ndarray:
            values = passes.runner.read(passes.graph.symbols_of(layers[position])[name])
            values = values if self.unit is None else values[..., self.unit]
            return np.percentile(values, self.percentiles)

        inputs = {position: percentiles(position, "input") for position in self._watched}
        outputs = {position: percentiles(position, "output") for position in self._watched}
        sizes = {}
        if data.targets is not None:
            passes.backward(call_loss(model.loss, out, data.targets.take(slice(None)), None)[1])
            for position, layer in layers.items():
                if gradients := list(layer.gradients.values()):
                    sizes[position] = float(np.sqrt(np.mean(gradients[0].astype(float) ** 2)))
        return Record(network.store.progress.steps, inputs, outputs, sizes)


def _stacked(records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    return {key: np.array([r[key] for r in records]) for key in (records[0] if records else ())}
