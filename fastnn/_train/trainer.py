"""The training loop: fills tables of steps, has a runner replay them, and spots divergence."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._checks import is_ours
from .._compiler.runner import Runner
from .._data.sources import Dataset, Source
from .._graph import steps
from .._ops.lookups import is_complaint
from ..history import History
from ..layers.recording import Recording
from ..layers.repeatable import require_no_stale_weights
from ..losses import AnyLoss, BuiltInLoss
from ..optimizers import Optimizer
from ..regularizers import Regularizer
from .network import Network
from .sharing import shared_runner
from .statistics import put_back_averages
from .step import record_gradients, record_update
from .store import Snapshot
from .timetable import Batches, fill_update_columns

BURST_SECONDS = 0.05  # native code returns about this often, so that Ctrl-C works
SLOW_MACHINE = 4e9  # multiply-adds a second, assumed until a burst has been timed
MOST_STEPS = 4096  # in one table
STRETCH_WORK = 1e11  # short epochs run several at a time, up to about this much work
OUT_OF_DOMAIN = (
    "the loss or the weights became NaN or infinite. Try a lower learning rate; or look with "
    "model.trace for a log, root, power or division that meets 0 or a negative number, even "
    "in the choice that np.where does not take"
)
BACK_ONE_EPOCH = "The model is as it was before that epoch"


class DivergenceError(FloatingPointError, ValueError):
    """Training reached NaN or infinity. The model is back at the end of its last finite epoch."""


class FitOptions(NamedTuple):
    loss: AnyLoss
    optimizer: Optimizer
    regularizer: Regularizer | None
    batch_size: int
    shuffle: bool


def _job(options: FitOptions, data: Dataset) -> tuple | None:
    """What a step's plan depends on besides the network, if settings tell it all. Not the rate."""
    loss, optimizer, sources = options.loss, options.optimizer, data.sources()
    are_arrays = data.bindings is not None and all(type(x) is Source for x in sources.values())
    if not (
        are_arrays
        and isinstance(loss, BuiltInLoss)
        and is_ours(type(loss))
        and is_ours(type(optimizer))
    ):
        return None
    rule = type(optimizer), vars(optimizer) | {"lr": None}
    shapes = {place: source.shape for place, source in sources.items()}
    return loss, rule, options.regularizer, data.rows, data.places, shapes


