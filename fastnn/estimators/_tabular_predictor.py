"""A trained ensemble, which blends its networks' outputs and adds the linear path."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..layers.ready_made import ReadyMade
from ..model import Sequential
from ._table import Table
from ._tabular_inputs import Encoder, Inputs
from ._tabular_linear import linear_path
from ._tabular_losses import Objective

FEW_ROWS = 16  # for so few, calling each network takes longer than its arithmetic


@dataclass
class Ensemble:
    """Trained networks by kind, and each kind's share of the prediction."""

    encoder: Encoder
    objective: Objective
    models: dict[str, list[Sequential]]
    shares: dict[str, float]
    slopes: np.ndarray | None  # the members' linear paths, blended into one

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).copy().items() if name != "_joined"}

    def predict(self, table: Table) -> np.ndarray:
        total: Any = 0 if self.slopes is None else linear_path(self.encoder, table, self.slopes)
        shares = [self.shares[k] / len(group) for k, group in self.models.items() for _ in group]
        inputs = self.encoder.transform(table)
        for share, outputs in zip(shares, self._outputs(inputs), strict=True):
            total = total + share * outputs.astype(np.float64)
        return self.objective.expanded(total)

    def _outputs(self, inputs: Inputs) -> Iterable[np.ndarray]:
        models = [model for group in self.models.values() for model in group]
        if len(inputs["numbers"]) > FEW_ROWS:
            return (self.objective.meaning(model.predict(inputs)) for model in models)
        if not hasattr(self, "_joined"):
            joined = Sequential([SideBySide([copy.deepcopy(model.layers[0]) for model in models])])
            joined.build_for(inputs)
            self._joined = joined
        return self.objective.meaning(self._joined.predict(inputs)).swapaxes(0, 1)


class SideBySide(ReadyMade):
    """Gives the outputs of all the networks, with shape (batch, networks, outputs)."""

    def __init__(self, networks: list[Any]) -> None:
        self.networks = networks

    def forward(self, x: Any) -> Any:
        return np.stack([network(x) for network in self.networks], axis=1)
