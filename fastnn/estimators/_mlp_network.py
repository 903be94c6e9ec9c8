"""From an MLP's parameters to a `Sequential`, and from its layers back to `coefs_`."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._checks import below_one, flag, is_ours, whole_number
from .._graph.trees import each, leaves
from ..layers import (
    BatchNorm,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    Layer,
    Module,
    Sigmoid,
    Tanh,
    activations,
)
from ..layers.chain import as_layers, walk
from ..layers.dense import Weighted
from ..layers.state import FIELDS
from ..model import Sequential

# scikit-learn's names come first, and it calls the sigmoid "logistic".
ACTIVATIONS = {"identity": None, "logistic": Sigmoid, "tanh": Tanh, **activations.ACTIVATIONS}
del ACTIVATIONS["sigmoid"]


def _listed(value: Any) -> list:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def hidden_layers(mlp: Any) -> list[Layer]:
    """New layers for everything before the output, or a copy of the user's own."""
    rates = [below_one("dropout", p) for p in _listed(mlp.dropout)]
    batch_norm = flag("batch_norm", mlp.batch_norm)
    if mlp.layers is not None:
        if batch_norm or any(rates):
            raise ValueError("with layers=, put BatchNorm and Dropout in the list itself")
        return list(as_layers(copy.deepcopy(mlp.layers)))

    if not isinstance(mlp.activation, str) or mlp.activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, not {mlp.activation!r}")
    activation = ACTIVATIONS[mlp.activation]
    widths = [whole_number("hidden_layer_sizes", w) for w in _listed(mlp.hidden_layer_sizes)]
    if not isinstance(mlp.dropout, Iterable):
        rates *= len(widths)
    if len(rates) != len(widths):
        raise ValueError(f"dropout has {len(rates)} rates for {len(widths)} hidden layers")
    layers: list[Layer] = []
    for width, p in zip(widths, rates, strict=True):
        layers.append(Dense(width, bias=not batch_norm, init="zeros"))
        layers += [BatchNorm()] if batch_norm else []
        layers += [activation()] if activation else []
        layers += [Dropout(p)] if p else []
    return layers


def blueprint(layers: list[Layer]) -> list[tuple]:
    """Enough about these layers to notice that the parameters now describe another network."""
    sizes = ("units", "filters", "p")
    return [
        (
            type(x).__name__,
            *(_settings(x) if isinstance(x, Module | Embedding) else map(vars(x).get, sizes)),
        )
        for x in walk(layers)
    ]


def module_settings(layers: Iterable[Layer]) -> list[list]:
    return [_settings(layer) for layer in walk(layers) if isinstance(layer, Module)]


def _settings(layer: Layer) -> list[tuple[str, Any]]:
    """The model has its own copy of a module, which would never see a change to these."""
    return [
        (k, v) for k, v in vars(layer).items() if k not in FIELDS and isinstance(v, Number | str)
    ]


def own_outputs(layers: list[Layer], X: Any) -> int | dict | None:
    """The width of the last layer, or its dict of shapes, if it could be the output layer."""
    last = layers[-1] if layers else None
    if isinstance(last, Module) and not is_ours(type(last)):
        shape = _output_shape(layers, X)
        return shape if isinstance(shape, dict) else math.prod(shape) if len(shape) < 2 else None
    return last.units if isinstance(last, Dense) and len(_output_shape(layers, X)) == 1 else None


def new_model(mlp: Any, layers: list[Layer], X: Any, outputs: int | None) -> Sequential:
    """Adds an output layer, unless `outputs` is None, and draws the first weights.

    `X` is one batch, since a module may work only for its size.
    """
    dtype = mlp.dtype
    if dtype is None:
        arrays = leaves(X)
        single = any(x.dtype == np.float32 or x.ndim > 2 for x in arrays)
        single &= all(x.dtype != np.float64 for x in arrays)
        dtype = "float32" if single else "float64"
    rng = check_random_state(mlp.random_state)
    if mlp.layers is not None:
        if outputs is not None:
            is_flat = len(_output_shape(layers, X)) == 1
            layers = [*layers, *([] if is_flat else [Flatten()]), Dense(outputs)]
        model = Sequential(layers, seed=rng.randint(2**31 - 1), dtype=dtype)
        model.build_for(X)  # with the checks that images get
        return model

    # Drawn as scikit-learn draws them, so one random_state gives both the same start.
    assert outputs is not None
    layers = [*layers, Dense(outputs, init="zeros")]
    dense = [layer for layer in layers if isinstance(layer, Dense)]
    drawn, fan_in = [], X.shape[1]
    for layer in dense:
        bound = np.sqrt((2 if mlp.activation == "logistic" else 6) / (fan_in + layer.units))
        drawn.append(rng.uniform(-bound, bound, (fan_in + 1, layer.units)))
        fan_in = layer.units
    model = Sequential(layers, seed=rng.randint(2**31 - 1), dtype=dtype).build(X.shape[1:])
    for layer, values in zip(dense, drawn, strict=True):
        layer.W[...] = values[:-1].T
        if layer.bias:
            layer.b[...] = values[-1]
    return model


def _output_shape(layers: list[Layer], X: Any) -> Any:
    shape = each(lambda x: x.shape[1:], X)
    try:
        return (
            Sequential(copy.deepcopy(layers)).planned_output(shape, leaves(X)[0].shape[0])
            if layers
            else shape
        )
    except ValueError:
        return (1,)  # the model meets the same error, and explains it better


class Views(list):
    """Arrays that live in a model. Assigning an item writes into the model."""

    def __setitem__(self, index: Any, value: Any) -> None:
        views, values = (
            (self[index], value) if isinstance(index, slice) else ([self[index]], [value])
        )
        values = [np.array(value) for value in values]
        expected, got = [view.shape for view in views], [value.shape for value in values]
        if got != expected:
            raise ValueError(f"the network has arrays of shapes {expected}, not {got}")
        for view, value in zip(views, values, strict=True):
            if not np.all(abs(value) <= np.finfo(view.dtype).max):
                raise ValueError(f"the new values hold NaN or are too large for {view.dtype}")
            if not view.flags.writeable and value.any():
                raise ValueError("this layer has no bias, so its intercepts must be zero")
        for view, value in zip(views, values, strict=True):
            if view.flags.writeable:
                view[...] = value

    def __reduce__(self) -> tuple:
        return list, (list(self),)


def _weighted(model: Sequential) -> list[Weighted]:
    return [
        layer for layer in walk(model.layers) if isinstance(layer, Weighted) and layer.parameters
    ]


def coefs_of(model: Sequential) -> Views:
    return Views(np.moveaxis(layer.W, 0, -1) for layer in _weighted(model))


def intercepts_of(model: Sequential) -> Views:
    zero = model.dtype.type(0)
    return Views(x.b if x.bias else np.broadcast_to(zero, len(x.W)) for x in _weighted(model))
