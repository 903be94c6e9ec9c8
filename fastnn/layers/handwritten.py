"""How a model runs a layer that a user wrote in NumPy."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._graph import steps
from .._graph.op import Op
from .._graph.symbol import Shape, Symbol
from .recording import Recording, row_shape
from .state import NOTES, notes_on
from .watch import Watch

if TYPE_CHECKING:
    from .base import Layer

__all__: list[str] = []  # nothing here is public

BUILDING, TRAINING, INFERRING = range(3)  # what a layer's random stream is for


def plan_shapes(layer: Layer, shape: Shape) -> Shape:
    """Has the layer declare its parameters, and learns its output's shape from rows of zeros."""
    start_stream(layer, BUILDING)
    layer.build(shape)
    with _trial_values(layer):
        return _output_shape(layer, shape)


def _output_shape(layer: Layer, shape: Shape) -> Shape:
    with np.errstate(all="ignore"):
        out = _one_array(layer, "forward", call_forward(layer, np.zeros((2, *shape)), False, 0))
    if out.ndim < 2 or len(out) != 2 or out.size == 0:
        raise ValueError(
            f"forward must return an array with a row for each input row, but for shape "
            f"{(2, *shape)} it returned {out.shape}"
        )
    return out.shape[1:]


@contextmanager
def _trial_values(layer: Layer) -> Iterator[None]:
    """An initializer draws only when the model is built."""
    undrawn = [p for p in layer._parameters.values() if callable(p.start)]
    for parameter in undrawn:
        parameter.current = np.ones(parameter.shape)
    try:
        yield
    finally:
        for parameter in undrawn:
            parameter.current = None


def call_forward(layer: Layer, x: np.ndarray, training: bool, count: int) -> Any:
    """`count` picks the numbers that `layer.rng` gives in this pass."""
    start_stream(layer, TRAINING if training else INFERRING, count)
    return layer.forward(x, training) if _takes(type(layer).forward, 2) else layer.forward(x)  # type: ignore[call-arg]


def for_inference(layer: Layer) -> Layer:
    """A shallow copy. Predictions may overlap, or fall between a forward and a backward pass."""
    twin = copy.copy(layer)
    vars(twin)[NOTES] = copy.copy(notes_on(layer))
    return twin


def record(layer: Layer, x: Symbol, recording: Recording) -> Symbol:
    """The layer is an op with no lowering, and so is its `backward`, which gives the gradient."""
    name, shape, training = type(layer).__name__, layer.output_shape or (), recording.training
    if row_shape(x) != layer.input_shape:  # a sequence of another length
        shape = _output_shape(for_inference(layer), row_shape(x))
    if id(layer) in recording.watches:
        raise ValueError(
            f"{name} is called twice, but its forward keeps only one batch for its backward. Make "
            "it a Module, which needs no backward, or use two of them"
        )
    watch = recording.watches[id(layer)] = Watch(layer)

    def forward(x: np.ndarray, weights: Any, count: int) -> np.ndarray:
        rows, largest, notes = len(x), abs(x).max(), notes_on(layer)
        if training and not recording.measuring:
            out = watch.forward(len(x), partial(call_forward, layer, x, True, count))
        else:
            notes.inferences += 1
            runs = layer if recording.keep_all else for_inference(layer)
            out = call_forward(runs, x, False, notes.inferences)
        out = checked_result(layer, "forward", out, (rows, *shape))
        recording.blame_if_not_finite(f"{name}.forward", [out], largest)
        return out

    def backward(dy: np.ndarray, wanted: tuple[bool, bool]) -> tuple[Any, float]:
        rows, largest = len(dy), abs(dy).max()
        dx, given = watch.backward(dy), list(layer.gradients.values())
        if wanted[0]:
            given.append(dx := checked_result(layer, "backward", dx, (rows, *x.shape[1:])))
        recording.blame_if_not_finite(f"{name}.backward", given, largest)
        if not recording.keep_all:  # by hand, the user may see to the update
            watch.require_learning()
        return dx, 0.0

    def gradient(dy: Symbol) -> tuple[Symbol, Symbol]:
        if not _takes(type(layer).backward, 1):
            raise TypeError(
                f"{name}.backward must take (self, dy) alone; keep whatever else it needs on self, "
                "in forward"
            )
        return Op(
            backward,
            {"dy": "..."},
            {"dx": "...", "dweights": ""},
            name=f"{name}.backward",
            optional=("dx", "dweights"),
            shape_rule=lambda dy: [x.shape, ()],
            is_users=True,
        )(dy)

    return Op(
        forward,
        {"x": "...", "weights": ""},
        {"y": "..."},
        name=f"{name}.forward",
        shape_rule=lambda x, weights, count: (x[0], *shape),
        gradient=gradient,
        is_users=True,
    )(x, watch.weights, count=steps.PerStep(steps.COUNT))


def checked_result(layer: Layer, method: str, result: Any, shape: Shape) -> np.ndarray:
    array = _one_array(layer, method, result)
    if array.shape != shape:
        got = "None" if result is None else f"shape {array.shape}"
        raise ValueError(f"{type(layer).__name__}.{method} returned {got}; expected {shape}")
    return array


@lru_cache(256)
def _takes(method: Any, count: int) -> bool:
    try:
        inspect.signature(method).bind(*range(1 + count))
    except TypeError:
        return False
    return True


def _one_array(layer: Layer, method: str, result: Any) -> np.ndarray:
    if isinstance(result, tuple):
        rest = "what backward needs on self" if method == "forward" else "gradients in self.dW"
        raise TypeError(
            f"{type(layer).__name__}.{method} returned a tuple. Return the one array, and keep "
            f"{rest} and the like"
        )
    return np.asarray(result)


def start_stream(layer: Layer, *purpose: int) -> None:
    """Only the seed is set here, as most layers never ask for a generator."""
    if (notes := notes_on(layer)).seed is not None:
        notes.stream = steps.stream_seed(notes.seed, *purpose)
