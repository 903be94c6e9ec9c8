"""The textbook picture of a dense network: circles for units, lines for weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._checks import whole_number
from .._graph.trees import leaves
from ..inspection import Trace
from ..layers import Dense, Dropout, Module
from ._axes import as_text, axes_or_new, built_model, weights_of


@dataclass
class DrawnLayer:
    """The input, or a Dense layer's units, with the layers that act on them one by one."""

    names: list[str]
    kept: np.ndarray
    W: np.ndarray | None = None


def network(source: Any, *, row: int = 0, max_units: int = 16, ax: Axes | None = None) -> Axes:
    """Draws a dense network. Positive weights are blue, negative ones red, and larger ones thicker.

    `source` is a model, or `model.trace(X, y)` to show the dropout masks of one `row` of that
    batch: dropped units are crossed out and lose their lines. Of a wide layer, only the first
    `max_units` are drawn.
    """
    max_units = whole_number("max_units", max_units)
    columns = _columns(source, whole_number("row", row, 0))
    shown = [column.kept[:max_units] for column in columns]
    places = [
        np.column_stack([np.full(len(kept), k), (len(kept) - 1) / 2 - np.arange(len(kept))])
        for k, kept in enumerate(shown)
    ]

    ax = axes_or_new(ax)
    tallest = max(map(len, shown))
    size = min(17, 150 / tallest) ** 2  # an area, from a diameter in points
    for k, column in enumerate(columns):
        if column.W is not None:
            W = column.W[:max_units, :max_units] * np.outer(shown[k], shown[k - 1])
            ax.add_collection(_lines(W, places[k - 1], places[k]))
        x, y = places[k][shown[k]].T
        ax.scatter(x, y, s=size, c="white", edgecolors="black", zorder=3, label="kept")
        x, y = places[k][~shown[k]].T
        ax.scatter(x, y, s=size, c="0.9", edgecolors="0.6", zorder=3, label="dropped")
        ax.scatter(x, y, s=size / 3, c="0.4", marker="x", zorder=4)
        if hidden := len(column.kept) - len(shown[k]):
            ax.text(k, -(tallest + 1) / 2, f"+ {hidden} more", ha="center", size="small")

    ax.set_xticks(range(len(columns)), [as_text("\n".join(column.names)) for column in columns])
    ax.set(xlim=(-0.3, len(columns) - 0.7), ylim=(-tallest / 2 - 0.7, tallest / 2), yticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _columns(source: Any, row: int) -> list[DrawnLayer]:
    if isinstance(source, Trace):
        if row >= (rows := len(leaves(source.output)[0])):
            raise ValueError(f"there is no row {row}: the trace has {rows} rows")
        layers = [(record.layer, dict(record)) for record in source]
    else:
        layers = [(layer, layer.parameters) for layer in built_model(source).layers]

    columns: list[DrawnLayer] = []
    for layer, arrays in layers:
        name, before, after = type(layer).__name__, layer.input_shape, layer.output_shape
        is_by_unit = before == after and not (
            layer._sublayers() or (isinstance(layer, Module) and weights_of(layer))
        )
        if not (
            isinstance(before, tuple)
            and len(before) == 1
            and (is_by_unit or isinstance(layer, Dense))
        ):
            raise ValueError(
                f"only dense networks can be drawn, and this one has a {name} layer on {before}; "
                "plot.graph(model.trace(X, y)) draws any model"
            )
        columns = columns or [DrawnLayer(["input"], np.ones(before, bool))]
        if isinstance(layer, Dense):
            columns.append(DrawnLayer([name], np.ones(layer.units, bool), arrays["W"]))
        else:
            columns[-1].names.append(name)
        if isinstance(layer, Dropout) and "mask" in arrays:
            columns[-1].kept &= arrays["mask"][row]
    return columns


def _lines(W: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> LineCollection:
    to, origin = np.nonzero(W)
    weights = W[to, origin]
    return LineCollection(
        list(np.stack([sources[origin], targets[to]], axis=1)),
        colors=np.where(weights > 0, "tab:blue", "tab:red").tolist(),
        linewidths=0.2 + 2 * np.abs(weights) / np.abs(W).max(),
        alpha=0.7,
    )
