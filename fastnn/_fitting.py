"""One call of `fit`: epochs, and the measurements, callbacks and progress bar between them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from ._engine.sources import Dataset
from ._metrics import Metric, evaluate
from ._training import Trainer
from .callbacks import Callback
from .history import History

if TYPE_CHECKING:
    from .model import Sequential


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


def new_history(metrics: dict[str, Metric], validated: bool) -> History:
    names = ["loss", "penalty", *metrics]
    names += [f"val_{name}" for name in ("loss", *metrics)] if validated else []
    if len(set(names)) < len(names):
        raise ValueError(f"the metrics' names clash with those for validation: {names}")
    return History({name: [] for name in names})


def run_epochs(
    model: Sequential,
    trainer: Trainer,
    data: Dataset,
    validation: Dataset | None,
    epochs: int,
    callbacks: list[Callback],
    verbose: Any,
) -> None:
    recipe, metrics, history = trainer.recipe, model._metrics, model.history

    def measure() -> dict[str, float]:
        scores = evaluate(model._predictor(), data, recipe.loss, metrics) if metrics else {}
        scores.pop("loss", None)
        if validation is not None:
            held_out = evaluate(model._predictor(), validation, recipe.loss, metrics)
            scores |= {f"val_{name}": value for name, value in held_out.items()}
        return scores

    watched = bool(metrics or callbacks or validation)
    with closing(ProgressBar(epochs, trainer.batches, bool(verbose))) as bar:
        try:
            while history.epochs < epochs and history.stopped_epoch is None:
                if trainer.key[0] != model._network.guard.version:  # a callback changed a layer
                    trainer = model._trainer(recipe, data)
                count = 1 if watched else min(trainer.epochs_at_a_time(), epochs - history.epochs)
                with trainer.runner.bound(data):
                    trainer.train(count, history, bar.advance)
                for name, value in measure().items():
                    history[name].append(value)
                bar.show(history)
                answers = [callback.on_epoch_end(model, history) for callback in callbacks]
                if any(answers):
                    history.stopped_epoch = history.epochs
        finally:
            trainer.snapshot = None
            for values in history.values():  # an interrupted epoch's measurements are missing
                values += [float("nan")] * (history.epochs - len(values))
    for callback in callbacks:
        callback.on_fit_end(model, history)
