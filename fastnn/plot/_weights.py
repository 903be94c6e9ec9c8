"""Plots of a model's weights and their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..inspection import ActivationMonitor, Trace
from ..inspection._positions import LayerKey, position_of, positions
from ..layers.chain import walk
from ._axes import as_text, axes_or_new, built_model, weights_of


def weight_histogram(
    model: Any,
    *,
    layer: LayerKey | None = None,
    bins: Any = 61,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How the weights W are spread, with counts on a log scale and the share of exact zeros.

    It takes all layers together, or one `layer` (an index, a position or the layer) with those
    inside it. A module's own matrices count as weights. `bins` is a count or a list of edges.
    To compare models, draw each on the same axes with its own `label`.
    """
    model = built_model(model)
    layers = model.layers
    if layer is not None:
        layers = [dict(positions(layers))[position_of(layer, layers)]]
    arrays = [getattr(x, name) for x in walk(layers) for name in weights_of(x)]
    if not arrays and layer is None:
        raise ValueError("no layer of the model has weights W")
    if not arrays:
        raise ValueError(f"layer {layer} is {layers[0]!r}, which has no weights W")
    weights = np.concatenate(arrays, axis=None, dtype=np.float64)
    # Symmetric, so that an odd number of bins puts zero in the middle of one.
    reach = np.abs(weights).max() or 1.0
    counts, edges = np.histogram(weights, bins, range=(-reach, reach))

    ax = axes_or_new(ax)
    zeros = f"{np.mean(weights == 0):.0%} zero"
    name = zeros if label is None else f"{as_text(label)}: {zeros}"
    ax.stairs(counts, edges, label=name, linewidth=1.5)
    ax.set(xlabel="weight", ylabel="count", yscale="log")
    ax.set_ylim(bottom=0.5, auto=None)
    ax.legend()
    return ax


def gradient_sizes(
    source: Trace | ActivationMonitor, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The root mean square of dW in each layer, on a log scale: do gradients vanish or explode?

    From `model.trace(X, y)` it draws one step, with the layers along the axis. From an
    `ActivationMonitor` that was given targets it draws a line for each layer over training.
    A gradient of exactly zero has no place on a log scale, and leaves a gap.
    """
    prefix = "" if label is None else f"{label}, "
    if isinstance(source, Trace):
        records = source.by_position.values()
        gradients = [record[f"d{name}"] for record in records for name in weights_of(record.layer)]
        if not gradients:
            raise ValueError("no layer of the model has weights W")
        sizes = [np.sqrt(np.mean(np.square(dW, dtype=float))) for dW in gradients]
        ax = axes_or_new(ax)
        name = None if label is None else as_text(label)
        ax.plot(np.arange(1, len(sizes) + 1), sizes, "o-", label=name)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_xlabel("layer with weights, counted from the input")
    elif isinstance(source, ActivationMonitor):
        if not source.gradients:
            raise ValueError("the monitor has no gradients: give it y as well, and pass it to fit")
        ax = axes_or_new(ax)
        for position, values in source.gradients.items():
            name = as_text(f"{prefix}{position}: {source.names[position]}")
            ax.plot(source.steps, values, label=name)
        ax.set_xlabel("step")
    else:
        raise TypeError(
            f"expected model.trace(X, y) or an ActivationMonitor, not {type(source).__name__}"
        )
    ax.set_yscale("log", nonpositive="mask")
    ax.set_ylabel("gradient (root mean square)")
    if name is not None:
        ax.legend()
    return ax
