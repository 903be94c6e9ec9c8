"""What the tabular estimators minimize, and what the networks' outputs then mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..losses import RowLoss
from ..reference.losses import log_softmax
from ._tabular_inputs import distance_of, quantiles

REGRESSION_LOSSES = ("squared_error", "absolute_error", "poisson", "quantile")
KNEE = 5.0  # scaled targets beyond this are compressed, for a quantile
_BUILT_IN = {
    "log_loss": "cross_entropy",
    "squared_error": "mse",
    "absolute_error": "mae",
    "poisson": "poisson",
}


@dataclass
class Objective:
    """A loss by scikit-learn's name. The absolute error is least at the quantile 0.5."""

    name: str
    quantile: float = 0.5

    @property
    def is_additive(self) -> bool:
        """Whether the outputs are the predictions, so that a linear path can be added to them."""
        return self.name not in ("log_loss", "poisson")

    @property
    def finds_a_quantile(self) -> bool:
        return self.name in ("absolute_error", "quantile")

    def compressed(self, scaled: np.ndarray) -> np.ndarray:
        """A quantile survives any rising map, so far targets are brought within reach."""
        return KNEE * np.arcsinh(scaled / KNEE) if self.finds_a_quantile else scaled

    def expanded(self, outputs: np.ndarray) -> np.ndarray:
        return KNEE * np.sinh(outputs.clip(-1e3, 1e3) / KNEE) if self.finds_a_quantile else outputs

    def for_networks(self) -> str | RowLoss:
        return _BUILT_IN.get(self.name) or RowLoss(self._pinball)

    def meaning(self, outputs: np.ndarray) -> np.ndarray:
        """Return the class probabilities or scaled targets that a network's outputs stand for."""
        if self.name == "log_loss":
            return np.exp(log_softmax(outputs))
        return np.exp(outputs.clip(-60, 60)) if self.name == "poisson" else outputs

    def of_rows(self, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's loss. Of classes, only the true one's probability is given."""
        if self.name == "log_loss":
            return -np.log(predicted[:, 0] + 1e-12)
        if self.name == "poisson":
            return np.mean(predicted - targets * np.log(predicted), axis=1)
        if self.name == "squared_error":
            return np.mean((predicted - targets) ** 2, axis=1)
        return self._pinball(predicted, targets)

    def _pinball(self, predicted: Any, targets: Any) -> Any:
        shortfall = targets - predicted
        return np.maximum(self.quantile * shortfall, (self.quantile - 1) * shortfall).mean(axis=1)

    def centre_and_scale(self, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """Return what makes the best constant prediction an output of 0, and errors about 1."""
        if self.finds_a_quantile:
            values, index = np.unique(y, return_inverse=True)
            mass = np.bincount(index, weights)
            centre = float(quantiles(values, mass, self.quantile))
            return centre, distance_of(values - centre, mass, 0.75)
        mean = np.average(y, weights=weights)
        if self.name == "poisson":
            return 0.0, mean
        return mean, np.sqrt(np.average((y - mean) ** 2, weights=weights))
