"""Plots of what happened during training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..inspection import ActivationMonitor
from ._axes import as_text, axes_or_new, last_step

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
    history = getattr(last_step(history), "history_", getattr(history, "history", history))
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


def activation_percentiles(
    monitor: ActivationMonitor,
    layer: int | str | None = None,
    *,
    of: str = "inputs",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The percentiles that an `ActivationMonitor` recorded, against the number of steps.

    `of` is "inputs" or "outputs". Each watched layer, or only the one at position `layer`, gets a
    line for each percentile and a band between the outer two.
    """
    if not isinstance(monitor, ActivationMonitor):
        raise TypeError(f"expected an ActivationMonitor, not {type(monitor).__name__}")
    if of not in ("inputs", "outputs"):
        raise ValueError(f'of must be "inputs" or "outputs", not {of!r}')
    recorded = getattr(monitor, of)
    if not recorded:
        raise ValueError("the monitor has recorded nothing: pass it to fit in callbacks=")
    if layer is not None:
        keys = [key for key in recorded if str(layer) in (key, key.partition("[")[0])]
        if not keys:
            raise ValueError(f"the monitor did not watch layer {layer!r}, only {list(recorded)}")
        recorded = {key: recorded[key] for key in keys}

    ax = axes_or_new(ax)
    for position, values in recorded.items():
        name = f"{position}: {monitor.names[position.partition('[')[0]]}"
        name = as_text(name if label is None else f"{label}, {name}")
        (first,) = ax.plot(monitor.steps, values[:, 0], label=name)
        colour = first.get_color()
        ax.plot(monitor.steps, values[:, 1:], color=colour)
        low, high = values.min(axis=1), values.max(axis=1)
        ax.fill_between(monitor.steps, low, high, color=colour, alpha=0.15, linewidth=0)
    levels = ", ".join(f"{level:g}" for level in monitor.percentiles)
    ax.set(xlabel="step", ylabel=f"{of[:-1]}, percentiles {levels}")
    ax.legend()
    return ax
