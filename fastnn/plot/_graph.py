"""The computation graph of a training step, with every value and gradient."""

from __future__ import annotations

from collections import Counter

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch, Polygon
from matplotlib.path import Path

from .._checks import flag, whole_number
from ..inspection import Node, Nodes, Trace
from ._axes import axes_or_new
from ._cards import FAINT, GRADIENT, LETTER, VALUE, Card, Pen
from ._layout import Slot, lay_out

POINTS_PER_INCH, MARGIN, ARROW, EDGE = 72, 6.0, 5.0, "0.35"
KEY = (("value", VALUE), (" | ", FAINT), ("gradient of the loss", GRADIENT))


def graph(
    source: Trace | Nodes, *, parameters: bool = True, max_nodes: int = 60, ax: Axes | None = None
) -> Axes:
    """Draws a step's computation graph from the top down, with a card for each node.

    `source` is `model.trace(X, y)`, or a part of its nodes: `trace.nodes.of(layer)`,
    `trace.nodes.around("mu")` or `trace.nodes[10:30]`. A card has the value on its left and the
    gradient on its right: numbers up to 6 × 4, and beyond that a picture with their range. It is
    dashed if it reads a node outside the part, and outlined in pink if it has NaN or infinity.

    `parameters=False` leaves out the parameters and state. A new figure is as large as the graph
    needs, so more than `max_nodes` are refused; on your own `ax`, the graph is shrunk to fit.
    """
    if not isinstance(source, Trace | Nodes):
        raise TypeError(f"expected model.trace(X, y) or its nodes, not {type(source).__name__}")
    hidden = () if flag("parameters", parameters) else ("parameter", "state")
    part = source.nodes if isinstance(source, Trace) else source
    nodes = [node for node in part if node.kind not in hidden]
    _require_drawable(nodes, whole_number("max_nodes", max_nodes))

    inputs = {node: [x for x in node.inputs if x in nodes] for node in nodes}
    cards = {
        node: Card(node, any(x not in nodes and x.kind not in hidden for x in node.inputs))
        for node in nodes
    }
    boxes, slots = lay_out({node: (c.width, c.height) for node, c in cards.items()}, inputs)
    left = min(slot.x - slot.width / 2 for slot in slots) - MARGIN
    right = max(slot.x + slot.width / 2 for slot in slots) + MARGIN
    right = max(right, left + LETTER * sum(len(words) for words, _ in KEY) + 2 * MARGIN)
    bottom = slots[-1].floor + MARGIN

    pen = _pen(ax, right - left, bottom)
    for slot in slots:
        _draw_edges_into(pen, slot)
    for node, card in cards.items():
        card.draw(pen, boxes[node].x - card.width / 2, boxes[node].top)
    x = left + MARGIN
    for words, colour in KEY:
        pen.write(x, MARGIN / 2, words, colour)
        x += LETTER * len(words)
    pen.ax.set(xlim=(left, right), ylim=(bottom, 0), aspect="equal")
    pen.ax.set_axis_off()
    return pen.ax


def _require_drawable(nodes: list[Node], most: int) -> None:
    if not nodes:
        raise ValueError("there is no node to draw")
    if len(nodes) > most:
        counts = Counter(position for node in nodes for position in node._within)
        position = next((p for p, count in counts.most_common() if count < most), "loss")
        first = nodes[0].number
        raise ValueError(
            f"{len(nodes):,} nodes are too many to read. Draw a part: trace.nodes.of({position!r}) "
            f"for one layer, trace.nodes.around(name_or_number), or trace.nodes[{first}:"
            f"{first + most}]; print(trace.nodes) lists them. Or give parameters=False, or "
            f"max_nodes={len(nodes)}"
        )


def _pen(ax: Axes | None, width: float, height: float) -> Pen:
    if ax is None:
        size = width / POINTS_PER_INCH, height / POINTS_PER_INCH
        return Pen(plt.figure(figsize=size, layout="none").add_axes((0, 0, 1, 1)), 1.0)
    room, inch = axes_or_new(ax).get_window_extent(), ax.figure.dpi
    return Pen(ax, min(room.width / width, room.height / height) * POINTS_PER_INCH / inch)


def _draw_edges_into(pen: Pen, slot: Slot) -> None:
    """An edge bends only between rows, where there is no card in its way."""
    for upper in slot.above:
        start, end = _port(upper, slot, upper.below), _port(slot, upper, slot.above)
        bend = slot.ceiling - ARROW * bool(slot.width)
        middle, tip = (upper.floor + bend) / 2, slot.top
        points = [(start, upper.top + upper.height), (start, upper.floor)]
        points += [(start, middle), (end, middle), (end, bend), (end, tip)]
        path = Path(points, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO])
        pen.ax.add_patch(PathPatch(path, fc="none", ec=EDGE, lw=0.9 * pen.scale))
        if slot.width:
            head = [(end, tip), (end - ARROW / 2, tip - ARROW), (end + ARROW / 2, tip - ARROW)]
            pen.ax.add_patch(Polygon(head, fc=EDGE, ec="none"))


def _port(slot: Slot, other: Slot, neighbours: list[Slot]) -> float:
    """Where on a card's side an edge is attached: towards its other end, and apart from others."""
    order = sorted(neighbours, key=lambda neighbour: neighbour.x)
    share = 0.8 * slot.width / len(order)
    low = slot.x - 0.4 * slot.width + share * order.index(other)
    target = (slot.x + other.x) / 2 if other.width else other.x
    return min(max(target, low + 0.15 * share), low + 0.85 * share)
