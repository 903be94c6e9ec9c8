"""The model: a list of layers, with the state of its training."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np

from ._by_hand import Passes, Update
from ._checks import flag, whole_number
from ._data import CHANNELS_LAST, as_inputs, as_rows, check_range, looks_channels_first
from ._engine.program import Shape
from ._engine.sources import Dataset, Source
from ._fitting import as_callbacks, new_history, run_epochs
from ._inference import Predictor
from ._metrics import Metric, check_metrics, classes_of, evaluate, is_regression, name_metrics
from ._network import Network
from ._shortcuts import Shortcuts
from ._splitting import as_dataset, with_validation
from ._training import Recipe, Trainer
from .callbacks import Callback
from .history import History
from .layers import Conv2D, Layer
from .layers.pooling import Pooling
from .losses import AnyLoss, BinaryCrossEntropy, CrossEntropy, as_loss
from .optimizers import Adam, Optimizer, as_optimizer
from .reference.activations import sigmoid_forward
from .reference.losses import log_softmax
from .regularizers import Regularizer, check_regularizer

__all__ = ["Sequential"]


class Sequential(Shortcuts):
    """Layers applied one after another.

    `seed` fixes the weights, shuffles, masks and validation rows; without one, a random seed is
    drawn and kept in `model.seed`. `dtype` is "float32" or "float64". `backend="numpy"` runs the
    same model through `fastnn.reference`. A layer that already belongs to a model, or that is
    listed twice, is copied: layers never share weights.
    """

    def __init__(
        self,
        layers: Iterable[Layer],
        *,
        seed: int | None = None,
        dtype: Any = "float32",
        backend: str = "native",
    ) -> None:
        if backend not in ("native", "numpy"):
            raise ValueError(f'backend must be "native" or "numpy", not {backend!r}')
        if dtype not in ("float32", "float64", np.float32, np.float64):
            raise ValueError(f'dtype must be "float32" or "float64", not {dtype!r}')
        seed = int.from_bytes(os.urandom(4)) if seed is None else whole_number("seed", seed, 0)
        self._network = Network(layers, seed, np.dtype(dtype), backend)
        self._forget()

    def _forget(self) -> None:
        self._loss: AnyLoss | None = None
        self._optimizer: Optimizer | None = None
        self._regularizer: Regularizer | None = None
        self._metrics: dict[str, Metric] = {}
        self._history = History()
        # Recorded programs, kept for as long as they still fit.
        self._last_predictor: Predictor | None = None
        self._last_trainer: Trainer | None = None
        self._last_passes: Passes | None = None
        self._last_update: Update | None = None

    layers = property(lambda self: self._network.layers, doc="The layers, as a tuple.")
    seed = property(lambda self: self._network.seed, doc="The seed of all the model's randomness.")
    dtype = property(lambda self: self._network.dtype, doc="The type of all its numbers.")
    backend = property(lambda self: self._network.backend, doc='"native" or "numpy".')
    input_shape = property(lambda self: self._network.input_shape, doc="One row's, once built.")
    loss = property(lambda self: self._loss, doc="The loss of the last `fit`.")
    optimizer = property(lambda self: self._optimizer, doc="The optimizer last used.")
    regularizer = property(lambda self: self._regularizer, doc="The one last given to `fit`.")
    history = property(lambda self: self._history, doc="The last `fit`'s, even if interrupted.")

    @property
    def output_shape(self) -> Shape | None:
        """The shape of one row of output, once built."""
        return self.input_shape and self._network.output_shape

    @property
    def steps(self) -> int:
        """The number of updates so far."""
        return self._network.store.progress.steps if self.input_shape else 0

    @property
    def learning_rate(self) -> float:
        """The rate of the next step, with the schedule and any reductions applied."""
        if self._optimizer is None:
            raise RuntimeError("the model has no optimizer yet")
        lr = self._optimizer.lr
        return (
            float(lr(self.steps) if callable(lr) else lr) * self._network.store.progress.rate_scale
        )

    def build(self, input_shape: Shape) -> Sequential:
        """Creates the weights for rows of this shape, as first use would. Returns the model."""
        sizes = input_shape if isinstance(input_shape, tuple | list) else (input_shape,)
        shape = tuple(whole_number("each size in input_shape", size) for size in sizes or (0,))
        if self.input_shape not in (None, shape):
            raise ValueError(f"the model is already built for rows of shape {self.input_shape}")
        with self._network.guard.building:
            self._plan(shape, explicit=True)
            self._network.build(shape)
        return self

    def reset(self) -> None:
        """Starts again, as a new model with this seed: first weights, no loss, no optimizer."""
        with self._network.guard:
            if self.input_shape:
                self._network.reset()
            self._forget()

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        loss: str | AnyLoss | None = None,
        optimizer: str | Optimizer | None = None,
        regularizer: Regularizer | None = None,
        epochs: int = 1,
        batch_size: int | None = 32,
        shuffle: bool = True,
        sample_weight: Any = None,
        metrics: Metric | Iterable[Metric] | dict[str, Metric] | None = None,
        validation_data: tuple | None = None,
        validation_split: float | None = None,
        callbacks: Iterable[Callback] | None = None,
        verbose: int = 0,
    ) -> History:
        """Trains for `epochs` more epochs and returns their history.

        Without `loss`, `optimizer` or `regularizer`, the previous ones are used; the first
        optimizer defaults to `Adam(1e-3)`, and `L2(0)` takes a regularizer away. Moments carry over
        between optimizers of one kind. `batch_size=None` is the full batch. `metrics` are
        "accuracy", "mse", "mae", "r2" or functions of (y, out). `validation_data` is (X, y) or
        (X, y, sample_weight); `validation_split` instead holds out that share of rows, at random
        and stratified by class. `verbose=1` shows a progress bar.
        """
        network = self._network
        with network.guard:
            epochs = whole_number("epochs", epochs)
            recipe = Recipe(
                self._loss_or_last(loss),
                (self._optimizer or Adam()) if optimizer is None else as_optimizer(optimizer),
                check_regularizer("regularizer", regularizer) or self._regularizer,
                2**31 if batch_size is None else whole_number("batch_size", batch_size),
                flag("shuffle", shuffle),
            )
            named, listed = name_metrics(metrics or ()), as_callbacks(callbacks)
            data = self._dataset(X, y, sample_weight, recipe.loss, named)
            data, validation = with_validation(
                data, validation_data, validation_split, recipe.loss, network
            )
            network.require_training_rows(min(recipe.batch_size, data.rows))
            network.build(data.inputs.shape)
            history = new_history(named, validation is not None)
            with self._undone_if_refused():
                self._use_optimizer(recipe.optimizer)
                self._loss, self._regularizer = recipe.loss, recipe.regularizer
                self._metrics, self._history, self._last_passes = named, history, None
                trainer = self._trainer(recipe, data)
                for callback in listed:
                    callback.on_fit_start(self, history)
            run_epochs(self, trainer, data, validation, epochs, listed, verbose)
        return history

    def predict(self, X: Any) -> np.ndarray:
        """The last layer's output in inference mode: logits, for a classifier."""
        if self._network.input_shape is None:
            self._built_for(X)
        return self._predictor().predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the output, or its sigmoid for one output or binary cross-entropy."""
        out = self._logits(X)
        binary = out.shape[1] == 1 or isinstance(self._loss, BinaryCrossEntropy)
        for first, chunk in Source(out).chunks():
            result = sigmoid_forward(chunk) if binary else np.exp(log_softmax(chunk))
            out[first : first + len(chunk)] = result
        return out

    def predict_classes(self, X: Any) -> np.ndarray:
        """The most likely class of each row; with several labels a row, a 0 or 1 for each."""
        return classes_of(self._logits(X), self._loss)

    def evaluate(
        self,
        X: Any,
        y: Any,
        *,
        loss: str | AnyLoss | None = None,
        metrics: Metric | Iterable[Metric] | dict[str, Metric] | None = None,
        sample_weight: Any = None,
    ) -> dict[str, float]:
        """The loss, without the penalty, and the metrics, in inference mode.

        Both default to those of the last `fit`; for a classifier the metrics include accuracy.
        """
        loss = self._loss_or_last(loss)
        if metrics is None:
            classifies = isinstance(loss, CrossEntropy | BinaryCrossEntropy)
            metrics = {"accuracy": "accuracy"} | self._metrics if classifies else self._metrics
        named = name_metrics(metrics)
        with self._network.guard.building:
            data = self._dataset(X, y, sample_weight, loss, named)
            self._network.build(data.inputs.shape)
        return evaluate(self._predictor(), data, loss, named)

    def forward(self, X: Any, training: bool = False) -> np.ndarray:
        """The output for one batch, with what `backward` needs kept.

        In training mode, each call draws new dropout masks and moves the running statistics.
        """
        with self._network.guard:
            inputs = self._built_for(X)
            passes, self._last_passes = self._last_passes, None
            key = (self._network.guard.version, inputs.rows, flag("training", training))
            if passes is None or passes.key != key:
                passes = Passes(self._network, inputs.rows, training)
            out = passes.forward(inputs.take(slice(None)))
            self._last_passes = passes
        return out

    def backward(self, dout: Any) -> np.ndarray:
        """From the gradient of `forward`'s output, sets `dW`, `db`, … and returns that of X."""
        with self._network.guard:
            passes = self._last_passes
            if passes is None or passes.key[0] != self._network.guard.version:
                raise RuntimeError("call forward first, and change no setting before backward")
            gradient, shape = as_rows("dout", dout), passes.out.shape
            if (gradient.rows, gradient.shape) != (passes.program.rows, shape):
                got, expected = (gradient.rows, *gradient.shape), (passes.program.rows, *shape)
                raise ValueError(f"dout has shape {got}, but the output had {expected}")
            check_range("dout", gradient, self.dtype)
            return passes.backward(gradient.take(slice(None)))

    def step(
        self,
        optimizer: str | Optimizer | None = None,
        *,
        regularizer: Regularizer | None = None,
        n: int | None = None,
    ) -> None:
        """Updates the weights from their gradients, to which penalties are first added.

        `optimizer` defaults to the last one, but `regularizer` applies only where it is given.
        `n` is the penalties' number of training rows; by default, the rows of the last `forward`.
        """
        with self._network.guard:
            if self._last_passes is None:
                raise RuntimeError("call forward and backward before step")
            if optimizer is None and self._optimizer is None:
                raise ValueError("the model has no optimizer yet: give one, such as SGD(0.1)")
            optimizer = as_optimizer(self._optimizer if optimizer is None else optimizer)
            n = self._last_passes.program.rows if n is None else whole_number("n", n)
            settings = (self._network, optimizer, check_regularizer("regularizer", regularizer), n)
            with self._undone_if_refused():
                self._use_optimizer(optimizer)
                if self._last_update is None or self._last_update.key != Update.key_for(*settings):
                    self._last_update = Update(*settings)
                self._last_update.run()

    @property
    def trainable(self) -> bool:
        """Whether any layer is trainable. Assigning it freezes or thaws them all."""
        return any(layer.trainable for layer in self._network.all_layers)

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for layer in self.layers:
            layer.trainable = value

    def __repr__(self) -> str:
        return "Sequential([\n" + "".join(f"    {layer!r},\n" for layer in self.layers) + "])"

    def _plan(self, shape: Shape, explicit: bool = False) -> Shape:
        """The output's shape. `build` can insist on images that are only 1 or 3 pixels high."""
        if self.input_shape is None and looks_channels_first(shape, explicit):
            slides = any(isinstance(layer, Conv2D | Pooling) for layer in self._network.all_layers)
            if slides:
                raise ValueError(f"the images have shape {shape}{CHANNELS_LAST}")
        return self._network.plan(shape)

    def _built_for(self, X: Any) -> Source:
        with self._network.guard.building:
            inputs = as_inputs("X", X, self.input_shape)
            check_range("X", inputs, self.dtype)
            self._plan(inputs.shape)
            self._network.build(inputs.shape)
        return inputs

    def _loss_or_last(self, loss: str | AnyLoss | None) -> AnyLoss:
        if loss is None and self._loss is None:
            raise ValueError('the model has no loss yet: give one, such as loss="mse"')
        return as_loss(self._loss if loss is None else loss)

    def _dataset(
        self, X: Any, y: Any, weights: Any, loss: AnyLoss, metrics: dict[str, Metric]
    ) -> Dataset:
        inputs = as_inputs("X", X, self.input_shape)
        outputs = self._plan(inputs.shape)
        data = as_dataset(inputs, y, weights, loss, outputs, self.dtype)
        assert data.targets is not None
        check_metrics(metrics, data.targets, outputs)
        return data

    @contextmanager
    def _undone_if_refused(self) -> Iterator[None]:
        """A call that fails before its first step leaves the previous settings and moments."""
        store = self._network.store
        settings = self._loss, self._optimizer, self._regularizer, self._metrics, self._history
        state = store.moments, copy(store.progress)
        try:
            yield
        except BaseException:
            self._loss, self._optimizer, self._regularizer, self._metrics, self._history = settings
            store.moments, store.progress = state
            self._last_trainer = self._last_update = None
            raise

    def _use_optimizer(self, optimizer: Optimizer) -> None:
        store, previous = self._network.store, self._optimizer
        if type(optimizer) is not type(previous) or optimizer.moments != len(store.moments):
            self._last_trainer = self._last_update = None  # they point at the old moments
            store.start_moments(optimizer.moments)
        if optimizer is not previous and optimizer != previous:
            store.progress.rate_scale = 1.0
        self._optimizer = optimizer

    def _trainer(self, recipe: Recipe, data: Dataset) -> Trainer:
        last = self._last_trainer
        if not last or last.in_python or last.key != Trainer.key_for(self._network, recipe, data):
            last = self._last_trainer = None  # frees its memory first
            last = self._last_trainer = Trainer(self._network, recipe, data)
        return last

    def _predictor(self) -> Predictor:
        last = self._last_predictor
        if last is None or last.version != self._network.guard.version:
            last = self._last_predictor = Predictor(self._network)
        return last

    def _logits(self, X: Any) -> np.ndarray:
        if is_regression(self._loss):
            raise ValueError(f"a model trained with {self._loss!r} has no classes; use predict")
        out = self.predict(X)
        if out.ndim != 2:
            raise ValueError(f"classes need flat outputs, not {out.shape[1:]}; use predict")
        return out
