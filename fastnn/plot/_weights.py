"""Plots of a model's weights and their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..inspection import ActivationMonitor, Trace
from ._axes import as_text, axes_or_new, built_model, layers_with_weights


def weight_histogram(
    model: Any,
    *,
    layer: int | None = None,
    bins: Any = 61,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How the weights W are spread, with counts on a log scale and the share of exact zeros.

    It takes all layers together, or only `model.layers[layer]`. `bins` is a count or a list of
    edges. To compare models, draw each on the same axes with its own `label`.
    """
    model = built_model(model)
    layers = layers_with_weights(model) if layer is None else [model.layers[layer]]
    if "W" not in layers[0].parameters:
        raise ValueError(f"layer {layer} is {layers[0]!r}, which has no weights W")
    weights = np.concatenate([each.W.ravel() for each in layers], dtype=np.float64)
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
        records = [record for record in source.by_position.values() if "dW" in record]
        if not records:
            raise ValueError("no layer of the model has weights W")
        sizes = [np.sqrt(np.mean(np.square(record["dW"], dtype=float))) for record in records]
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
