"""Losses. Each is a mean over rows, and element-wise ones are also a mean over outputs.

`value, dout = loss(out, y)` gives the loss and its gradient. Classification losses take logits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from . import reference
from ._checks import check_fields, fraction, positive, whole_number
from ._data.reading import as_rows, check_range, check_weights, require_same_rows
from ._data.sources import Source
from ._graph.symbol import Shape
from ._graph.trees import each, leaves
from ._tensors.batch_axis import batched
from ._tensors.differentiation import computed, value_and_grad
from ._tensors.row_losses import total_over_rows
from ._tensors.tensor import Tensor, symbol_of

__all__ = [
    "MAE",
    "MSE",
    "BinaryCrossEntropy",
    "CrossEntropy",
    "Huber",
    "Loss",
    "Poisson",
    "RowLoss",
]


class Loss:
    """Subclass this and write `__call__` in NumPy; a plain function of (out, y) works too.

    `y` arrives as it was given, except that it gets the last axis of a model with one output, or
    one for each position. `sample_weight` is passed only when there are weights.
    """

    def __call__(
        self, out: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """Returns the mean loss over the rows, and its gradient with respect to `out`."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, out, y)")


@dataclass(frozen=True)
class BuiltInLoss(Loss):
    name: ClassVar[str]
    _target_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    def __call__(self, out: Any, y: Any, sample_weight: Any = None) -> tuple[float, np.ndarray]:
        if isinstance(out, Tensor):
            raise TypeError(
                f"{self!r} gives a mean and its gradient, so it cannot be recorded. Write out each "
                "row's loss, as in (out - y) ** 2 or -(log_softmax(out) * one_hot(y, k)).sum(1)"
            )
        out = np.asarray(out)
        out = out if out.dtype in (np.float32, np.float64) else out.astype(np.float64)
        if out.ndim < 2:
            raise ValueError(f"out must have shape (rows, outputs), not {out.shape}")
        targets = as_rows("y", y)
        require_same_rows("y", targets, len(out))
        self._check_targets("y", targets, out.shape[1:], out.dtype)
        if sample_weight is not None:
            sample_weight = check_weights(sample_weight, len(out), out.dtype)
        return self._compute(out, targets.take(slice(None)), sample_weight)

    def _compute(self, out: np.ndarray, y: np.ndarray, weights: Any) -> tuple[float, np.ndarray]:
        Z, y = out.reshape(len(out), -1), y.reshape(len(y), -1).astype(out.dtype, copy=False)
        value, dZ = getattr(reference, f"{self.name}_loss")(Z, y, weights, **self._settings())
        return value, dZ.reshape(out.shape)

    def _settings(self) -> dict[str, float]:
        """Those of the kernel."""
        return asdict(self)

    def _check_targets(self, name: str, y: Source, outputs: Shape, dtype: np.dtype) -> None:
        if not are_one_to_one(y.shape, outputs):
            many = f"{outputs[0]} outputs" if len(outputs) == 1 else f"outputs of shape {outputs}"
            cure = "; for flat ones, end with Flatten() and Dense" * (len(outputs) > 1)
            raise ValueError(
                f"{name} has shape {(y.rows, *y.shape)}, but the model has {many} and "
                f"{self.name} needs a target for each{cure}"
            )
        check_range(name, y, dtype, *self._target_range, purpose=f" for {self.name}")


def are_one_to_one(targets: Any, outputs: Any) -> bool:
    """Whether rows of these shapes match. A last axis of one makes no difference."""
    return targets == outputs or (*targets, 1) == outputs or targets == (*outputs, 1)


class MSE(BuiltInLoss):
    """(out - y)², with no factor ½. By name, "mse"."""

    name = "mse"


class MAE(BuiltInLoss):
    """|out - y|. By name, "mae"."""

    name = "mae"


@dataclass(frozen=True)
class Huber(BuiltInLoss):
    """(out - y)² / 2 up to an error of `delta`, and linear beyond. By name, "huber"."""

    delta: float = 1.0
    name = "huber"

    def __post_init__(self) -> None:
        check_fields(self, delta=positive)


class Poisson(BuiltInLoss):
    """exp(out) - y out: the output is the logarithm of the expected count. By name, "poisson"."""

    name = "poisson"
    _target_range = (0, np.inf)


class BinaryCrossEntropy(BuiltInLoss):
    """-y log p - (1 - y) log(1 - p) with p = sigmoid(out), for one label or several at once.

    By name, "binary_cross_entropy".
    """

    name = "binary_cross_entropy"
    _target_range = (0, 1)


