"""A node as a card: what it is, and under that its value and its gradient. Sizes are in points."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, Rectangle

from ..inspection import Node
from ..inspection._nodes import range_of

FONT = 8.4
LETTER, LINE, PAD = 0.61 * FONT, 1.3 * FONT, 7.0  # the font's letters are all equally wide
MOST_ROWS, MOST_COLUMNS, MOST_LETTERS = 6, 4, 44
PICTURE_WIDTH, PICTURE_LINES, MOST_PIXELS = 62.0, 2, 48
VALUE, GRADIENT, FAINT, ALARM = "#14457b", "#b3341c", "#6b6b6b", "#e0007a"
DATA, KEPT, COMPUTED, LAYER, LOSS = "#e4e4e4", "#fdeeb8", "#dcebfa", "#d9f0dc", "#f3def0"
FILLS = dict(input=DATA, target=DATA, state=DATA, parameter=KEPT, layer=LAYER, loss=LOSS)


class Pen:
    """Writes on axes whose units are `scale` points long."""

    def __init__(self, ax: Axes, scale: float) -> None:
        self.ax, self.scale = ax, scale

    def write(self, x: float, top: float, text: str, color: str = "black", **style: Any) -> None:
        style |= dict(family="DejaVu Sans Mono", size=FONT * self.scale, va="baseline")
        self.ax.text(
            x, top + 0.78 * LINE, text, color=color, parse_math=False, usetex=False, **style
        )


class Panel:
    """An array: its numbers if they are few, and otherwise a picture over its range."""

    def __init__(self, array: np.ndarray, colour: str) -> None:
        self.colour, self.picture = colour, None
        table = array.reshape(len(array) if array.ndim > 1 else 1, -1).astype(float)
        if array.ndim == 1 and MOST_COLUMNS < array.size <= MOST_ROWS:
            table = table.T
        if array.ndim <= 2 and len(table) <= MOST_ROWS and table.shape[1] <= MOST_COLUMNS:
            self.lines = _in_columns(table)
        elif table.min() == table.max():
            self.lines = [range_of(table)]
        else:
            self.picture, self.lines = _picture(table), [""] * PICTURE_LINES + [range_of(table)]
        least = 0 if self.picture is None else PICTURE_WIDTH
        self.width = max(least, LETTER * max(map(len, self.lines)))

    def draw(self, pen: Pen, left: float, top: float) -> None:
        for i, line in enumerate(self.lines):
            if line:
                pen.write(left, top + i * LINE, line, self.colour)
        if self.picture is not None:
            extent = left, left + self.width, top + PICTURE_LINES * LINE - 1, top + 1
            pen.ax.imshow(self.picture, extent=extent, interpolation="nearest", zorder=3)


def _in_columns(table: np.ndarray) -> list[str]:
    sizes = np.where(np.isfinite(table), np.abs(table), 0)
    columns = [_column(x, top, sizes.max()) for x, top in zip(table.T, sizes.max(0), strict=True)]
    return ["  ".join(row) for row in zip(*columns, strict=True)]


def _column(values: np.ndarray, largest: float, of_all: float) -> list[str]:
    """To three digits of its largest, with the points lined up. Rounding noise reads as 0."""
    if largest < 1e-7 * min(of_all, 1) or (
        largest < 1e6 and np.array_equal(values, values.round())
    ):
        form = "z.0f"
    elif 1e-4 <= largest < 1e5:
        form = f"z.{max(0, 2 - int(np.floor(np.log10(largest))))}f"
    else:
        form = ".2e"
    cells = [format(x, form) for x in values]
    return [cell.rjust(max(map(len, cells))) for cell in cells]


def _picture(table: np.ndarray) -> np.ndarray:
    """Evenly spaced entries: blue above zero, red below it, and black if not finite."""
    rows, columns = (np.linspace(0, n - 1, min(n, MOST_PIXELS)).astype(int) for n in table.shape)
    shown = np.ma.masked_invalid(table[np.ix_(rows, columns)])
    reach = np.abs(shown.filled(0)).max() or 1
    return colormaps["RdBu"].with_extremes(bad="black")(0.5 + shown / reach / 2)


class Card:
    """`is_cut` marks a node that reads others which are not drawn."""

    def __init__(self, node: Node, is_cut: bool) -> None:
        self.node, self.is_cut = node, is_cut
        self.name = _shortened(node.name or f"#{node.number}")
        self.formula = "" if node.formula == node.kind else _shortened(f" = {node.formula}")
        self.note = _shortened(
            f"#{node.number} " * bool(node.name) + f"{node.shape} {_origin(node)}"
        )
        self.panels = [Panel(node.value, VALUE)]
        if node.gradient is not None:
            self.panels.append(Panel(node.gradient, GRADIENT))
        letters = max(len(self.name + self.formula), len(self.note))
        self.width = max(LETTER * letters + 2 * PAD, sum(p.width + 2 * PAD for p in self.panels))
        self.head = 2 * LINE + PAD
        self.height = self.head + LINE * max(len(panel.lines) for panel in self.panels) + PAD

    def draw(self, pen: Pen, left: float, top: float) -> None:
        self._draw_frame(pen, left, top)
        x, y = left + PAD, top + PAD / 2
        pen.write(x, y, self.name, weight="bold")
        pen.write(x + LETTER * len(self.name), y, self.formula)
        pen.write(x, y + LINE, self.note, FAINT)

        spare = (self.width - sum(panel.width for panel in self.panels)) / len(self.panels)
        x = left
        for panel in self.panels:
            if x > left:
                ends = top + self.head, top + self.height
                pen.ax.plot([x, x], ends, color="0.8", linewidth=0.6 * pen.scale, zorder=2.2)
            panel.draw(pen, x + spare / 2, top + self.head + PAD / 2)
            x += panel.width + spare

    def _draw_frame(self, pen: Pen, left: float, top: float) -> None:
        node, shape = (
            self.node,
            ((left, top), self.width, self.height, "round,pad=0,rounding_size=4"),
        )
        is_sound = all(x is None or np.isfinite(x).all() for x in (node.value, node.gradient))
        body = pen.ax.add_patch(FancyBboxPatch(*shape, fc="white", ec="none", zorder=2))
        fill = FILLS.get(node.kind, COMPUTED)
        head = Rectangle((left, top), self.width, self.head, fc=fill, ec="none", zorder=2.1)
        pen.ax.add_patch(head).set_clip_path(body)
        edge: Any = (
            dict(ec="0.35", lw=0.8 * pen.scale) if is_sound else dict(ec=ALARM, lw=2 * pen.scale)
        )
        style = "--" if self.is_cut else "-"
        pen.ax.add_patch(FancyBboxPatch(*shape, fc="none", ls=style, zorder=2.3, **edge))


def _origin(node: Node) -> str:
    if node.kind in ("parameter", "state"):
        return f"{node.kind}, layer {node.position}"
    if node.kind in ("input", "target"):
        return node.kind
    layer = [f"layer {node.position}"] if node.kind == "layer" and node.position else []
    return ", ".join(layer + ([f"line {node.line[1]}"] if node.line else []))


def _shortened(text: str) -> str:
    text = text.replace("\n", " ")
    return text if len(text) <= MOST_LETTERS else text[: MOST_LETTERS - 1] + "…"
