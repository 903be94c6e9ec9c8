"""Plots of a model's weights and their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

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
