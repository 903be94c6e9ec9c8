"""The callback that saves a model during training."""

from __future__ import annotations

import os

from .._checks import whole_number
from ..callbacks import Watcher
from ..history import History
from ..model import Sequential
from ._files import FilePath, writable_path


class Checkpoint(Watcher):
    """Saves the model after every `every` epochs; or, with `monitor`, after each best epoch so far.

    "{epoch}" in the file's name becomes the number of epochs that the model has trained in all, so
    that each save keeps its own file. "Best" is within one `fit`, and `mode` is as in
    `EarlyStopping`. List it after callbacks that change the model, such as `ReduceLROnPlateau`.
    """

    def __init__(
        self, path: FilePath, *, every: int = 1, monitor: str | None = None, mode: str = "auto"
    ) -> None:
        super().__init__(monitor or "", 0.0, mode)
        self.path, self.every = os.fspath(path), whole_number("every", every)
        if monitor and every != 1:
            raise ValueError("give every or monitor, not both: the best epoch could be missed")

    def on_fit_start(self, model: Sequential, history: History) -> None:
        writable_path(self.path)  # a mistyped folder should not cost an epoch
        if self.monitor:
            super().on_fit_start(model, history)

    def on_epoch_end(self, model: Sequential, history: History) -> None:
        epoch = model._network.store.progress.epochs
        if self._observe(history) if self.monitor else epoch % self.every == 0:
            model.save(self.path.replace("{epoch}", str(epoch)))
