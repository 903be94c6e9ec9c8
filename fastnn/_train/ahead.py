"""Runs short epochs ahead of `fit`, many in one native call, and hands them over one at a time.

An epoch of a small network takes far less time than the Python that prepares and validates it. So
the native loop runs a stretch of epochs, and keeps the weights and predictions after each. The
callbacks then find the model exactly as it was after each epoch. If they stop, or change the rate,
the rest of the stretch is dropped. Anything unusual, such as NaN, is left to the ordinary loop.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from .._data.sources import Dataset
from .._graph import steps
from ..history import History
from .inference import Predictor
from .metrics import Metric, scores_of
from .stacked_losses import stacked_losses
from .statistics import may_have_stale_averages
from .trainer import MOST_STEPS, Trainer

# The limits of one stretch. What is run in vain is at most a few milliseconds of work.
MOST_EPOCHS, MOST_WORK, MOST_BYTES = 32, 1e8, 2**20


class Ahead:
    """For one call of `fit`, in which no user's code runs between the epochs."""

    def __init__(
        self,
        trainer: Trainer,
        data: Dataset,
        validation: Dataset | None,
        metrics: dict[str, Metric],
        predictor: Predictor,
    ) -> None:
        self.trainer, self.data, self.metrics, self.predictor = trainer, data, metrics, predictor
        self.store = store = trainer.network.store
        self.vectors = [store.values, store.gradients, *store.moments]
        self.has_batch_norm = bool(trainer.network.learning_batch_norms())
        # The data sets to measure, by the prefix of their names in the history.
        self.measured = {"": data} if metrics else {}
        self.measured |= {"val_": validation} if validation else {}
        self.longest = self.length = self._longest_stretch()  # 0 once it has given up
        self.taken = self.ready = 0  # epochs of the present stretch

    def _longest_stretch(self) -> int:
        trainer, sets = self.trainer, self.measured.values()
        if not trainer.can_run_ahead() or not all(
            map(self.predictor.runners.is_one_native_call, sets)
        ):
            return 0
        rows = self.data.rows + sum(data.rows for data in sets)
        work = trainer.runner.work * rows / trainer.runner.graph.rows
        elements = len(self.vectors) * self.store.size
        elements += sum(map(self.predictor.runners.elements_for, sets))
        room = MOST_BYTES / (elements * self.store.dtype.itemsize + 1)
        epochs = min(MOST_EPOCHS, MOST_WORK / (work + 1), room, MOST_STEPS / trainer.batches.total)
        return int(epochs) if epochs >= 2 else 0

    def take_epoch(self, history: History, left: int) -> bool:
        """Moves the model and the history on by one of the `left` epochs, if it can."""
        if not self.longest or self.store.set_aside:
            return False
        if self.taken < self.ready and self._was_interfered_with():
            self.length = self.ready = self.taken
        elif self.taken == self.ready:
            self.length = min(2 * self.length, self.longest)
        if self.taken == self.ready and not self._run_stretch(min(self.length, left)):
            self.longest = 0
            return False
        epochs_before = len(history["loss"])
        try:
            self._go_to(self.taken + 1)
            if self.has_batch_norm and may_have_stale_averages(self.trainer.network):
                self._go_to(self.taken)
                self.longest = 0
                return False
            for name, value in self._scores(self.taken).items():
                history[name].append(value)
        except BaseException:  # Ctrl-C must not leave half of an epoch behind
            self._go_to(self.taken)
            for values in history.values():
                del values[epochs_before:]
            raise
        self.taken += 1
        return True

    def _was_interfered_with(self) -> bool:
        now, start = self.store.progress, self.start
        expected = start.steps + self.taken * self.trainer.batches.total
        return now.steps != expected or now.rate_scale != start.rate_scale

    def _go_to(self, epoch: int) -> None:
        """Puts the model where it was after so many epochs of the stretch."""
        copies = self.copies[epoch]
        for number, vector in enumerate(self.vectors):
            vector[...] = copies[number]
        progress, count = self.start.copy(), epoch * self.trainer.batches.total
        progress.count(count, self.trainer.frozen)
        progress.draws += count
        progress.epochs += epoch
        self.store.progress = progress

    def _run_stretch(self, epochs: int) -> bool:
        """Leaves the model as it was, and says whether all went well."""
        trainer, store = self.trainer, self.store
        table = trainer.table(store.progress.epochs, 0, epochs * trainer.batches.total)
        self.start, self.taken, self.ready = store.progress.copy(), 0, epochs
        self.copies = np.empty((1 + epochs, len(self.vectors), store.size), store.dtype)
        self.copies[0] = self.vectors
        with ExitStack() as stack:
            stack.enter_context(trainer.bound(self.data))
            sets = self.measured.values()
            looks = [
                stack.enter_context(self.predictor.runners.looks(data, epochs)) for data in sets
            ]
            runner: Any = trainer.runner
            try:
                finite = runner.plan.run_epochs(table, self.vectors, self.copies[1:], looks)
                self._go_to(0)
            except BaseException:  # not `finally`, since Ctrl-C may strike while going back
                self._go_to(0)
                raise
        results = np.ascontiguousarray(table[:, steps.LOSS : steps.PENALTY + 1].T)
        if not (finite and np.isfinite(results).all() and np.isfinite(self.copies).all()):
            return False
        self.columns = trainer.means_by_epoch(results, epochs)
        self.outputs = {
            prefix: out.reshape(epochs, -1, *out.shape[1:])
            for prefix, (_, _, out) in zip(self.measured, looks, strict=True)
        }
        if self.outputs and not self.metrics:
            losses = stacked_losses(
                trainer.options.loss, self.outputs["val_"], self.measured["val_"]
            )
            if losses is not None:
                self.columns["val_loss"], self.outputs = losses, {}
        return True

    def _scores(self, epoch: int) -> dict[str, float]:
        scores = {name: values[epoch] for name, values in self.columns.items()}
        for prefix, outputs in self.outputs.items():
            data, network = self.measured[prefix], self.trainer.network
            chunks = [(data.all_rows(), outputs[epoch])]
            found = scores_of(chunks, network, data, self.trainer.options.loss, self.metrics)
            scores = {prefix + name: value for name, value in found.items()} | scores
        return scores
