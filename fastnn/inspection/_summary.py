"""The table of a model's layers."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._graph.trees import Shapes
from ..layers import Layer, Module
from ..layers.chain import walk
from ..model import Sequential
from ._positions import Place, label, places
from ._report import Report


class LayerSummary(NamedTuple):
    """One row of a `Summary`. The parameters of layers inside others are in their own rows."""

    position: str
    layer: str
    output_shape: Shapes | None
    parameters: int | None
    frozen: bool


class Summary(Report):
    """What `model.summary()` returns. Print it, or let a notebook show it.

    `rows` has a `LayerSummary` for each layer, those in branches and modules included. A shared
    layer's parameters count in one row only. `parameters` counts the learned numbers, `trainable`
    those not frozen, and `statistics` batch norm's running ones and modules' state. Shapes and
    counts are None until the model is built.
    """

    _columns = ("position", "layer", "output shape", "parameters", "note")
    _numeric = ("parameters",)

    def __init__(self, model: Sequential) -> None:
        self.input_shape, self._dtype = model.input_shape, model.dtype
        built = self.input_shape is not None
        self.rows = tuple(
            LayerSummary(
                position,
                label(layer),
                layer.output_shape if built else None,
                _count(layer, learned=True) * (position == home) if built else None,
                not layer.trainable,
            )
            for position, layer, home in places(model.layers)
        )
        self._notes = [_note(place, built) for place in places(model.layers)]
        has_state = any(isinstance(x, Module) and _count(x, False) for x in walk(model.layers))
        self._kept = "numbers of state" if has_state else "running statistics"
        statistics = sum(_count(layer, learned=False) for layer in walk(model.layers))
        trainable = sum(row.parameters or 0 for row in self.rows if not row.frozen)
        self.parameters = sum(row.parameters or 0 for row in self.rows) if built else None
        self.trainable = trainable if built else None
        self.statistics = statistics if built else None

    def _rows(self) -> list[tuple]:
        return [(*row[:4], note) for row, note in zip(self.rows, self._notes, strict=True)]

    def _footer(self) -> str:
        if self.input_shape is None:
            return "Not built yet: fit the model, or call model.build(input_shape)."
        statistics = f", {self.statistics:,} {self._kept}" if self.statistics else ""
        return (
            f"Input {self.input_shape}, {self._dtype}: {self.parameters:,} parameters "
            f"({self.trainable:,} trainable){statistics}"
        )


def _note(place: Place, built: bool) -> str:
    position, layer, home = place
    if position != home:
        return f"the same as {home}"
    state = [f"{name} {p.shape}" for name, p in layer._parameters.items() if not p.learned]
    notes = {
        "frozen": not layer.trainable,
        "never called": built and layer.output_shape is None,
        f"state: {', '.join(state)}": state and isinstance(layer, Module),
    }
    return "; ".join(note for note, applies in notes.items() if applies)


def _count(layer: Layer, learned: bool) -> int:
    return sum(math.prod(p.shape) for p in layer._parameters.values() if p.learned == learned)
