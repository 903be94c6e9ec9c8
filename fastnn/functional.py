"""What a network needs and NumPy lacks. Each function takes tensors and plain arrays alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ._checks import finite_number, whole_number
from ._graph import steps
from ._graph.graph import current_graph
from ._ops import activations, dropout, reductions, storing
from ._tensors.batch_axis import with_shape
from ._tensors.differentiation import computed
from ._tensors.indexing import checked
from ._tensors.scope import recording_into
from ._tensors.tensor import FUNCTIONS, Tensor, as_tensor, recorded, symbol_of

__all__ = [
    "elu",
    "gelu",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "normal_like",
    "one_hot",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "stop_gradient",
    "take",
    "uniform_like",
]


def _for_arrays_too(formula: Callable[..., Any]) -> Callable[..., Any]:
    """The formula is for tensors. Given plain arrays, it is recorded and at once computed."""

    @wraps(formula)
    def function(x: Any, *args: Any, **options: Any) -> Any:
        def record() -> Tensor:
            return recorded(function, as_tensor(x), *args, **options)

        if recording_into() or isinstance(x, Tensor):
            return record()
        is_single = np.asarray(x).dtype in (np.float16, np.float32)
        return computed(record, np.dtype(np.float32 if is_single else np.float64))

    FUNCTIONS[function] = formula
    return function


@_for_arrays_too
def relu(x: Any) -> Any:
    """max(x, 0), with a slope of 0 at 0."""
    return activations.relu_forward(symbol_of(x))


@_for_arrays_too
def leaky_relu(x: Any, slope: float = 0.01) -> Any:
    """x where x > 0, and slope x elsewhere."""
    return activations.leaky_relu_forward(symbol_of(x), slope=finite_number("slope", slope))


@_for_arrays_too
def elu(x: Any, alpha: float = 1.0) -> Any:
    """x where x > 0, and alpha (exp(x) - 1) elsewhere."""
    return activations.elu_forward(symbol_of(x), alpha=finite_number("alpha", alpha))


@_for_arrays_too
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))"""
    return activations.sigmoid_forward(symbol_of(x))


@_for_arrays_too
def softplus(x: Any) -> Any:
    """log(1 + exp(x))"""
    return activations.softplus_forward(symbol_of(x))


@_for_arrays_too
def gelu(x: Any) -> Any:
    """x Φ(x), where Φ is the normal distribution function."""
    return activations.gelu_forward(symbol_of(x))


@_for_arrays_too
def silu(x: Any) -> Any:
    """x sigmoid(x)"""
    return activations.silu_forward(symbol_of(x))


def _offset(x: Tensor, axis: Any) -> Any:
    """What to take off x, so that its exponentials do not overflow."""
    top = stop_gradient(x.max(axis, keepdims=True))
    return np.where(np.isinf(top), 0, top)


@_for_arrays_too
def softmax(x: Any, axis: Any = -1) -> Any:
    """exp(x) over its sum along the axis. An x of -inf gives 0."""
    if x.ndim > 1 and axis in (-1, x.ndim - 1):
        return reductions.softmax(symbol_of(x))
    exponentials = np.exp(x - _offset(x, axis))
    return exponentials / exponentials.sum(axis, keepdims=True)


@_for_arrays_too
def log_softmax(x: Any, axis: Any = -1) -> Any:
    """log(softmax(x)), computed so that it stays finite."""
    shifted = x - _offset(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@_for_arrays_too
def logsumexp(x: Any, axis: Any = -1, *, keepdims: bool = False) -> Any:
    """log Σ exp(x) along the axis, computed so that nothing overflows."""
    offset = _offset(x, axis)
    result = np.log(np.exp(x - offset).sum(axis, keepdims=True)) + offset
    return result if keepdims else result.sum(axis)


@_for_arrays_too
def one_hot(labels: Any, classes: int) -> Any:
    """Adds a last axis of `classes`, with 1 at each label and 0 elsewhere."""
    classes = whole_number("classes", classes)
    message = f"the label {{}} is out of range: one_hot takes whole numbers from 0 to {classes - 1}"
    valid = Tensor(checked(symbol_of(labels), classes, IndexError, message))
    return (valid[..., None] == np.arange(classes)).astype(float)


@_for_arrays_too
def take(table: Any, indices: Any, axis: int = 0) -> Any:
    """table[indices] along an axis. Unlike that, it takes a plain table and a tensor of indices."""
    return np.take(table, indices, axis)


@_for_arrays_too
def stop_gradient(x: Any) -> Any:
    """x, but as a constant: no gradient passes back through it."""
    return storing.stop_gradient(symbol_of(x))


@_for_arrays_too
def uniform_like(x: Any) -> Any:
    """Numbers from 0 up to 1, in the shape of x. Each step draws anew, from the model's seed."""
    graph, shape = current_graph(), symbol_of(x).shape
    seed = steps.PerStep(steps.COUNT, graph.new_stream())
    columns = (*shape, 1) if len(shape) == 1 else shape  # as a batch of single numbers is stored
    return with_shape(dropout.uniform(shape=columns, seed=seed), shape)


@_for_arrays_too
def normal_like(x: Any) -> Any:
    """Standard normal numbers, in the shape of x. Each step draws anew, from the model's seed."""
    radius = np.sqrt(-2 * np.log(1 - uniform_like(x)))  # the method of Box and Muller
    return radius * np.cos(2 * math.pi * uniform_like(x))
