"""What a classifier thinks of every point in the plane."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from .._checks import whole_number
from .._data.frames import as_table, in_order, names_of
from .._data.labels import require_complete
from ..model import Sequential
from ._axes import as_text, axes_or_new


def decision_boundary(
    model: Any, X: Any, y: Any = None, *, resolution: int = 200, ax: Axes | None = None
) -> Axes:
    """Shades the plane by the predicted class, draws the boundary, and adds the rows of X.

    `model` is a `Sequential`, any fitted scikit-learn classifier, or a function that returns
    probabilities, such as a toy problem's `truth`. Paler means less sure. X has two columns and
    sets the extent; its points are coloured by `y`, and left out without it.
    """
    columns = names_of(X)
    points = np.asarray(X, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) == 0:
        raise ValueError(f"X must have shape (rows, 2) to be drawn, not {points.shape}")
    if not np.isfinite(points).all():
        row = np.flatnonzero(~np.isfinite(points).all(axis=1))[0]
        raise ValueError(f"X has NaN or infinity in row {row}")

    across, up = (_span(column, whole_number("resolution", resolution, 2)) for column in points.T)
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    probabilities = _probabilities(model, grid if columns is None else _named(grid, X, model))
    classes = list(getattr(model, "classes_", range(probabilities.shape[1])))
    labels = None if y is None else _checked_labels(y, len(points), classes)
    colours = _colours(len(classes))

    ax = axes_or_new(ax)
    _shade(ax, across, up, probabilities.reshape(resolution, resolution, -1), colours)
    if labels is not None:
        for label, colour in zip(classes, colours, strict=True):
            (x0, x1), name = points[labels == label].T, as_text(label)
            ax.scatter(x0, x1, s=16, color=colour, edgecolors="white", linewidths=0.4, label=name)
    first, second = ("x₀", "x₁") if columns is None else map(as_text, columns)
    ax.set(xlabel=first, ylabel=second, xlim=across[[0, -1]], ylim=up[[0, -1]])
    return ax


def _span(values: np.ndarray, points: int) -> np.ndarray:
    margin = 0.08 * np.ptp(values) or 0.5
    return np.linspace(values.min() - margin, values.max() + margin, points)


def _named(grid: np.ndarray, X: Any, model: Any) -> Any:
    """The grid as a table like `X`, for a model that knows its columns by name."""
    fitted = tuple(getattr(model, "feature_names_in_", ())) or None
    if fitted is None and not isinstance(model, Sequential):
        return grid
    like = nw.from_native(as_table(X))
    table = nw.from_dict(dict(zip(like.columns, grid.T, strict=True)), backend=like.implementation)
    return in_order("X", table.to_native(), fitted)


def _probabilities(model: Any, grid: Any) -> np.ndarray:
    """A column for each class."""
    if hasattr(model, "predict_proba"):
        result = model.predict_proba(grid)
    elif hasattr(model, "classes_"):
        result = model.predict(grid)[:, None] == model.classes_
    elif callable(model):
        result = model(grid)
    else:
        raise TypeError(f"{type(model).__name__} is neither a fitted classifier nor a function")
    result = np.asarray(result, dtype=np.float64)
    if result.ndim not in (1, 2) or len(result) != len(grid):
        raise ValueError(f"the model returned shape {result.shape} for {len(grid)} rows")
    if not np.all((result >= 0) & (result <= 1)):
        raise ValueError("the model must return probabilities, but some are outside [0, 1]")
    result = result.reshape(len(grid), -1)
    return np.hstack([1 - result, result]) if result.shape[1] == 1 else result


def _checked_labels(y: Any, rows: int, classes: list) -> np.ndarray:
    require_complete("y", y)
    labels = np.asarray(y)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"y must hold one label for each of {rows} rows, not {labels.shape}")
    if unknown := set(labels.ravel().tolist()) - set(classes):
        raise ValueError(f"y holds {unknown.pop()!r}, which is not one of the model's classes")
    return labels.ravel()


def _colours(classes: int) -> np.ndarray:
    if classes <= 10:
        return colormaps["tab10"](np.arange(classes))
    return colormaps["turbo"](np.linspace(0, 1, classes))


def _shade(
    ax: Axes, across: np.ndarray, up: np.ndarray, probabilities: np.ndarray, colours: np.ndarray
) -> None:
    """A class holds the region where its lead over the best of the others is positive."""
    second, best = np.moveaxis(np.sort(probabilities)[..., -2:], -1, 0)
    for own, colour in zip(np.moveaxis(probabilities, -1, 0), colours, strict=True):
        lead = own - np.where(own == best, second, best)
        if lead.max() > 0:
            tint = LinearSegmentedColormap.from_list("tint", ["white", 0.6 + 0.4 * colour])
            ax.contourf(across, up, lead, levels=np.linspace(0, 1 + 1e-9, 6), cmap=tint)
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, levels=[0], colors="black", linewidths=0.8)
