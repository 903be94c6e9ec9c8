"""The model: checks what it is asked for, and has `_train` do it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ._checks import flag, whole_number
from ._graph.symbol import Shape
from ._graph.trees import Shapes, each, leaves
from ._habits import METHODS, explaining, no_such_attribute
from ._shortcuts import Shortcuts
from ._stateful import Stateful
from ._tensors.scope import recording_into
from ._tensors.tensor import Tensor
from ._train import fitting
from ._train.checking import build_for, dataset_for, plan_for
from ._train.learner import Learner, fit_options, loss_or_last
from ._train.lengths import outputs_for
from ._train.metrics import Metric, check_metrics, evaluate, name_metrics
from ._train.network import Network
from ._train.outputs import is_regression, require_unsquashed
from ._train.splitting import with_validation
from ._train.timetable import schedule_step
from .callbacks import Callback
from .history import History
from .layers import Layer
from .losses import AnyLoss, BinaryCrossEntropy, CrossEntropy
from .optimizers import Optimizer, as_optimizer
from .regularizers import Regularizer, check_regularizer

__all__ = ["Sequential"]


class Sequential(Shortcuts, Stateful):
    """Layers applied one after another.

    `seed` fixes the weights, shuffles, masks and validation rows; without one, a random seed is
    drawn and kept in `model.seed`. `dtype` is "float32" or "float64". `backend="numpy"` runs the
    same model through `fastnn.reference`. A layer that already belongs to a model, or that is
    listed twice, is copied with its weights; to share them, call it twice in a `Module`. The very
    list that made a trained model is refused. X, y and the output may be dicts of arrays.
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
        self._learner = Learner(self._network)

    layers = property(lambda self: self._network.layers, doc="The layers, as a tuple.")
    seed = property(lambda self: self._network.seed, doc="The seed of all the model's randomness.")
    dtype = property(lambda self: self._network.dtype, doc="The type of all its numbers.")
    backend = property(lambda self: self._network.backend, doc='"native" or "numpy".')
    input_shape = property(lambda self: self._network.input_shape, doc="One row's, once built.")
    loss = property(lambda self: self._learner.loss, doc="The loss of the last `fit`.")
    optimizer = property(lambda self: self._learner.optimizer, doc="The optimizer last used.")
    regularizer = property(lambda self: self._learner.regularizer, doc="That of the last `fit`.")

    @property
    def history(self) -> History:
        """The last `fit`'s, even if interrupted."""
        _require_unrecorded("history")
        return self._learner.history

    @property
    def output_shape(self) -> Any:
        """The shape of one row of output, once built."""
        return self.input_shape and self._network.output_shape

    @property
    def steps(self) -> int:
        """The number of updates so far."""
        _require_unrecorded("steps")
        return self._network.store.progress.steps if self.input_shape else 0

    @property
    def learning_rate(self) -> float:
        """The rate of the next step, with the schedule and any reductions applied."""
        _require_unrecorded("learning_rate")
        if self.optimizer is None:
            raise RuntimeError("the model has no optimizer yet")
        lr, progress = self.optimizer.lr, self._network.store.progress
        return float(lr(schedule_step(lr, progress)) if callable(lr) else lr) * progress.rate_scale

    def build(self, input_shape: Shapes) -> Sequential:
        """Creates the weights for rows of this shape, as first use would. Returns the model."""
        shape = each(partial(_as_shape, may_be_empty=isinstance(input_shape, dict)), input_shape)
        if self.input_shape not in (None, shape):
            raise ValueError(f"the model is already built for rows of shape {self.input_shape}")
        with self._network.guard.building:
            plan_for(self._network, shape, None)
            self._network.build(shape)
        return self

    def reset(self) -> None:
        """Starts again, as a new model with this seed: first weights, no loss, no optimizer."""
        with self._network.guard:
            if self.input_shape:
                self._network.reset()
            self._learner = Learner(self._network)

    @explaining
    def fit(
        self,
        X: Any,
        y: Any = None,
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
            options = fit_options(self, loss, optimizer, regularizer, batch_size, shuffle)
            named, listed = name_metrics(metrics or ()), fitting.as_callbacks(callbacks)
            data = dataset_for(network, X, y, sample_weight, options.loss, options.batch_size)
            check_metrics(named, data, outputs_for(network, data.inputs.shape))
            data, validation = with_validation(
                data, validation_data, validation_split, options.loss, network
            )
            oversight = fitting.Oversight(named, validation, listed, self, bool(verbose))
            return fitting.fit(self._learner, options, data, epochs, oversight)

    def predict(self, X: Any) -> Any:
        """The last layer's output in inference mode: logits, for a classifier."""
        if recording_into() and any(isinstance(x, Tensor) for x in leaves(X)):
            raise TypeError("predict cannot be recorded; call each of the model's layers in turn")
        if self._network.input_shape is None:
            build_for(self._network, X)
        return self._learner.predictor().predict(X, as_given=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax along the last axis, or the sigmoid for one output or binary losses."""
        self._require_classes(X)
        return self._learner.predictor().probabilities(X, self.loss)

    def predict_classes(self, X: Any) -> np.ndarray:
        """The most likely class of each row; with several labels a row, a 0 or 1 for each."""
        self._require_classes(X)
        return self._learner.predictor().classes(X, self.loss)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        loss: str | AnyLoss | None = None,
        metrics: Metric | Iterable[Metric] | dict[str, Metric] | None = None,
        sample_weight: Any = None,
        batch_size: int | None = None,
    ) -> dict[str, float]:
        """The loss, without the penalty, and the metrics, in inference mode.

        Both default to those of the last `fit`; for a classifier the metrics include accuracy.
        `batch_size` matters only to a `RowLoss` that compares rows; None gives it all at once.
        """
        size = 2**31 if batch_size is None else whole_number("batch_size", batch_size)
        loss, is_new = loss_or_last(loss, self.loss), loss is not None
        if metrics is None:
            metrics = self._learner.metrics
            if isinstance(loss, CrossEntropy | BinaryCrossEntropy):
                metrics = {"accuracy": "accuracy"} | metrics
        named = name_metrics(metrics)
        with self._network.guard.building:
            data = dataset_for(self._network, X, y, sample_weight, loss, size)
            check_metrics(named, data, outputs_for(self._network, data.inputs.shape))
            if is_new:
                require_unsquashed(self._network, loss)
            self._network.build(data.inputs.shape)
        return evaluate(self._learner.predictor(), data, loss, named, size)

    def forward(self, X: Any, training: bool = False) -> Any:
        """The output for one batch, with what `backward` needs kept.

        In training mode, each call draws new dropout masks and moves the running statistics.
        """
        with self._network.guard:
            inputs = build_for(self._network, X)
            return self._learner.by_hand.forward(inputs, flag("training", training))

    def backward(self, dout: Any) -> Any:
        """From the gradient of `forward`'s output, sets `dW`, `db`, … and returns that of X."""
        with self._network.guard:
            return self._learner.by_hand.backward(dout)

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
            rows = self._learner.by_hand.passes_for_step().graph.rows
            if optimizer is None and self.optimizer is None:
                raise ValueError("the model has no optimizer yet: give one, such as SGD(0.1)")
            chosen = as_optimizer(self.optimizer if optimizer is None else optimizer)
            n = rows if n is None else whole_number("n", n)
            self._learner.step(chosen, check_regularizer("regularizer", regularizer), n)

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
            "model.forward(X, training=True). In a module, keep the layers in a plain list, and "
            "call each in turn"
        )

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError(f"a model is not indexed: use model.layers[{index!r}]")

    if not TYPE_CHECKING:  # a type checker would then accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise no_such_attribute(type(self).__name__, name, METHODS)

    def _require_classes(self, X: Any) -> None:
        if is_regression(self.loss):
            raise ValueError(f"a model trained with {self.loss!r} has no classes; use predict")
        if self.input_shape is None:
            build_for(self._network, X)
        if isinstance(shape := self._network.output_shape, dict) or len(shape) > 2:
            raise ValueError(f"classes need flat outputs or sequences, not {shape}; use predict")


def _require_unrecorded(name: str) -> None:
    if recording_into():
        raise TypeError(
            f"forward and a RowLoss are recorded once, so they would not see model.{name} change. "
            'Count steps in a module, with add_state("count", 0) and self.count += 1; or set an '
            "attribute in a callback"
        )


def _as_shape(given: Any, may_be_empty: bool) -> Shape:
    sizes = given if isinstance(given, tuple | list) else (given,)
    sizes = sizes if sizes or may_be_empty else (0,)
    return tuple(whole_number("each size in input_shape", size) for size in sizes)