@dataclass(frozen=True, kw_only=True)
class CrossEntropy(BuiltInLoss):
    """-Σ y log softmax(out), for class indices or rows of probabilities. By name, "cross_entropy".

    `label_smoothing` spreads that share of each target evenly over the classes. For an output of
    shape (batch, time, classes), y has a target for each position. The mean is over all positions,
    but those whose label is `ignore_index`.
    """

    label_smoothing: float = 0.0
    ignore_index: int | None = None
    name = "cross_entropy"
    _target_range = (0, 1)

    def __post_init__(self) -> None:
        check_fields(self, label_smoothing=fraction)
        if self.ignore_index is not None:  # it must be exact in float32
            check_fields(self, ignore_index=partial(whole_number, least=-(2**24)))

    def _settings(self) -> dict[str, float]:
        return {"label_smoothing": self.label_smoothing}

    def _counted(self, y: np.ndarray) -> np.ndarray | slice:
        """Which rows of y count."""
        ignores = self.ignore_index is not None and y.shape[1] == 1
        return y[:, 0] != self.ignore_index if ignores else slice(None)

    def _compute(self, out: np.ndarray, y: np.ndarray, weights: Any) -> tuple[float, np.ndarray]:
        counted, dout = as_positions(self, out, y, weights), np.zeros(out.shape, out.dtype)
        if not len(counted[0]):
            return 0.0, dout
        value, dZ = BuiltInLoss._compute(self, *counted)
        by_position = dout.reshape(-1, out.shape[-1])
        by_position[self._counted(y.reshape(len(by_position), -1))] = dZ
        return value, dout

    def _check_targets(self, name: str, y: Source, outputs: Shape, dtype: np.dtype) -> None:
        if (classes := outputs[-1]) == 1:
            raise ValueError(
                "cross_entropy needs an output for each class; with one, use binary_cross_entropy"
            )
        if are_one_to_one(y.shape, outputs[:-1]):
            if self.ignore_index is not None:
                labels = y.take(slice(None))
                y = Source(np.where(labels == self.ignore_index, 0, labels))
            purpose = f" as class labels for a model with {classes} outputs"
            return check_range(name, y, dtype, 0, classes - 1, purpose=purpose, whole=True)
        if len(outputs) > 1 and y.shape not in ((), outputs):
            raise ValueError(
                f"{name} has shape {(y.rows, *y.shape)}, but cross_entropy needs a label for each "
                f"position of the model's output, of shape {(y.rows, *outputs[:-1])}"
            )
        super()._check_targets(name, y, outputs, dtype)
        for first, chunk in y.chunks():
            if len(wrong := np.argwhere(abs(chunk.sum(axis=-1, dtype=float) - 1) > 1e-2)):
                raise ValueError(
                    f"row {first + wrong[0, 0]} of {name} sums to {chunk[*wrong[0]].sum():g}, but "
                    "probabilities sum to 1; for several labels a row, use binary_cross_entropy"
                )


def as_positions(loss: CrossEntropy, out: np.ndarray, y: np.ndarray, weights: Any) -> tuple:
    """The outputs, targets and weights, with a row for each position that counts."""
    Z = out.reshape(-1, out.shape[-1])
    y = y.reshape(len(Z), -1)
    weights = None if weights is None else weights.repeat(len(Z) // len(out))
    counted = loss._counted(y)
    return Z[counted], y[counted], None if weights is None else weights[counted]


class RowLoss(Loss):
    """The mean of `function(out, y)`, which gives one value for each row and needs no gradient.

    Write it in NumPy, like a module's `forward`; it is recorded and compiled in the same way. `out`
    and `y` may be dicts, and `y` may be None. Sample weights scale the rows' values.
    """

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        if not callable(function):
            raise TypeError(f"RowLoss takes a function of (out, y), not {function!r}")
        self.function = function

    def __repr__(self) -> str:
        return f"RowLoss({getattr(self.function, '__name__', None) or repr(self.function)})"

    def __call__(self, out: Any, y: Any = None, sample_weight: Any = None) -> tuple[float, Any]:
        """The mean loss over the rows, and its gradient with respect to `out`."""
        return self._on_arrays(out, y, sample_weight, with_gradient=True)

    def _on_arrays(self, out: Any, y: Any, weights: Any, with_gradient: bool) -> tuple[float, Any]:
        source, targets = as_rows("out", out), None if y is None else as_rows("y", y)
        out, rows = source.take(slice(None)), source.rows
        dtype = np.result_type(np.float32, *leaves(out))
        if targets is not None:
            require_same_rows("y", targets, rows)
        weights = None if weights is None else check_weights(weights, rows, dtype)[:, None]

        def as_numbers(x: Any) -> Any:  # True and False too, as in training
            return batched(symbol_of(x.astype(dtype) if isinstance(x, np.ndarray) else x))

        def batch(values: Any) -> Any:
            return None if values is None else each(as_numbers, values)

        def mean(out: Any) -> Tensor:
            given = batch(out), batch(targets and targets.take(slice(None))), batch(weights)
            return Tensor(total_over_rows(self.function, rows, *given)) / rows

        value, gradient = computed(
            lambda: value_and_grad(mean)(out) if with_gradient else (mean(out), 0), dtype, rows
        )
        return float(value), gradient


AnyLoss = Callable[..., tuple[float, np.ndarray]]
_BY_NAME = {
    loss.name: loss for loss in (MSE, MAE, Huber, Poisson, BinaryCrossEntropy, CrossEntropy)
}


def as_loss(loss: Any) -> AnyLoss:
    if isinstance(loss, str) and loss in _BY_NAME:
        return _BY_NAME[loss]()
    if isinstance(loss, type) or not callable(loss):
        raise ValueError(f"loss must be one of {list(_BY_NAME)} or a Loss object, not {loss!r}")
    return loss


def runs_natively(loss: AnyLoss) -> bool:
    return type(loss).__call__ is BuiltInLoss.__call__
