"""Plots of what happened during training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._axes import as_text, axes_or_new

_HIGHER_IS_BETTER = {
    **dict.fromkeys(("loss", "mse", "mae"), False),
    **dict.fromkeys(("accuracy", "r2"), True),
}


def training_curves(
    history: Any, metric: str = "loss", *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Training and validation values of `metric` by epoch, with a dot on the best epoch.

    `history` is what `fit` returned, or the model or estimator that holds it. The best epoch is
    the one that `EarlyStopping` chose, or else the best on the validation rows. To compare runs,
    draw each on the same axes with its own `label`: its curves then share a colour.
    """
    history = getattr(history, "history_", getattr(history, "history", history))
    if not isinstance(history, Mapping):
        raise TypeError(f"expected a History or a fitted model, not {type(history).__name__}")
    metric = metric.removeprefix("val_")
    keys = {"training": metric, "validation": f"val_{metric}"}
    curves = {part: history[key] for part, key in keys.items() if len(history.get(key, ()))}
    if not curves:
        raise ValueError(f"the history has no values of {metric!r}; it has {list(history)}")

    ax = axes_or_new(ax)
    prefix, colour = "" if label is None else f"{as_text(label)}, ", None
    for part, values in curves.items():
        style = "--" if part == "training" and len(curves) == 2 else "-"
        style += "." * (len(values) == 1)  # a line through one point would not show
        epochs = np.arange(1, len(values) + 1)
        (line,) = ax.plot(epochs, values, style, color=colour, label=prefix + part)
        colour = None if label is None else line.get_color()
    if best := _best_epoch(history, metric):
        name = f"{prefix}best epoch: {best}"
        ax.plot(best, values[best - 1], "o", color=line.get_color(), mec="black", label=name)
    _count_epochs(ax)
    ax.set_ylabel(as_text(metric))
    ax.legend()
    return ax


def _best_epoch(history: Mapping, metric: str) -> int | None:
    if chosen := getattr(history, "best_epoch", None):
        return chosen
    values = np.asarray(history.get(f"val_{metric}", ()), dtype=np.float64)
    if metric not in _HIGHER_IS_BETTER or np.isnan(values).all():
        return None
    return 1 + int(np.nanargmax(values) if _HIGHER_IS_BETTER[metric] else np.nanargmin(values))


def _count_epochs(ax: Axes) -> None:
    ax.set_xlabel("epoch")
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
