"""The training loop: fills tables of steps, has a runner replay them, and spots divergence."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._engine import steps
from ._engine.parameters import Progress, Snapshot
from ._engine.runner import Runner
from ._engine.sources import Dataset
from ._network import Network
from ._recording import record_gradients, record_update
from .history import History
from .losses import AnyLoss
from .optimizers import Adam, Optimizer
from .regularizers import Regularizer
from .schedules import Schedule

BURST_SECONDS = 0.05  # native code returns about this often, so that Ctrl-C works
SLOW_MACHINE = 4e9  # multiply-adds a second, assumed until a burst has been timed
MOST_STEPS = 4096  # in one table
STRETCH_WORK = 1e11  # short epochs run several at a time, up to about this much work


class DivergenceError(FloatingPointError, ValueError):
    """Training reached NaN or infinity. The model is back at the end of its last finite epoch."""


class Recipe(NamedTuple):
    loss: AnyLoss
    optimizer: Optimizer
    regularizer: Regularizer | None
    batch_size: int
    shuffle: bool


def _correction(beta: float, t: np.ndarray) -> np.ndarray | float:
    """1 - beta^t for rising t. Powers that are far too small to show are slow to compute."""
    return 1.0 if beta ** t[0] < 1e-20 else 1 - beta**t


def fill_update_columns(table: np.ndarray, optimizer: Optimizer, progress: Progress) -> None:
    """The rate and Adam's corrections for the steps that come next."""
    ahead = np.arange(len(table))
    rates: Any = optimizer.lr
    if callable(rates):
        counts = progress.steps + ahead
        rates = rates(counts) if isinstance(rates, Schedule) else list(map(rates, counts.tolist()))
        rates = np.asarray(rates, dtype=float)
        if len(bad := np.flatnonzero(~(np.isfinite(rates) & (rates >= 0)))):
            raise ValueError(
                f"the schedule gives a rate of {rates[bad[0]]} at step {counts[bad[0]]}"
            )
    table[:, steps.RATE] = rates * progress.rate_scale
    table[:, steps.MOMENT_COUNT] = t = ahead + (progress.moment_steps + 1.0)
    if isinstance(optimizer, Adam):
        table[:, steps.FIRST_CORRECTION] = _correction(optimizer.betas[0], t)
        table[:, steps.SECOND_CORRECTION] = _correction(optimizer.betas[1], t)


