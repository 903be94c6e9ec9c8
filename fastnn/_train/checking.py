"""Checks data against a network, before anything is fixed for its shape."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from .._data.reading import (
    CHANNELS_LAST,
    as_inputs,
    as_rows,
    check_range,
    check_weights,
    looks_channels_first,
    require_same_rows,
)
from .._data.sources import Dataset, Source
from .._graph.tensor import Shape
from ..layers import Conv2D
from ..layers.pooling import Pooling
from ..losses import AnyLoss, BuiltInLoss
from .network import Network


def plan_for(network: Network, shape: Shape, explicit: bool = False) -> Shape:
    """The output's shape. An `explicit` shape may be of images only 1 or 3 pixels high."""
    if network.input_shape is None and looks_channels_first(shape, explicit):
        slides = any(isinstance(layer, Conv2D | Pooling) for layer in network.all_layers)
        if slides:
            raise ValueError(f"the images have shape {shape}{CHANNELS_LAST}")
    return network.plan(shape)


def build_for(network: Network, X: Any) -> Source:
    """Checks X, and builds the network for it if need be."""
    with network.guard.building:
        inputs = as_inputs("X", X, network.input_shape, network.input_names)
        check_range("X", inputs, network.dtype)
        plan_for(network, inputs.shape)
        network.build(inputs.shape)
    return inputs


def dataset_for(network: Network, X: Any, y: Any, weights: Any, loss: AnyLoss) -> Dataset:
    """Leaves the network unbuilt, so that the caller can still refuse the data."""
    inputs = as_inputs("X", X, network.input_shape, network.input_names)
    outputs = plan_for(network, inputs.shape)
    return as_dataset(inputs, y, weights, loss, outputs, network.dtype, network.output_names)


def as_dataset(
    inputs: Source,
    y: Any,
    sample_weight: Any,
    loss: AnyLoss,
    output_shape: Shape,
    dtype: np.dtype,
    names: tuple[str, ...] | None,
    suffix: str = "",
) -> Dataset:
    """Reads every value once. `names` are y's columns; `suffix` marks validation data in errors."""
    targets = as_rows("y" + suffix, y, names)
    require_same_rows("y" + suffix, targets, inputs.rows)
    if not isinstance(loss, BuiltInLoss):
        check_range("y" + suffix, targets, dtype)
    elif len(output_shape) == 1:
        loss._check_targets("y" + suffix, targets, output_shape[0], dtype)
    else:
        raise ValueError(
            f"{loss.name} needs flat outputs, not {output_shape}; end with Flatten() and Dense"
        )
    check_range("X" + suffix, inputs, dtype)
    if sample_weight is None:
        return Dataset(inputs, targets)
    try:
        inspect.signature(loss).bind(None, None, sample_weight=None)
    except TypeError:
        raise TypeError("to use sample weights, the loss must take `sample_weight`") from None
    weights = check_weights(sample_weight, inputs.rows, dtype)
    scale_to_mean_one(weights, slice(None))
    return Dataset(inputs, targets, Source(weights))


def scale_to_mean_one(weights: np.ndarray, rows: np.ndarray | slice) -> None:
    mean = weights[rows].mean(dtype=np.float64)
    if mean == 0:
        raise ValueError("sample_weight is zero for every row of the training or validation set")
    weights[rows] /= mean
