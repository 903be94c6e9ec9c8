"""A network with what it remembers of its training, and the programs recorded for it."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._checks import flag, whole_number
from .._data.sources import Dataset
from .._graph.trees import Shapes
from ..history import History
from ..losses import AnyLoss, as_loss
from ..optimizers import Adam, Optimizer, as_optimizer
from ..regularizers import Regularizer, check_regularizer
from .by_hand import ByHand, Update
from .inference import Predictor
from .metrics import Metric
from .network import Names, Network
from .step import require_reach
from .store import Progress, SetAside
from .trainer import FitOptions, Trainer

Result = TypeVar("Result")


class State(NamedTuple):
    """All that a model holds besides its layers and their weights."""

    loss: AnyLoss | None
    optimizer: Optimizer | None
    regularizer: Regularizer | None
    metrics: dict[str, Metric]
    history: History
    input_shape: Shapes | None
    input_names: Names
    output_names: Names
    moments: list[np.ndarray]  # flat, and not copies; `Parameter.within` finds a part
    progress: Progress
    set_aside: tuple[SetAside, ...]


class Learner:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.loss: AnyLoss | None = None
        self.optimizer: Optimizer | None = None
        self.regularizer: Regularizer | None = None
        self.metrics: dict[str, Metric] = {}
        self.history = History()
        # Recorded programs, kept for as long as they still fit.
        self.by_hand = ByHand(network)
        self._predictor: Predictor | None = None
        self._trainer: Trainer | None = None
        self._update: Update | None = None

    def state(self) -> State:
        network = self.network
        network.require_same_layers()
        settings = self.loss, self.optimizer, self.regularizer, self.metrics, self.history
        form = network.input_shape, network.input_names, network.output_names
        if network.input_shape is None:
            return State(*settings, *form, [], Progress(), ())
        store = network.store
        return State(*settings, *form, store.moments, copy(store.progress), store.set_aside)

    def take(self, state: State) -> None:
        network = self.network
        self.loss, self.optimizer, self.regularizer = state.loss, state.optimizer, state.regularizer
        self.metrics, self.history = state.metrics, state.history
        network.input_names, network.output_names = state.input_names, state.output_names
        if network.input_shape is None:
            return
        store = network.store
        if state.moments is not store.moments:
            self._trainer = self._update = None  # they point at the old moments
        store.moments, store.set_aside = state.moments, state.set_aside
        store.progress = state.progress

    def or_undo(self, start: Callable[[], Result]) -> Result:
        """A call that fails before its first step leaves the previous settings and moments."""
        before = self.state()
        try:
            result = start()
        except BaseException:
            self.take(before)
            raise
        self.network.note_training()
        return result

    def use_optimizer(self, optimizer: Optimizer) -> None:
        store, previous = self.network.store, self.optimizer
        if type(optimizer) is not type(previous) or optimizer.moments != len(store.moments):
            self._trainer = self._update = None
            store.start_moments(optimizer.moments)
        if optimizer is not previous:
            store.progress.rate_scale = 1.0
            if previous is None or optimizer.lr != previous.lr:
                store.progress.schedule_start = store.progress.steps
        self.optimizer = optimizer

    def step(self, optimizer: Optimizer, regularizer: Regularizer | None, n: int) -> None:
        """One update from the gradients of the passes taken by hand."""
        settings = self.network, optimizer, regularizer, n
        require_reach(self.network, optimizer, regularizer)
        self.by_hand.require_fresh_gradients()

        def update() -> None:
            self.use_optimizer(optimizer)
            if self._update is None or self._update.key != Update.key_for(*settings):
                self._update = Update(*settings)
            self._update.run(self.by_hand.passes_for_step().graph.blamed)

        self.or_undo(update)
        self.by_hand.after_step()

    def trainer(self, options: FitOptions, data: Dataset) -> Trainer:
        last = self._trainer
        key = Trainer.key_for(self.network, options, data)
        if not last or last.in_python or last.key != key or last.is_outdated():
            last = self._trainer = None  # frees its memory first
            last = self._trainer = Trainer(self.network, options, data)
        return last

    def forget_plans(self) -> None:
        self._trainer = self._predictor = None

    def predictor(self, recheck: bool = True) -> Predictor:
        """Without `recheck`, the caller knows that no user's code has run since the last call."""
        last, network = self._predictor, self.network
        is_stale = last is None or last.version != network.guard.version
        if last is None or is_stale or (network.modules and recheck and last.runners.is_outdated()):
            last = self._predictor = Predictor(self.network)
        return last


def fit_options(
    last: Any, loss: Any, optimizer: Any, regularizer: Any, batch_size: Any, shuffle: Any
) -> FitOptions:
    """From `fit`'s arguments. `last` has the loss, optimizer and regularizer to fall back on."""
    return FitOptions(
        loss_or_last(loss, last.loss),
        (last.optimizer or Adam()) if optimizer is None else as_optimizer(optimizer),
        regularizer_or_last(regularizer, last.regularizer),
        2**31 if batch_size is None else whole_number("batch_size", batch_size),
        flag("shuffle", shuffle),
    )


def loss_or_last(given: str | AnyLoss | None, last: AnyLoss | None) -> AnyLoss:
    if given is None and last is None:
        raise ValueError('the model has no loss yet: give one, such as loss="mse"')
    return as_loss(last if given is None else given)


def regularizer_or_last(given: Any, last: Regularizer | None) -> Regularizer | None:
    return check_regularizer("regularizer", last if given is ... else given)