class Trainer:
    """Trains one network by one recipe. It can be used again for data of the same form."""

    runner: Runner

    def __init__(self, network: Network, recipe: Recipe, data: Dataset) -> None:
        self.network, self.recipe, self.rows = network, recipe, data.rows
        self.key = self.key_for(network, recipe, data)
        size = min(recipe.batch_size, data.rows)
        network.require_training_rows(size)
        self.batch_size, self.batches = size, -(-data.rows // size)
        if 0 < data.rows % size < network.fewest_training_rows():
            self.batches -= 1  # the lone row joins the batch before it
        self.last_size = data.rows - (self.batches - 1) * size

        shuffled = recipe.shuffle and self.batches > 1  # the order within a batch does not matter
        shuffle_seed = steps.stream_seed(network.seed, steps.SHUFFLING) if shuffled else None
        program = network.program(max(size, self.last_size), training=True)
        record_gradients(network, program, data, recipe.loss, shuffle_seed)
        record_update(network, program, recipe.optimizer, recipe.regularizer, data.rows)
        self.runner = network.runner(program)
        self.in_python = bool(program.interludes)
        guess = 1 if self.in_python else BURST_SECONDS * SLOW_MACHINE / (self.runner.work + 1)
        self.burst = int(min(max(guess, 1), MOST_STEPS))
        self.snapshot: Snapshot | None = None

    @staticmethod
    def key_for(network: Network, recipe: Recipe, data: Dataset) -> tuple:
        shapes = [(place, source.shape) for place, source in data.sources().items()]
        return network.guard.version, recipe, data.rows, shapes, data.bindings is None

    def epochs_at_a_time(self) -> int:
        if self.in_python:
            return 1
        return int(max(1, min(MOST_STEPS, STRETCH_WORK / (self.runner.work + 1)) // self.batches))

    def train(self, epochs: int, history: History, on_steps: Callable[[int], Any]) -> None:
        """Runs these epochs and records them, or raises with the model at its last finite one."""
        store = self.network.store
        self.snapshot = store.snapshot(self.snapshot)
        first_epoch = store.progress.epochs
        results = np.zeros((2, epochs * self.batches))  # each step's loss and penalty
        try:
            if not self._run(results, on_steps):
                self._go_back(results, len(history["loss"]))
        except BaseException:
            if not store.is_finite():  # Ctrl-C, or a user's layer, noticed the divergence first
                store.restore(self.snapshot)
            raise
        finally:
            finished = store.progress.epochs - first_epoch
            loss, penalty = results.reshape(2, epochs, self.batches)[:, :finished]
            totals = loss[:, :-1].sum(axis=1) * self.batch_size + loss[:, -1] * self.last_size
            history["loss"] += (totals / self.rows).tolist()
            history["penalty"] += (penalty.sum(axis=1) / self.batches).tolist()

    def _run(self, results: np.ndarray, on_steps: Callable[[int], Any]) -> bool:
        """Runs a step for each column of `results`, and says whether everything stayed finite."""
        progress = self.network.store.progress
        first_epoch, done = progress.epochs, 0
        while done < results.shape[1]:
            table = self._table(first_epoch, done, min(self.burst, results.shape[1] - done))
            started = time.perf_counter()
            try:
                self.runner.run(table)
            finally:  # Ctrl-C is raised here, when the steps are already taken
                count = int(table[:, steps.DONE].sum())
                results[:, done : done + count] = table[:count, steps.LOSS : steps.PENALTY + 1].T
                done += count
                progress.steps += count
                progress.draws += count
                progress.moment_steps += count
                progress.epochs = first_epoch + done // self.batches
            fitting = BURST_SECONDS * count / (time.perf_counter() - started)
            self.burst = int(min(max(fitting, 1), MOST_STEPS))
            if not np.isfinite(table[:, steps.LOSS]).all():
                return False
            on_steps(count)
        return self.network.store.is_finite()

    def _table(self, first_epoch: int, first_step: int, count: int) -> np.ndarray:
        progress = self.network.store.progress
        table, ahead = steps.new_table(count), np.arange(count)
        epoch, batch = np.divmod(first_step + ahead, self.batches)
        table[:, steps.START] = batch * self.batch_size
        table[:, steps.ROWS] = np.where(batch == self.batches - 1, self.last_size, self.batch_size)
        table[:, steps.EPOCH] = first_epoch + epoch
        table[:, steps.COUNT] = progress.draws + ahead
        fill_update_columns(table, self.recipe.optimizer, progress)
        return table

    def _go_back(self, results: np.ndarray, epochs_before: int) -> None:
        """Training is repeatable, so the epochs before the bad one can simply be run again."""
        assert self.snapshot is not None
        bad_steps = np.flatnonzero(~np.isfinite(results[0]))
        good = (bad_steps[0] if len(bad_steps) else results.shape[1] - 1) // self.batches
        self.network.store.restore(self.snapshot)
        if not self.network.store.is_finite():
            raise ValueError("the weights held NaN or infinity before training; mend or reset them")
        while good and not self._run(results[:, : good * self.batches], lambda count: None):
            self.network.store.restore(self.snapshot)
            good -= 1
        raise DivergenceError(
            f"training diverged in epoch {epochs_before + good + 1}: the loss or the weights "
            "became NaN or infinite. The model is as it was before that epoch. Try a lower "
            "learning rate, standardized inputs and targets, or clip_norm"
        )
