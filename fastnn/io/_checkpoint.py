"""The callback that saves a model during training."""

from __future__ import annotations

import os
import re

from .._checks import whole_number
from ..callbacks import Watcher
from ..history import History
from ..model import Sequential
from ._files import FilePath, require_writable
from ._saving import last_recorded

_FIELD = re.compile(r"\{(\w+)(?::([^{}]*))?\}")


class Checkpoint(Watcher):
    """Saves the model after every `every` epochs; or, with `monitor`, after each best epoch so far.

    In the file's name, "{epoch}" becomes the number of epochs that the model has trained in all,
    and a key of the history its last value; both take a format, as in "{epoch:02d}" or
    "{val_loss:.3f}". A later `fit` replaces the best file only with a better model, if it has the
    same `Checkpoint` and loss, or trains the same model on and measures it on the same rows. `mode`
    is as in `EarlyStopping`. List it after callbacks that change the model, such as
    `ReduceLROnPlateau`.
    """

    _serves_one_model = True
    _best_file: tuple[str, float, type] | None = None  # with its score, and its kind of loss

    def __init__(
        self, path: FilePath, *, every: int = 1, monitor: str | None = None, mode: str = "auto"
    ) -> None:
        super().__init__(monitor or "", 0.0, mode)
        self.path, self.every = os.fspath(path), whole_number("every", every)
        if monitor and every != 1:
            raise ValueError("give every or monitor, not both: the best epoch could be missed")

    def on_fit_start(self, model: Sequential, history: History) -> None:
        require_writable(self._file(model, history))  # a mistake should not cost an epoch
        if self.monitor:
            super().on_fit_start(model, history)
            file, score, loss = self._best_file or ("", 0.0, None)
            if loss is type(model.loss) and os.path.exists(file):
                self._lowest = self._sign * score
            elif (best := last_recorded(self.path, model, self.monitor)) is not None:
                self._lowest = min(self._lowest, self._sign * best)

    def on_epoch_end(self, model: Sequential, history: History) -> None:
        epoch = model.get_state().progress.epochs
        if self._observe(history) if self.monitor else epoch % self.every == 0:
            model.save(file := self._file(model, history))
            if self.monitor:
                self._best_file = file, history[self.monitor][-1], type(model.loss)

    def _file(self, model: Sequential, history: History) -> str:
        """Before the first epoch, a name like those to come."""
        known = {key: values[-1] if values else 0.0 for key, values in history.items()}
        known["epoch"] = model.get_state().progress.epochs + (history.epochs == 0)

        def filled(field: re.Match[str]) -> str:
            key, style = field.groups()
            if key not in known and style is None and not key.startswith("val_"):
                return field[0]  # a name may simply have braces
            try:
                return format(known[key], style or "")
            except (KeyError, ValueError):
                raise ValueError(
                    f"cannot fill in {field[0]} in {self.path}: it must be one of {list(known)}, "
                    "with a format for numbers"
                ) from None

        return _FIELD.sub(filled, self.path)