class Trainer:
    """Trains one network in one way. It can be used again for data of the same form."""

    def __init__(self, network: Network, options: FitOptions, data: Dataset) -> None:
        self.network, self.options, self.rows = network, options, data.rows
        self.key = self.key_for(network, options, data)
        size = min(options.batch_size, data.rows)
        network.require_training_rows(size)
        fewest = network.fewest_training_rows()
        self.batches = Batches.of(data.rows, size, fewest, even_out=options.shuffle)
        self.evened_out = self.batches != Batches.of(data.rows, size, fewest, even_out=False)
        self.frozen = network.frozen()

        shuffled = options.shuffle and self.batches.total > 1  # a batch's own order does not matter
        shuffle_seed = steps.stream_seed(network.seed, steps.SHUFFLING) if shuffled else None

        def record(rows: int) -> Runner:
            with network.recording(rows, training=True) as graph:
                record_gradients(network, graph, data, options.loss, shuffle_seed)
                record_update(network, options.optimizer, options.regularizer, data.rows)
                graph.record_afterwards()
            return network.runner(graph)

        def runner_for(rows: int) -> Runner:
            job, make = _job(options, data), partial(record, rows)
            runner = shared_runner(
                network, job, make, rows, training=True, shuffle_seed=shuffle_seed
            )
            self.graphs.append(runner.graph)
            return runner

        # One graph serves every size of batch, unless a module has pinned it to one.
        self.graphs: list[Recording] = []
        larger, *smaller = sorted(self.batches.all_sizes(), reverse=True)
        self.runner = runner_for(larger)
        require_no_stale_weights(self.graphs[0], network.store.values)
        self.runners = {rows: runner_for(rows) for rows in smaller if self.graphs[0].is_pinned}
        self.in_python = self.runner.needs_python
        guess = 1 if self.in_python else BURST_SECONDS * SLOW_MACHINE / (self.runner.work + 1)
        self.burst = int(min(max(guess, 1), MOST_STEPS))
        self.snapshot: Snapshot | None = None

    @staticmethod
    def key_for(network: Network, options: FitOptions, data: Dataset) -> tuple:
        shapes = [source.shape for source in data.sources().values()]
        reading = data.bindings is None, data.has_few_entries
        return network.standing(), options, data.rows, data.places, shapes, reading

    def is_outdated(self) -> bool:
        return any(graph.is_outdated() for graph in self.graphs)

    @contextmanager
    def bound(self, data: Dataset) -> Iterator[None]:
        with ExitStack() as stack:
            for runner in (self.runner, *self.runners.values()):
                stack.enter_context(runner.bound(data))  # type: ignore[arg-type]
            yield

    def _replay(self, table: np.ndarray) -> None:
        """Like a runner, it may stop early."""
        if not self.runners:
            return self.runner.run(table)
        for part in np.split(table, np.flatnonzero(np.diff(table[:, steps.ROWS])) + 1):
            self.runners.get(int(part[0, steps.ROWS]), self.runner).run(part)
            if not part[-1, steps.DONE]:
                return

    def can_run_ahead(self) -> bool:
        """Whether steps that are taken and then undone leave no trace; see ahead.py."""
        lr = self.options.optimizer.lr
        asks_user = callable(lr) and not is_ours(type(lr))
        in_one_piece = len(self.runner.pieces) == 1 and not (self.in_python or self.runners)
        return in_one_piece and not (asks_user or self.graphs[0].complaints)

    def epochs_at_a_time(self) -> int:
        if self.in_python:
            return 1
        affordable = min(MOST_STEPS, STRETCH_WORK / (self.runner.work + 1))
        return int(max(1, affordable // self.batches.total))

    def train(self, epochs: int, history: History, on_steps: Callable[[int], Any]) -> None:
        """Runs these epochs and records them, or raises with the model at its last finite one."""
        store = self.network.store
        self.snapshot = store.snapshot(self.snapshot)
        first_epoch, batches = store.progress.epochs, self.batches
        for graph in self.graphs:
            graph.blamed = None
        results = np.zeros((2, epochs * batches.total))  # each step's loss and penalty
        try:
            if not self._run(results, on_steps):
                self._go_back(results, len(history["loss"]))
        except BaseException as error:
            if self.in_python and self.evened_out and type(error) in (ValueError, AssertionError):
                error.add_note(
                    f"To avoid a short last batch, batches have {batches.later_size} or "
                    f"{batches.size} rows. For batches of exactly batch_size, give a multiple of "
                    "that many rows, or shuffle=False."
                )
            # Ctrl-C, or a user's layer, may have noticed a divergence first. A step that
            # complained of an index has gone on with another.
            if not store.is_finite() or is_complaint(error):
                store.restore(self.snapshot)
            raise
        finally:
            means = self.means_by_epoch(results, store.progress.epochs - first_epoch)
            history["loss"] += means["loss"]
            history["penalty"] += means["penalty"]

    def means_by_epoch(self, results: np.ndarray, epochs: int) -> dict[str, list[float]]:
        """For the first so many, from a row of the steps' losses and one of their penalties."""
        batches = self.batches
        loss, penalty = results.reshape(2, -1, batches.total)[:, :epochs]
        totals = loss[:, : batches.leading].sum(axis=1) * batches.size
        totals += loss[:, batches.leading :].sum(axis=1) * batches.later_size
        penalties = penalty.sum(axis=1) / batches.total
        return {"loss": (totals / self.rows).tolist(), "penalty": penalties.tolist()}

    def _run(self, results: np.ndarray, on_steps: Callable[[int], Any]) -> bool:
        """Runs a step for each column of `results`, and says whether everything stayed finite."""
        put_back_averages(self.network)
        progress = self.network.store.progress
        first_epoch, done = progress.epochs, 0
        while done < results.shape[1]:
            table = self.table(first_epoch, done, min(self.burst, results.shape[1] - done))
            started = time.perf_counter()
            try:
                self._replay(table)
            finally:  # Ctrl-C is raised here, when the steps are already taken
                count = int(table[:, steps.DONE].sum())
                results[:, done : done + count] = table[:count, steps.LOSS : steps.PENALTY + 1].T
                done += count
                progress.count(count, self.frozen)
                progress.draws += count
                progress.epochs = first_epoch + done // self.batches.total
            fitting = BURST_SECONDS * count / (time.perf_counter() - started)
            self.burst = int(min(max(fitting, 1), MOST_STEPS))
            if not np.isfinite(table[:, steps.LOSS]).all():
                return False
            on_steps(count)
        return self.network.store.is_finite()

    def idle_step(self) -> np.ndarray:
        """A table of one step that does all the work, but moves no weight."""
        table = self.table(0, 0, 1)
        table[:, steps.RATE] = 0
        return table

    def table(self, first_epoch: int, first_step: int, count: int) -> np.ndarray:
        progress = self.network.store.progress
        table, ahead = steps.new_table(count), np.arange(count)
        epoch, batch = np.divmod(first_step + ahead, self.batches.total)
        table[:, steps.START] = self.batches.starts(batch)
        table[:, steps.ROWS] = self.batches.sizes(batch)
        table[:, steps.EPOCH] = first_epoch + epoch
        table[:, steps.COUNT] = progress.draws + ahead
        fill_update_columns(table, self.options.optimizer, progress)
        return table

    def _go_back(self, results: np.ndarray, epochs_before: int) -> None:
        """Training is repeatable, so the epochs before the bad one can simply be run again."""
        assert self.snapshot is not None
        store, each_epoch = self.network.store, results.reshape(2, -1, self.batches.total)
        store.restore(self.snapshot)
        if not store.is_finite():
            raise ValueError("the weights held NaN or infinity before training; mend or reset them")
        good = 0
        while good + 1 < each_epoch.shape[1] and self._run(each_epoch[:, good], lambda count: None):
            self.snapshot = store.snapshot(self.snapshot)
            good += 1
        store.restore(self.snapshot)
        raise diverged(epochs_before + good + 1, self._blamed())

    def _blamed(self) -> str | None:
        blamed = next((graph.blamed for graph in self.graphs if graph.blamed), None)
        return blamed or (OUT_OF_DOMAIN if self.graphs[0].users_code else None)


def diverged(epoch: int, blamed: str | None) -> DivergenceError:
    cause = blamed or (
        "the loss or the weights became NaN or infinite. Try a lower learning rate, standardized "
        "inputs and targets, or clip_norm"
    )
    return DivergenceError(f"training diverged in epoch {epoch}: {cause}. {BACK_ONE_EPOCH}")
