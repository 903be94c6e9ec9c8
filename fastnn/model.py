"""The model: a list of layers, with the state of its training."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from ._checks import flag, whole_number
from ._data.reading import CHANNELS_LAST, as_inputs, as_rows, check_range, looks_channels_first
from ._data.sources import Dataset, Source
from ._graph.tensor import Shape
from ._habits import METHODS, explaining, no_such_attribute
from ._shortcuts import Shortcuts
from ._train.by_hand import Freshness, Passes, Update
from ._train.fitting import as_callbacks, new_history, run_epochs
from ._train.inference import Predictor
from ._train.metrics import Metric, check_metrics, evaluate, name_metrics
from ._train.network import Network
from ._train.outputs import classes_of, gives_probabilities, is_regression, require_unsquashed
from ._train.splitting import as_dataset, with_validation
from ._train.step import require_reach
from ._train.trainer import Recipe, Trainer, schedule_step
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

Result = TypeVar("Result")


class Sequential(Shortcuts):
    """Layers applied one after another.

    `seed` fixes the weights, shuffles, masks and validation rows; without one, a random seed is
    drawn and kept in `model.seed`. `dtype` is "float32" or "float64". `backend="numpy"` runs the
    same model through `fastnn.reference`. A layer that already belongs to a model, or that is
    listed twice, is copied with its weights: layers never share them. The very list that made a
    trained model is refused.
    """

    @partial(explaining, surplus=" (give the layers in one list)")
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
        self._network.seed_own_layers()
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
        self._gradients: Freshness | None = None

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
        lr, progress = self._optimizer.lr, self._network.store.progress
        return float(lr(schedule_step(lr, progress)) if callable(lr) else lr) * progress.rate_scale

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

    @explaining
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        loss: str | AnyLoss | None = None,
        optimizer: str | Optimizer | None = None,
        regularizer: Regularizer | EllipsisType | None = ...,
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
        optimizer defaults to `Adam(1e-3)`, and `regularizer=None` takes one away. Moments carry
        over between optimizers of one kind. `batch_size=None` is the full batch. `metrics` are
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
                self._regularizer_or_last(regularizer),
                2**31 if batch_size is None else whole_number("batch_size", batch_size),
                flag("shuffle", shuffle),
            )
            named, listed = name_metrics(metrics or ()), as_callbacks(callbacks)
            data = self._dataset(X, y, sample_weight, recipe.loss, named)
            data, validation = with_validation(
                data, validation_data, validation_split, recipe.loss, network
            )
            network.require_training_rows(min(recipe.batch_size, data.rows))
            require_unsquashed(network, recipe.loss)
            require_reach(network, recipe.optimizer, recipe.regularizer)
            network.build(data.inputs.shape)
            history = new_history(named, validation is not None)
            if listed:
                history._measured_on = tuple(d.checksum() for d in (data, validation) if d)

            def start() -> Trainer:
                self._use_optimizer(recipe.optimizer)
                self._loss, self._regularizer = recipe.loss, recipe.regularizer
                self._metrics, self._history = named, history
                self._last_passes = self._gradients = None
                network.input_names, network.output_names = network.names_after(data)
                trainer = self._trainer(recipe, data)
                for callback in listed:
                    callback.on_fit_start(self, history)
                return trainer

            run_epochs(self, self._or_undo(start), data, validation, epochs, listed, verbose)
        return history

    def predict(self, X: Any) -> np.ndarray:
        """The last layer's output in inference mode: logits, for a classifier."""
        if self._network.input_shape is None:
            self._built_for(X)
        return self._predictor().predict(X, as_given=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the output, or its sigmoid for one output or binary cross-entropy."""
        self._require_classes(X)
        out = self._predictor().predict(X)
        if gives_probabilities(self._network, self._loss):
            return out
        binary = out.shape[1] == 1 or isinstance(self._loss, BinaryCrossEntropy)
        for first, chunk in Source(out).chunks():
            result = sigmoid_forward(chunk) if binary else np.exp(log_softmax(chunk))
            out[first : first + len(chunk)] = result
        return out

    def predict_classes(self, X: Any) -> np.ndarray:
        """The most likely class of each row; with several labels a row, a 0 or 1 for each."""
        self._require_classes(X)
        predictor, reading = self._predictor(), gives_probabilities(self._network, self._loss)
        chunks = predictor.chunks(Dataset(predictor.inputs(X)))
        return np.concatenate([classes_of(out, self._loss, reading) for _, out in chunks])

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
        loss, is_new = self._loss_or_last(loss), loss is not None
        if metrics is None:
            classifies = isinstance(loss, CrossEntropy | BinaryCrossEntropy)
            metrics = {"accuracy": "accuracy"} | self._metrics if classifies else self._metrics
        named = name_metrics(metrics)
        with self._network.guard.building:
            data = self._dataset(X, y, sample_weight, loss, named)
            if is_new:
                require_unsquashed(self._network, loss)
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
            self._gradients = self._gradients or Freshness(self._network)
            self._gradients.after_forward(passes)
            out = passes.forward(inputs.take(slice(None)))
            self._last_passes = passes
            if training:
                self._network.input_names = self._network.input_names or inputs.names
        return out

    def backward(self, dout: Any) -> np.ndarray:
        """From the gradient of `forward`'s output, sets `dW`, `db`, … and returns that of X."""
        with self._network.guard:
            passes, gradients = self._last_passes, self._gradients
            if not (passes and gradients and gradients.can_follow(passes)):
                raise RuntimeError(
                    "call forward first, and take no step and change no setting before backward"
                )
            gradient, shape = as_rows("dout", dout), passes.out.shape[1:]
            if (gradient.rows, gradient.shape) != (passes.graph.rows, shape):
                got, expected = (gradient.rows, *gradient.shape), (passes.graph.rows, *shape)
                raise ValueError(f"dout has shape {got}, but the output had {expected}")
            check_range("dout", gradient, self.dtype)
            dX = passes.backward(gradient.take(slice(None)))
            gradients.after_backward(passes)
        return dX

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
        network = self._network
        with network.guard:
            passes, gradients = self._last_passes, self._gradients
            if passes is None or gradients is None:
                raise RuntimeError("call forward and backward before step")
            if optimizer is None and self._optimizer is None:
                raise ValueError("the model has no optimizer yet: give one, such as SGD(0.1)")
            chosen = as_optimizer(self._optimizer if optimizer is None else optimizer)
            passes = gradients.differentiated or passes
            n = passes.graph.rows if n is None else whole_number("n", n)
            settings = (network, chosen, check_regularizer("regularizer", regularizer), n)
            require_reach(*settings[:3])
            gradients.require()

            def update() -> None:
                self._use_optimizer(chosen)
                if self._last_update is None or self._last_update.key != Update.key_for(*settings):
                    self._last_update = Update(*settings)
                self._last_update.run(passes.graph.blamed)

            self._or_undo(update)
            gradients.after_step()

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

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "a model is not called: use model.predict(X), or for a step by hand, "
            "model.forward(X, training=True)"
        )

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError(f"a model is not indexed: use model.layers[{index!r}]")

    if not TYPE_CHECKING:  # a type checker would then accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise no_such_attribute(type(self).__name__, name, METHODS)

    def _plan(self, shape: Shape, explicit: bool = False) -> Shape:
        """The output's shape. `build` can insist on images that are only 1 or 3 pixels high."""
        if self.input_shape is None and looks_channels_first(shape, explicit):
            slides = any(isinstance(layer, Conv2D | Pooling) for layer in self._network.all_layers)
            if slides:
                raise ValueError(f"the images have shape {shape}{CHANNELS_LAST}")
        return self._network.plan(shape)

    def _built_for(self, X: Any) -> Source:
        with self._network.guard.building:
            inputs = as_inputs("X", X, self.input_shape, self._network.input_names)
            check_range("X", inputs, self.dtype)
            self._plan(inputs.shape)
            self._network.build(inputs.shape)
        return inputs

    def _loss_or_last(self, loss: str | AnyLoss | None) -> AnyLoss:
        if loss is None and self._loss is None:
            raise ValueError('the model has no loss yet: give one, such as loss="mse"')
        return as_loss(self._loss if loss is None else loss)

    def _regularizer_or_last(self, regularizer: Any) -> Regularizer | None:
        given = self._regularizer if regularizer is ... else regularizer
        return check_regularizer("regularizer", given)

    def _dataset(
        self, X: Any, y: Any, weights: Any, loss: AnyLoss, metrics: dict[str, Metric]
    ) -> Dataset:
        inputs = as_inputs("X", X, self.input_shape, self._network.input_names)
        outputs = self._plan(inputs.shape)
        data = as_dataset(inputs, y, weights, loss, outputs, self.dtype, self._network.output_names)
        assert data.targets is not None
        check_metrics(metrics, data.targets, outputs)
        return data

    def _or_undo(self, start: Callable[[], Result]) -> Result:
        """A call that fails before its first step leaves the previous settings and moments."""
        network, store = self._network, self._network.store
        settings = self._loss, self._optimizer, self._regularizer, self._metrics, self._history
        state = store.moments, copy(store.progress), network.input_names, network.output_names
        try:
            result = start()
        except BaseException:
            self._loss, self._optimizer, self._regularizer, self._metrics, self._history = settings
            store.moments, store.progress, network.input_names, network.output_names = state
            self._last_trainer = self._last_update = None
            raise
        network.note_training()
        return result

    def _use_optimizer(self, optimizer: Optimizer) -> None:
        store, previous = self._network.store, self._optimizer
        if type(optimizer) is not type(previous) or optimizer.moments != len(store.moments):
            self._last_trainer = self._last_update = None  # they point at the old moments
            store.start_moments(optimizer.moments)
        if optimizer is not previous:
            store.progress.rate_scale = 1.0
            if previous is None or optimizer.lr != previous.lr:
                store.progress.schedule_start = store.progress.steps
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

    def _require_classes(self, X: Any) -> None:
        if is_regression(self._loss):
            raise ValueError(f"a model trained with {self._loss!r} has no classes; use predict")
        if self.input_shape is None:
            self._built_for(X)
        if len(shape := self._network.output_shape) != 1:
            raise ValueError(f"classes need flat outputs, not {shape}; use predict")
