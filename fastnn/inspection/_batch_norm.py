"""Batch norm after training: population statistics, and folding into the weights."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import flag, whole_number
from .._graph import steps
from .._train.statistics import population_statistics
from .._train.timetable import Batches
from ..layers import BatchNorm, Concat, Conv2D, Dense, Dropout, Layer, Residual
from ..layers.chain import walk
from ..model import Sequential


def recompute_batch_norm(model: Sequential, X: Any, batch_size: int | None, shuffle: bool) -> None:
    size = 2**62 if batch_size is None else whole_number("batch_size", batch_size)
    seed = steps.stream_seed(model.seed, steps.SHUFFLING) if flag("shuffle", shuffle) else None
    network, data = model.twin_for(X)
    network.require_training_rows(size := min(size, data.rows))
    batches = Batches.of(data.rows, size, network.fewest_training_rows(), even_out=False)
    numbers = np.arange(batches.total)
    spans = zip(batches.starts(numbers).tolist(), batches.sizes(numbers).tolist(), strict=True)
    statistics = population_statistics(network, data, spans, seed)
    if not all((np.abs(both) <= np.finfo(model.dtype).max).all() for both in statistics):
        raise ValueError(f"the statistics overflow {model.dtype}, so none was changed; scale X")
    original_of = dict(zip(map(id, network.all_layers), network.originals, strict=True))
    learning = [original_of[id(twin)] for twin in network.learning_batch_norms()]
    for layer, (mean, var) in zip(learning, statistics, strict=True):
        layer.running_mean, layer.running_var = mean, var
    model.update_state(set_aside=())


# By id of a new layer, the W and b to give it once its model is built.
Pending = dict[int, tuple[np.ndarray, np.ndarray]]


def fold_batch_norm(model: Sequential) -> Sequential:
    if model.input_shape is None:
        raise RuntimeError("the model has no weights to fold yet; fit or build it first")
    pending: Pending = {}
    layers = _fold(model.layers, pending, {}) or [Dropout(0.0)]
    folded = Sequential(layers, seed=model.seed, dtype=model.dtype, backend=model.backend)
    shape, rows = model.input_shape, model.planned_rows  # a module may take no other batch size
    folded.build_as_saved(shape, folded.planned_output(shape, rows), rows, checked=True)
    for layer in walk(folded.layers):
        if id(layer) in pending:
            layer.W, layer.b = pending[id(layer)]
    state = model.get_state()
    folded.update_state(  # `predict` and `evaluate` need these
        loss=state.loss,
        metrics=dict(state.metrics),
        input_names=state.input_names,
        output_names=state.output_names,
    )
    return folded


def _fold(layers: Sequence[Layer], pending: Pending, copies: dict[int, Any]) -> list[Layer]:
    """Folded weights go into a new layer, so a module that shares the old one still has that."""
    result: list[Layer] = []
    linear: tuple[Dense | Conv2D, np.ndarray, np.ndarray] | None = None  # the layer just before
    for layer in layers:
        if isinstance(layer, Dropout):
            continue
        if isinstance(layer, BatchNorm) and linear is not None:
            original, W, b = linear
            # γ (Z - μ) / s + β with Z = A Wᵀ + b is again of the form A Wᵀ + b.
            scale = layer.gamma / np.sqrt(layer.running_var.astype(float) + layer.eps)
            linear = original, (W.T * scale).T, (b - layer.running_mean) * scale + layer.beta
            if id(result[-1]) not in pending:  # else this is a second batch norm in a row
                result[-1] = _with_bias(original)
            pending[id(result[-1])] = linear[1:]
            continue
        linear = None
        if isinstance(layer, Dense | Conv2D):
            b = layer.b.astype(float) if layer.bias else np.zeros(len(layer.W))
            linear = layer, layer.W.astype(float), b
        result.append(_copy_with_branches_folded(layer, pending, copies))
    return result


def _copy_with_branches_folded(layer: Layer, pending: Pending, copies: dict[int, Any]) -> Layer:
    if isinstance(layer, Residual):
        main, shortcut = (_fold(branch, pending, copies) for branch in layer.branches)
        return Residual(main, shortcut=shortcut, trainable=layer.trainable)
    if isinstance(layer, Concat):
        branches = [_fold(branch, pending, copies) for branch in layer.branches]
        return Concat(branches, trainable=layer.trainable)
    return copy.deepcopy(layer, copies)


def _with_bias(layer: Dense | Conv2D) -> Layer:
    options: dict[str, Any] = {n: vars(layer)[n] for n in ("init", "regularizer", "trainable")}
    if isinstance(layer, Dense):
        return Dense(layer.units, **options)
    options |= {"stride": layer.stride, "padding": layer.padding}
    return Conv2D(layer.filters, layer.kernel_size, **options)
