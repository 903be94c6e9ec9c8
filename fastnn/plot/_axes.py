"""What all plots share."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from ..layers import Layer, Module
from ..model import Sequential


def axes_or_new(ax: Axes | None) -> Axes:
    """The axes given, or those of a new figure."""
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def as_text(label: Any) -> str:
    """A label that matplotlib shows as it is: between two $ signs it would look for a formula."""
    return str(label).replace("$", r"\$")


def last_step(model: Any) -> Any:
    """Of a scikit-learn pipeline, the estimator at its end; anything else as it is."""
    return model[-1] if hasattr(model, "named_steps") else model


def built_model(model: Any) -> Sequential:
    """A model that has weights, given as such or as a fitted estimator with `model_`."""
    model = getattr(last_step(model), "model_", model)
    if not isinstance(model, Sequential):
        raise TypeError(
            f"expected a Sequential, or a fitted estimator with model_, not {type(model).__name__}"
        )
    if model.input_shape is None:
        raise ValueError("the model has no weights yet: fit it, or call build(input_shape)")
    return model


def weights_of(layer: Layer) -> list[str]:
    """Their names: W, and of a module's own parameters the matrices and any that are penalized."""
    return [
        name
        for name, p in layer._parameters.items()
        if p.learned
        and (name == "W" or (isinstance(layer, Module) and (p.penalized or p.shape[1:])))
    ]
