"""One call of `fit`: epochs, and the measurements, callbacks and progress bar between them."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable
from contextlib import closing
from contextvars import ContextVar
from typing import Any, NamedTuple

from .._checks import is_ours
from .._data.sources import Dataset
from ..callbacks import Callback
from ..history import History
from ..losses import runs_natively
from .ahead import Ahead
from .inference import OutputError
from .learner import Learner
from .metrics import Metric, evaluate
from .network import Network
from .outputs import require_unsquashed
from .statistics import replace_stale_averages
from .step import require_reach
from .trainer import BACK_ONE_EPOCH, DivergenceError, FitOptions, Trainer, diverged

# Ctrl-C reaches only the main thread, which sets this for the fits in the others.
interruption: ContextVar[threading.Event | None] = ContextVar("interruption", default=None)


class Oversight(NamedTuple):
    """What happens between epochs. `model` is only handed to the callbacks."""

    metrics: dict[str, Metric]
    validation: Dataset | None
    callbacks: list[Callback]
    model: Any
    verbose: bool


def as_callbacks(callbacks: Callback | Iterable[Callback] | None) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks] * bool(callbacks)
    for callback in listed:
        if not isinstance(callback, Callback):
            raise TypeError(f"{callback!r} is not a Callback")
    return listed  # type: ignore[return-value]


class ProgressBar:
    """Counts steps, so that it moves within a long epoch too."""

    def __init__(self, epochs: int, batches: int, shown: bool) -> None:
        self.epochs, self.bar = epochs, None
        if shown:
            from tqdm.auto import tqdm  # a widget in notebooks, text elsewhere

            self.bar = tqdm(total=epochs * batches, unit="step", dynamic_ncols=True)

    def advance(self, steps: int) -> None:
        if self.bar is not None:
            self.bar.update(steps)

    def show(self, history: History) -> None:
        if self.bar is not None:
            latest = {
                name: f"{v[-1]:.4g}" for name, v in history.items() if v and name != "penalty"
            }
            self.bar.set_description(f"epoch {history.epochs}/{self.epochs}", refresh=False)
            self.bar.set_postfix(latest, refresh=False)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def _new_history(metrics: dict[str, Metric], validated: bool) -> History:
    names = ["loss", "penalty", *metrics]
    names += [f"val_{name}" for name in ("loss", *metrics)] if validated else []
    if len(set(names)) < len(names):
        raise ValueError(f"the metrics' names clash with those for validation: {names}")
    return History({name: [] for name in names})


def fit(
    learner: Learner, options: FitOptions, data: Dataset, epochs: int, oversight: Oversight
) -> History:
    network, validation = learner.network, oversight.validation
    network.require_training_rows(min(options.batch_size, data.rows))
    require_unsquashed(network, options.loss)
    require_reach(network, options.optimizer, options.regularizer)
    _warn_if_nothing_learns(network)
    network.build(data.inputs.shape)
    history = _new_history(oversight.metrics, validation is not None)
    if oversight.callbacks:
        history._measured_on = tuple(d.checksum() for d in (data, validation) if d)

    def start() -> Trainer:
        learner.use_optimizer(options.optimizer)
        learner.loss, learner.regularizer = options.loss, options.regularizer
        learner.metrics, learner.history = oversight.metrics, history
        learner.by_hand.forget()
        network.input_names, network.output_names = network.names_after(data)
        trainer = learner.trainer(options, data)
        for callback in oversight.callbacks:
            callback.on_fit_start(oversight.model, history)
        return trainer

    _run_epochs(learner, learner.or_undo(start), data, epochs, oversight)
    for callback in oversight.callbacks:
        callback.on_fit_end(oversight.model, history)
    return history


def _warn_if_nothing_learns(network: Network) -> None:
    if network.modules and not any(x._parameters or x._is_handwritten for x in network.all_layers):
        warnings.warn(
            "this model has no parameters, so fit changes nothing. A plain array in a module is a "
            "constant; declare what is to be learned with self.add_parameter(name, initial)",
            stacklevel=5,
        )


def _run_epochs(
    learner: Learner, trainer: Trainer, data: Dataset, epochs: int, oversight: Oversight
) -> None:
    metrics, validation, callbacks, model, verbose = oversight
    network, options, history = learner.network, trainer.options, learner.history
    settled_at = network.store.progress.steps
    # Between epochs, only such code can change a value that a module or the loss reads.
    hooks = [hook for x in callbacks for hook in (type(x), x.on_fit_start, x.on_epoch_end)]
    users_code_runs = any(map(callable, metrics.values())) or not all(map(is_ours, hooks))

    def settle_statistics() -> None:
        nonlocal settled_at
        if network.store.progress.steps != settled_at and not network.store.set_aside:
            replace_stale_averages(network, data, options.batch_size)
        settled_at = network.store.progress.steps

    def measure() -> dict[str, float]:
        if not (metrics or validation):
            return {}
        predictor = learner.predictor(recheck=users_code_runs or history.epochs == 1)
        how = options.loss, metrics, options.batch_size
        scores = evaluate(predictor, data, *how) if metrics else {}
        scores.pop("loss", None)
        if validation is not None:
            held_out = evaluate(predictor, validation, *how, "X_val")
            scores |= {f"val_{name}": value for name, value in held_out.items()}
        return scores

    def measure_or_go_back() -> dict[str, float]:
        try:
            return measure()
        except OutputError as error:
            assert trainer.snapshot is not None
            network.store.restore(trainer.snapshot)
            del history["loss"][-1], history["penalty"][-1]
            raise diverged(history.epochs + 1, str(error)) from None

    def after_steps(count: int) -> None:
        if (event := interruption.get()) and event.is_set():
            raise KeyboardInterrupt
        bar.advance(count)

    def train_and_measure() -> None:
        count = 1 if watched else min(trainer.epochs_at_a_time(), epochs - history.epochs)
        with trainer.bound(data):
            trainer.train(count, history, after_steps)
        if watched or history.epochs == epochs:
            settle_statistics()
        for name, value in measure_or_go_back().items():
            history[name].append(value)

    watched, ahead = bool(metrics or callbacks or validation), None
    if watched and epochs > 1 and runs_natively(options.loss) and not users_code_runs:
        ahead = Ahead(trainer, data, validation, metrics, learner.predictor())
    with closing(ProgressBar(epochs, trainer.batches.total, verbose)) as bar:
        try:
            while (left := epochs - history.epochs) > 0 and history.stopped_epoch is None:
                has_changed = trainer.key[0] != network.standing()
                if has_changed or (users_code_runs and trainer.is_outdated()):
                    trainer, ahead = learner.trainer(options, data), None
                if ahead and ahead.take_epoch(history, left):
                    after_steps(trainer.batches.total)
                else:
                    train_and_measure()
                bar.show(history)
                answers = [callback.on_epoch_end(model, history) for callback in callbacks]
                if any(answers):
                    history.stopped_epoch = history.epochs
        except (DivergenceError, KeyboardInterrupt) as error:
            settle_statistics()
            if isinstance(error, DivergenceError):
                for callback in callbacks:
                    if whereabouts := callback._on_divergence(model, history):
                        error.args = (str(error).replace(BACK_ONE_EPOCH, whereabouts),)
            raise
        finally:
            trainer.snapshot = None
            for values in history.values():  # an interrupted epoch's measurements are missing
                values += [float("nan")] * (history.epochs - len(values))
