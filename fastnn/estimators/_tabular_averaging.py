"""Early stopping on a running average of a network's weights.

The weights of one step are noisy. Their average is steadier and predicts better, long before the
learning rate has fallen, so training can stop as soon as it starts to overfit.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..callbacks import Callback
from ..history import History
from ..model import Sequential

if TYPE_CHECKING:
    from .._train.store import Snapshot

RECENCY = 3  # the average counts each epoch as about this power of its number
PATIENCE = 0.4  # as a share of the epochs up to the best one


class BestAverage(Callback):
    """Records the average's loss as "val_loss", and ends with the best average in the model."""

    def __init__(
        self, validation: dict[str, Any], least_patience: float, on_epoch: Callable[[], Any]
    ) -> None:
        self.validation, self.least_patience, self.on_epoch = validation, least_patience, on_epoch
        self.average: np.ndarray | None = None
        self.best: np.ndarray | None = None
        self.now: Snapshot | None = None

    def on_epoch_end(self, model: Sequential, history: History) -> bool:
        self.now = now = model.take_snapshot(self.now)
        if self.average is None:
            self.average = now.values.copy()
        self.average += (now.values - self.average) * ((RECENCY + 1) / (RECENCY + history.epochs))
        model.restore_snapshot(now._replace(values=self.average))
        loss = model.evaluate(**self.validation, metrics=())["loss"]
        model.restore_snapshot(now)

        losses = history.setdefault("val_loss", [])
        if not losses or loss < min(losses):
            history.best_epoch, self.best = history.epochs, self.average.copy()
        losses.append(loss)
        self.on_epoch()
        best_epoch = history.best_epoch or 0
        return history.epochs - best_epoch >= max(self.least_patience, PATIENCE * best_epoch)

    def on_fit_end(self, model: Sequential, history: History) -> None:
        if self.now is not None and self.best is not None:
            model.restore_snapshot(self.now._replace(values=self.best))
        self.average = self.best = self.now = None

    def _on_divergence(self, model: Sequential, history: History) -> str | None:
        self.on_fit_end(model, history)
        return None
