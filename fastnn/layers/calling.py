"""Calling a layer and reading its parameters, in a module's `forward` or on a plain array."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import flag
from .._graph.graph import Graph
from .._graph.symbol import Symbol
from .._ops import storing
from .._tensors import mistakes
from .._tensors.batch_axis import batched, unbatched
from .._tensors.differentiation import computed
from .._tensors.scope import recording_into, tensors_for
from .._tensors.tensor import Tensor, symbol_of
from . import handwritten
from .recording import Recording

if TYPE_CHECKING:
    from .base import Layer

__all__: list[str] = []  # nothing here is public

_training = ContextVar("training", default=False)


@contextmanager
def mode(training: bool | None) -> Iterator[bool]:
    """Gives the mode, which the layers called within inherit. None keeps the present one."""
    token = _training.set(_training.get() if training is None else flag("training", training))
    try:
        yield _training.get()
    finally:
        _training.reset(token)


def call_layer(layer: Layer, x: Any, training: bool | None) -> Any:
    """For any layer but a module."""
    if graph := recording_into():
        return _call_on_tensor(layer, symbol_of(x), training, Recording.around(graph))
    if isinstance(x, Tensor):
        raise TypeError(mistakes.FROM_ANOTHER_RECORDING)
    weights = [p.array(gradient=False) for p in layer._parameters.values() if layer._built]
    like = weights[0] if weights else np.asarray(x)
    dtype = np.dtype(np.float32 if getattr(like, "dtype", None) == np.float32 else np.float64)
    with mode(training) as now:
        if not layer._is_handwritten:
            return computed(lambda: call_layer(layer, x, now), dtype)
        return handwritten.call_forward(
            handwritten.for_inference(layer), np.array(x, dtype), now, 0
        )


def _call_on_tensor(layer: Layer, x: Symbol, training: bool | None, recording: Recording) -> Tensor:
    layer, is_member = recording.members.get(id(layer), layer), id(layer) in recording.members
    is_plain = not (layer._has_weights or layer._is_handwritten or layer._sublayers())
    if not (is_member or is_plain or layer._built):
        raise ValueError(
            f"{layer!r} has no weights, as it is in no built model. In a module, make it in "
            "__init__ or build and keep it on self, perhaps in a list or dict. To run it alone, "
            f"use Sequential([{layer!r}]).predict"
        )
    could_be_batch = len(x.shape) > 1 and x.shape[0] % recording.rows == 0
    x = batched(x) if could_be_batch and (recording.is_pinned or not recording.members) else x
    was_training, changes = recording.training, len(recording.afterwards)
    was_nested = recording.is_nested
    # A trained layer from elsewhere is a fixed function.
    with mode(training if is_member or is_plain else bool(training)) as now:
        try:
            recording.training, recording.is_nested = now, True
            with recording, tensors_for(None):
                out = layer._recorded(recording.fork(x), recording)
        finally:
            recording.training, recording.is_nested = was_training, was_nested
    if not (is_member and was_training):
        del recording.afterwards[changes:]
    assert isinstance(out, Symbol)
    return Tensor(out)


def read_parameter(layer: Layer, name: str, graph: Graph) -> Tensor:
    """State is read through a copy, since it is updated before a backward pass by hand."""
    recording = Recording.around(graph)
    owner = recording.members.get(id(layer), layer)
    parameter = owner._parameters[name]
    if parameter not in recording.held:
        if layer._is_handwritten and id(layer) in recording.members:
            raise TypeError(
                f"{type(layer).__name__} sets the gradient of {name} itself, so nothing else can "
                "use it. Make that layer a Module"
            )
        x = recording.parameter(layer, name)
        x = storing.relaid(x) if x.transposed else x if parameter.learned else storing.copy(x)
        x.is_flag = parameter.is_flag
        recording.held[parameter] = owner, Tensor(x), x
        recording.held[parameter][1]._memory.is_parameter = parameter.learned
    return recording.held[parameter][1]


def assign_state(layer: Layer, name: str, value: Any, graph: Graph) -> None:
    """The rest of this pass sees the new value; the model does once the step is over."""
    recording, what = Recording.around(graph), f"{type(layer).__name__}.{name}"
    owner = recording.members.get(id(layer), layer)
    parameter, x = owner._parameters[name], symbol_of(value)
    if parameter.learned:
        raise TypeError(
            f"forward cannot assign the parameter {what}; only the optimizer changes it. Use "
            "another name, or declare it with add_state"
        )
    if x.shape != parameter.shape:
        raise ValueError(f"{what} has shape {parameter.shape}, but the new value has {x.shape}")
    recording.held[parameter] = owner, Tensor(storing.copy(unbatched(x))), None


def store_state(recording: Recording) -> None:
    """After a module's `forward`: what it changed is to be stored, if this pass trains it."""
    for parameter, (layer, tensor, as_read) in list(recording.held.items()):
        if (x := symbol_of(tensor)) is as_read:
            del recording.held[parameter]
        elif recording.training and layer.trainable and id(layer) in recording.members:
            recording.afterwards.append(partial(storing.assign, parameter.symbol(), x))
