"""The table of a model's layers."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..layers import Layer
from ..layers.chain import walk
from ..model import Sequential
from ._positions import label, positions
from ._report import Report


class LayerSummary(NamedTuple):
    """One row of a `Summary`. The parameters of layers inside branches are in their own rows."""

    position: str
    layer: str
    output_shape: tuple[int, ...] | None
    parameters: int | None
    frozen: bool


class Summary(Report):
    """What `model.summary()` returns. Print it, or let a notebook show it.

    `rows` has a `LayerSummary` for each layer, branches included. `parameters` counts the learned
    numbers, `trainable` those not frozen, and `statistics` batch norm's running means and
    variances. Shapes and counts are None until the model is built.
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
                _count(layer, learned=True) if built else None,
                not layer.trainable,
            )
            for position, layer in positions(model.layers)
        )
        statistics = sum(_count(layer, learned=False) for layer in walk(model.layers))
        trainable = sum(row.parameters or 0 for row in self.rows if not row.frozen)
        self.parameters = sum(row.parameters or 0 for row in self.rows) if built else None
        self.trainable = trainable if built else None
        self.statistics = statistics if built else None

    def _rows(self) -> list[tuple]:
        return [(*row[:4], "frozen" if row.frozen else "") for row in self.rows]

    def _footer(self) -> str:
        if self.input_shape is None:
            return "Not built yet: fit the model, or call model.build(input_shape)."
        statistics = f", {self.statistics:,} running statistics" if self.statistics else ""
        return (
            f"Input {self.input_shape}, {self._dtype}: {self.parameters:,} parameters "
            f"({self.trainable:,} trainable){statistics}"
        )


def _count(layer: Layer, learned: bool) -> int:
    return sum(math.prod(p.shape) for p in layer._parameters.values() if p.learned == learned)
