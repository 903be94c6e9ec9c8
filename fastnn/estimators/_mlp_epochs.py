"""The stochastic solvers: `Sequential.fit` under scikit-learn's rules for stopping and rates."""

from __future__ import annotations

import copy
import math
import warnings
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer

from .._train.fitting import as_callbacks
from .._train.store import Snapshot
from .._train.trainer import DivergenceError
from ..callbacks import Callback, EarlyStopping, ReduceLROnPlateau
from ..history import History
from ..layers.caches import caches_of
from ..layers.chain import walk
from ..model import Sequential
from ..optimizers import SGD, Optimizer
from ._mlp_network import module_settings
from ._mlp_objective import Examples, Objective

SMALLEST_RATE = 1e-6  # where learning_rate="adaptive" gives up


def _restores_best(callback: Callback) -> bool:
    return isinstance(callback, EarlyStopping) and callback.restore_best


class Epochs(Callback):
    """One call of `fit` or `partial_fit`. What must outlive it is kept on the estimator."""

    def __init__(
        self, mlp: Any, objective: Objective, rows: Examples, held_out: Examples | None
    ) -> None:
        self.mlp, self.objective, self.rows, self.held_out = mlp, objective, rows, held_out
        self.model: Sequential = mlp.model_
        self.schedule = mlp.learning_rate if mlp.solver == "sgd" else "constant"
        self.callbacks = as_callbacks(mlp.callbacks)
        self.scorer = None if mlp.scoring in (None, "loss") else get_scorer(mlp.scoring)
        is_default = mlp.scoring is None and not mlp._loss_is_score
        self.score_name = "val_" + (mlp._default_metric if is_default else "score")
        self.best: Snapshot | None = None
        self.stopped = False
        self.settings = module_settings(mlp.layers or ())

    def run(self, epochs: int, partial: bool) -> None:
        mlp = self.mlp
        self._leave_behind(partial)
        self._resume()
        # A return to Python costs more than a small epoch, so it is avoided where it can be.
        watched = self.held_out or self.callbacks or mlp.verbose or self.schedule == "invscaling"
        try:
            while mlp.n_iter_ < epochs and not self.stopped:
                left = epochs - mlp.n_iter_
                until_a_stop_can_come = max(1, mlp.n_iter_no_change + 1 - mlp._epochs_without_gain)
                self._fit(left if watched else int(min(left, until_a_stop_can_come)), bool(watched))
            if not (partial or self.stopped):
                warnings.warn(
                    f"Stochastic Optimizer: Maximum iterations ({epochs}) reached and the "
                    "optimization hasn't converged yet.",
                    ConvergenceWarning,
                    stacklevel=5,
                )
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=5)
        except DivergenceError:
            self.stopped = True  # a warm start must not go on from the brink
            on_best = self.best is not None or any(map(_restores_best, self.callbacks))
            raise DivergenceError(
                f"training diverged in epoch {len(mlp.loss_curve_) + 1}: the loss or the weights "
                f"became non-finite. The model keeps its {'best' if on_best else 'last finite'} "
                "weights. Try a lower learning_rate_init, or standardized inputs and targets"
            ) from None
        finally:
            self._keep_best()
            self.model.update_state(history=mlp.history_)

    def _fit(self, epochs: int, watched: bool) -> None:
        rows, held_out, before = self.rows, self.held_out, self.model.history
        try:
            self.model.fit(
                rows.X,
                rows.targets,
                sample_weight=rows.weights,
                loss=self.objective.loss,
                optimizer=self._optimizer(),
                regularizer=self.objective.regularizer,
                epochs=epochs,
                batch_size=self.objective.batch_size,
                shuffle=bool(self.mlp.shuffle),
                validation_data=held_out and (held_out.X, held_out.targets, held_out.weights),
                callbacks=[self, *self.callbacks] if watched else None,
            )
        except KeyboardInterrupt:  # which ends this fit in order, so the best epoch is restored
            if self.model.history is not before:
                for callback in filter(_restores_best, self.callbacks):
                    callback.on_fit_end(self.model, self.model.history)
            raise
        finally:  # the epochs before an error or Ctrl-C count too
            if (history := self.model.history) is not before:
                if history.epochs and not watched:
                    self._record(history["loss"], history["penalty"])
                    self._act_on_plateau()
                self._extend_history(history)

    def _optimizer(self) -> Optimizer:
        """The model's own while the settings are equal: a new one would undo cuts of the rate."""
        wanted = self.objective.optimizer()
        return self.model.optimizer if wanted == self.model.optimizer else wanted

    def on_fit_start(self, model: Sequential, history: History) -> None:
        if self.held_out:
            history[self.score_name] = []

    def on_epoch_end(self, model: Sequential, history: History) -> bool:
        mlp, rows_before = self.mlp, self.mlp.t_
        self._record(history["loss"][-1:], history["penalty"][-1:])
        if self.callbacks and module_settings(mlp.layers or ()) != self.settings:
            raise ValueError(
                "a callback has changed a module in layers=, but the MLP trains a copy. Change the "
                "one in model.layers, of the model that the callback is given"
            )
        if mlp.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {mlp.loss_:.8f}")
        if self.held_out:
            history[self.score_name].append(self._score(history["val_loss"][-1]))
            self._record_score(history[self.score_name][-1])
        if self.schedule == "invscaling":
            self._scale_rate(((rows_before + 1) / (mlp.t_ + 1)) ** mlp.power_t)
        self._act_on_plateau()
        return self.stopped

    @cached_property
    def _default_score(self) -> Callable[[], float]:
        return self.mlp._default_scorer(self.held_out, self.objective.loss)

    def _score(self, val_loss: float | None = None) -> float:
        """On the validation rows; higher is better."""
        assert self.held_out is not None
        X, y, targets, weights = self.held_out
        if self.mlp.scoring is None:
            return self._default_score()
        if self.scorer is None:
            if val_loss is None:
                options = dict(loss=self.objective.loss, metrics=(), sample_weight=weights)
                size = self.objective.batch_size
                val_loss = self.model.evaluate(X, targets, batch_size=size, **options)["loss"]  # type: ignore[arg-type]
            return -self.objective.scale * val_loss
        unnamed = copy.copy(self.mlp)  # X is an array by now, and should raise no warning
        vars(unnamed).pop("feature_names_in_", None)
        return float(
            self.scorer(unnamed, X, y, **({} if weights is None else {"sample_weight": weights}))
        )

    def _record(self, losses: list[float], penalties: list[float]) -> None:
        """Counts finished epochs, and without early stopping those that brought no gain."""
        mlp = self.mlp
        curve = self.objective.reported(np.array(losses), np.array(penalties)).tolist()
        mlp.n_iter_ += len(curve)
        mlp.t_ += len(curve) * self.rows.size
        mlp.loss_curve_ += curve
        mlp.loss_ = curve[-1]
        if not mlp.early_stopping:
            best, waited, tol = mlp.best_loss_, mlp._epochs_without_gain, mlp.tol
            for loss in curve:
                waited = 0 if loss <= best - tol else waited + 1
                best = loss if loss < best else best
            mlp.best_loss_, mlp._epochs_without_gain = best, waited

    def _record_score(self, score: float) -> None:
        mlp = self.mlp
        mlp.validation_scores_.append(score)
        if mlp.verbose:
            print(f"Validation score: {score:f}")
        if mlp.early_stopping:
            gained = score >= mlp.best_validation_score_ + mlp.tol
            mlp._epochs_without_gain = 0 if gained else mlp._epochs_without_gain + 1
            if score > mlp.best_validation_score_:
                mlp.best_validation_score_, self.best = score, self.model.take_snapshot(self.best)
                mlp.history_.best_epoch = len(mlp.loss_curve_)

    def _act_on_plateau(self) -> None:
        mlp = self.mlp
        if mlp._epochs_without_gain <= mlp.n_iter_no_change:
            return
        mlp._epochs_without_gain, rate = 0, self.model.learning_rate / self.objective.scale
        if self.schedule == "adaptive" and rate > SMALLEST_RATE:
            self._scale_rate(1 / 5)
            action = f"Setting learning rate to {rate / 5:f}"
        else:
            self.stopped = True
            action = "Learning rate too small. " * (self.schedule == "adaptive") + "Stopping."
        if mlp.verbose:
            watched = "Validation score" if mlp.early_stopping else "Training loss"
            print(
                f"{watched} did not improve more than tol={mlp.tol:f} for "
                f"{mlp.n_iter_no_change} consecutive epochs. {action}"
            )

    def _scale_rate(self, factor: float) -> None:
        """scikit-learn's velocity includes the rate, so a new rate must leave lr · v as it was."""
        factor = max(factor, 1e-12)  # keeps v within float32
        state = self.model.get_state()
        state.progress.rate_scale *= factor
        for velocity in state.moments:
            velocity /= factor
        self.model.update_state(progress=state.progress, moments=state.moments)

    def _extend_history(self, new: History) -> None:
        whole, before = self.mlp.history_, self.mlp.history_.epochs
        for name in dict.fromkeys([*whole, *new]):
            if name not in whole:
                whole[name] = [math.nan] * before
            whole[name] += new.get(name, [math.nan] * new.epochs)
        if new.best_epoch is not None and not self.mlp.early_stopping:
            whole.best_epoch = before + new.best_epoch
        self.stopped |= new.stopped_epoch is not None
        whole.stopped_epoch = whole.epochs if self.stopped else None

    def _leave_behind(self, partial: bool) -> None:
        """Drops what earlier calls concluded, where it does not hold for this one."""
        mlp, task = self.mlp, self.objective.fingerprint(self.rows)
        cuts = any(isinstance(callback, ReduceLROnPlateau) for callback in self.callbacks)
        rule = [self.schedule, cuts]
        new_task = not partial and getattr(mlp, "_task", task) != task
        if new_task:  # its losses cannot be compared with the old ones
            mlp.best_loss_, mlp._epochs_without_gain = None, 0
        had_stopped = not partial and mlp.history_.stopped_epoch is not None
        cuts_are_stale = (new_task or had_stopped) and self.schedule != "invscaling"
        new_rule = getattr(mlp, "_rate_rule", rule) != rule
        if cuts_are_stale or new_rule or self._optimizer() is not self.model.optimizer:
            progress = self.model.get_state().progress
            if isinstance(self.model.optimizer, SGD):
                self._scale_rate(1 / progress.rate_scale)
            self.model.update_state(progress=replace(progress, rate_scale=1.0))
            vars(mlp).pop("_unfinished", None)
        mlp._task, mlp._rate_rule = task, rule

    def _resume(self) -> None:
        mlp = self.mlp
        mlp.n_iter_ = 0
        if self.held_out and mlp.validation_scores_ is None:
            mlp.validation_scores_ = []
        fingerprint, last_epoch = vars(mlp).pop("_unfinished", (None, None))
        if not mlp.early_stopping:
            mlp.best_validation_score_ = None
            mlp.best_loss_ = math.inf if mlp.best_loss_ is None else mlp.best_loss_
            return
        mlp.best_loss_, mlp.best_validation_score_ = None, -math.inf
        if mlp.loss_curve_:  # a warm start; measured again, because the rows may be new
            mlp.best_validation_score_ = self._score()
            self.model.update_state(optimizer=self._optimizer())
            self.best = self.model.take_snapshot()
            if fingerprint == self._fingerprint(self.best):
                self.model.restore_snapshot(last_epoch)

    def _keep_best(self) -> None:
        """Goes back to the best epoch. A warm start goes on from the last, as if never stopped."""
        if self.best is not None:
            goes_on = self.mlp.warm_start and not self.stopped
            last_epoch = self.model.take_snapshot() if goes_on else None
            self.model.restore_snapshot(self.best)
            if last_epoch is not None:
                self.mlp._unfinished = self._fingerprint(self.best), self._without_rows(last_epoch)

    def _without_rows(self, snapshot: Snapshot) -> Snapshot:
        """It is stored with the estimator, so it must not hold a layer's last batch."""
        users = [layer for layer in walk(self.model.layers) if layer._is_handwritten]
        for layer, state in zip(users, snapshot.attributes, strict=True):
            for path in caches_of(layer, self.model.dtype):
                state.pop(path, None)
        return snapshot

    def _fingerprint(self, snapshot: Snapshot) -> tuple:
        """Changes if the user edits the weights or chooses another optimizer."""
        return zlib.crc32(snapshot.values.tobytes()), self.model.optimizer
