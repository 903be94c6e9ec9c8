"""Code that runs between epochs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ._checks import below_one, flag, not_negative, whole_number
from .history import History

if TYPE_CHECKING:
    from ._train.store import Snapshot
    from .model import Sequential

__all__ = ["Callback", "EarlyStopping", "ReduceLROnPlateau"]


class Callback:
    """Subclass this and override any of the three methods.

    They may predict, evaluate, save, and change weights or layers' settings.
    """

    _serves_one_model = False  # whether copies of it would get in each other's way

    def on_fit_start(self, model: Sequential, history: History) -> None:
        """Called before the first epoch. `history` already has all its keys."""

    def on_epoch_end(self, model: Sequential, history: History) -> bool | None:
        """Called when the epoch's values are in `history`. Return True to stop training."""
        return None

    def on_fit_end(self, model: Sequential, history: History) -> None:
        """Called after the last epoch, unless an exception ended training."""

    def _on_divergence(self, model: Sequential, history: History) -> str | None:
        """If this moves the model, it says where to."""
        return None


class Watcher(Callback):
    """Follows one quantity of the history, and counts the epochs since it last improved."""

    def __init__(self, monitor: str, min_delta: float, mode: str) -> None:
        if mode not in ("auto", "min", "max"):
            raise ValueError(f'mode must be "auto", "min" or "max", not {mode!r}')
        self.monitor, self.mode = monitor, mode
        self.min_delta = not_negative("min_delta", min_delta)

    def on_fit_start(self, model: Sequential, history: History) -> None:
        if self.monitor not in history:
            hint = "; give fit validation_data or validation_split" * self.monitor.startswith(
                "val_"
            )
            raise ValueError(f"cannot monitor {self.monitor!r}: history has {list(history)}{hint}")
        mode, name = self.mode, self.monitor.removeprefix("val_")
        if mode == "auto":
            known = {"accuracy": "max", "r2": "max"}
            known |= dict.fromkeys(("loss", "penalty", "mse", "mae"), "min")
            if name not in known:
                raise ValueError(f'say which way {name!r} improves, with mode="min" or mode="max"')
            mode = known[name]
        self._sign = 1 if mode == "min" else -1
        self._lowest = self._to_beat = math.inf
        self._waited = 0

    def _observe(self, history: History) -> bool:
        """Says whether this epoch is the best so far. Patience needs a gain of `min_delta`."""
        value = self._sign * history[self.monitor][-1]
        self._waited += 1
        if value < self._to_beat:
            self._to_beat, self._waited = value - self.min_delta, 0
        is_best = value < self._lowest
        if is_best:
            self._lowest = value
        return is_best


class EarlyStopping(Watcher):
    """Stops after `patience` epochs in which `monitor` has not improved by more than `min_delta`.

    With `restore_best`, the model ends as it was after its best epoch, even if training ran to the
    end or diverged: weights, statistics, your layers' attributes, optimizer state and step count.
    `mode` ("min" or "max") is needed only for your own metrics.
    """

    _best: Snapshot | None = None

    def __init__(
        self,
        *,
        monitor: str = "val_loss",
        patience: int = 10,
        min_delta: float = 0.0,
        restore_best: bool = True,
        mode: str = "auto",
    ) -> None:
        super().__init__(monitor, min_delta, mode)
        self.patience = whole_number("patience", patience, 0)
        self.restore_best = flag("restore_best", restore_best)

    def on_fit_start(self, model: Sequential, history: History) -> None:
        super().on_fit_start(model, history)
        self._best, self._watched, self._optimizer = None, id(model), model.optimizer

    def on_epoch_end(self, model: Sequential, history: History) -> bool:
        if self._observe(history):
            history.best_epoch = history.epochs
            if self.restore_best:
                self._best = model.take_snapshot(self._best)
        return self._waited >= max(1, self.patience)

    def on_fit_end(self, model: Sequential, history: History) -> None:
        if self._best is not None:
            self.restore(model)

    def restore(self, model: Sequential) -> None:
        """Takes the model back to its best epoch, after Ctrl-C or an error has ended its `fit`."""
        if self._best is None or self._watched != id(model):
            raise RuntimeError(
                "this model has no best epoch to go back to: one is kept only with restore_best, "
                "and only from a fit that was cut short"
            )
        if self._optimizer is not model.optimizer:
            raise RuntimeError("the model has trained with another optimizer since its best epoch")
        model.restore_snapshot(self._best)
        self._best = None

    def _on_divergence(self, model: Sequential, history: History) -> str | None:
        if self._best is None:
            return None
        self.restore(model)
        return f"The model is back at its best epoch, {history.best_epoch}"


class ReduceLROnPlateau(Watcher):
    """Multiplies the rate by `factor` after `patience` epochs without improvement, to `min_lr`.

    The model keeps the reduction, on top of any schedule, until it is given a new optimizer.
    """

    def __init__(
        self,
        *,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        min_delta: float = 0.0,
        min_lr: float = 0.0,
        mode: str = "auto",
    ) -> None:
        super().__init__(monitor, min_delta, mode)
        self.factor, self.min_lr = below_one("factor", factor), not_negative("min_lr", min_lr)
        self.patience = whole_number("patience", patience, 0)

    def on_epoch_end(self, model: Sequential, history: History) -> None:
        self._observe(history)
        if self._waited >= max(1, self.patience):
            self._waited = 0
            if (rate := model.learning_rate) > self.min_lr:
                progress = model.get_state().progress
                progress.rate_scale *= max(self.factor, self.min_lr / rate)
                model.update_state(progress=progress)
