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
from .._data.sources import Dataset, DictSource, Source
from .._graph.trees import Shapes
from ..layers import Conv2D
from ..layers.chain import TRIAL_ROWS
from ..layers.pooling import Pooling
from ..losses import AnyLoss, BuiltInLoss, CrossEntropy, RowLoss, are_one_to_one, runs_natively
from .ids import require_exact_ids
from .lengths import inputs_for, outputs_for
from .network import Network


def plan_for(network: Network, shape: Shapes, rows: int | None) -> Shapes:
    """The output's shape. `rows` are those of a batch, or None if the user stated the shape.

    Only then may it be of images that are 1 or 3 pixels high.
    """
    is_first = network.input_shape is None and network.layers[0] not in network.modules
    if is_first and isinstance(shape, tuple) and looks_channels_first(shape, rows is None):
        slides = any(isinstance(layer, Conv2D | Pooling) for layer in network.all_layers)
        if slides:
            raise ValueError(f"the images have shape {shape}{CHANNELS_LAST}")
    network.plan(shape, rows or TRIAL_ROWS)
    return outputs_for(network, shape, rows or TRIAL_ROWS)


def _inputs(network: Network, X: Any) -> Source:
    if network.input_shape is None:
        return as_inputs("X", X, None, network.input_names)
    return inputs_for(network, "X", X)


def build_for(network: Network, X: Any) -> Source:
    """Checks X, and builds the network for it if need be."""
    with network.guard.building:
        inputs = _inputs(network, X)
        check_range("X", inputs, network.dtype)
        plan_for(network, inputs.shape, inputs.rows)
        require_exact_ids(network, inputs, None, None, inputs.rows)
        network.build(inputs.shape)
    return inputs


def dataset_for(
    network: Network, X: Any, y: Any, weights: Any, loss: AnyLoss, batch_size: int = 2**31
) -> Dataset:
    """Leaves the network unbuilt, so that the caller can still refuse the data."""
    inputs = _inputs(network, X)
    outputs = plan_for(network, inputs.shape, rows := min(inputs.rows, batch_size))
    data = as_dataset(inputs, y, weights, loss, outputs, network.dtype, network.output_names)
    require_exact_ids(network, inputs, data.targets, loss, rows)
    return data


def as_dataset(
    inputs: Source,
    y: Any,
    sample_weight: Any,
    loss: AnyLoss,
    output_shape: Shapes,
    dtype: np.dtype,
    names: Any,
    suffix: str = "",
) -> Dataset:
    """Reads every value once. `names` are y's columns; `suffix` marks validation data in errors."""
    targets = _targets("y" + suffix, y, inputs.rows, loss, output_shape, dtype, names)
    check_range("X" + suffix, inputs, dtype)
    counted = positions_counted(loss, targets, output_shape)
    if counted is not None and not counted.any():
        raise ValueError(f"all of y{suffix} is the ignore_index of {loss}, so there is no loss")
    if sample_weight is None:
        return Dataset(inputs, targets)
    try:
        inspect.signature(loss).bind(None, None, sample_weight=None)
    except TypeError:
        raise TypeError("to use sample weights, the loss must take `sample_weight`") from None
    weights = check_weights(sample_weight, inputs.rows, dtype)
    scale_to_mean_one(weights, slice(None), counted)
    return Dataset(inputs, targets, Source(weights))


def _targets(
    name: str, y: Any, rows: int, loss: AnyLoss, outputs: Shapes, dtype: np.dtype, names: Any
) -> Source | None:
    names = None if isinstance(names, dict) and not isinstance(loss, RowLoss) else names
    targets = None if y is None else as_rows(name, y, names)
    if not isinstance(loss, RowLoss):
        if targets is None:
            raise ValueError(f"{name} is missing; only a RowLoss can do without it")
        if isinstance(outputs, dict) or isinstance(targets, DictSource):
            what = "the model's output" if isinstance(outputs, dict) else name
            raise ValueError(f"{what} is a dict, which only loss=RowLoss(function) takes")
    if targets is None:
        return None
    require_same_rows(name, targets, rows)
    if isinstance(loss, BuiltInLoss) and isinstance(outputs, tuple):
        loss._check_targets(name, targets, outputs or (1,), dtype)
    else:
        check_range(name, targets, dtype)
    return targets


def positions_counted(loss: Any, y: Source | None, outputs: Any) -> np.ndarray | None:
    """How many labels of each row are not the loss's `ignore_index`. None if it has none."""
    ignores = isinstance(loss, CrossEntropy) and loss.ignore_index is not None
    if not (ignores and runs_natively(loss) and y and are_one_to_one(y.shape, outputs[:-1])):
        return None
    return (y.take(slice(None)) != loss.ignore_index).reshape(y.rows, -1).sum(axis=1)


def scale_to_mean_one(
    weights: np.ndarray, rows: np.ndarray | slice, counted: np.ndarray | None
) -> None:
    """The mean is over the positions that count, as that of the loss and the metrics is."""
    if counted is None or not counted[rows].any():
        mean = weights[rows].mean(dtype=np.float64)
    else:
        mean = np.average(weights[rows], weights=counted[rows])
    if mean == 0:
        raise ValueError("sample_weight is zero for every row of the training or validation set")
    weights[rows] /= mean
