"""A training step as a graph of what its user wrote, with each value and gradient."""

from __future__ import annotations

import linecache
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._checks import whole_number
from ..layers import Layer
from ._log import LOSS
from ._positions import LayerKey, position_of
from ._report import Report

MOST_NUMBERS = 4  # in a cell of the table


@dataclass(eq=False, repr=False)
class Node:
    """One thing that was written: a function or operator, a layer's call, a parameter, or data.

    `name` is that of the variable or parameter that holds it, or "". `kind` is "input", "target",
    "parameter", "state", "function", "layer" or "loss". `op` is such as "mean", "-" or "Dense(8)",
    and `formula` such as "Z - mu", where "#5" is the nameless node of that `number`. `inputs` are
    the nodes that it reads, `position` is its layer's, and `line` the file and number of its code.

    `gradient` is that of the loss, without penalties, summed over all uses of the `value`. It is
    None where there is none to compute, as behind `stop_gradient` or for the targets.
    """

    number: int
    name: str
    kind: str
    op: str
    formula: str
    value: np.ndarray
    gradient: np.ndarray | None
    inputs: tuple[Node, ...] = ()
    line: tuple[str, int] | None = None
    _within: tuple[str, ...] = ()
    _aliases: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the value, and of the gradient."""
        return self.value.shape

    @property
    def position(self) -> str:
        """That of the innermost layer that it belongs to; "loss" in the loss, and "" for data."""
        return self._within[-1] if self._within else ""

    @property
    def code(self) -> str:
        """The text of its `line`, if that can be found."""
        return linecache.getline(*self.line).strip() if self.line else ""

    def __repr__(self) -> str:
        lines = [f"#{self.number} {self.name}{' = ' * bool(self.name)}{self.formula}"]
        if self.line:
            lines.append(f"{os.path.basename(self.line[0])}, line {self.line[1]}: {self.code}")
        lines += [f"value {self.shape}", str(self.value)]
        lines += ["no gradient"] if self.gradient is None else ["gradient", str(self.gradient)]
        return "\n".join(lines)


class Nodes(Report):
    """`trace.nodes`, or some of them, in the order of the forward pass. Print it for a table.

    `nodes["mu"]` and `nodes[7]` give a `Node` by name or number; "2.W" is the W of layer 2.
    `nodes[10:30]`, `named`, `of` and `around` choose a part, whose nodes keep their numbers.
    """

    _columns = ("#", "position", "name", "formula", "shape", "value", "gradient", "line")
    _numeric = ("#", "line")

    def __init__(self, nodes: Iterable[Node], layers: Sequence[Layer]) -> None:
        self._nodes = {node.number: node for node in sorted(nodes, key=lambda x: x.number)}
        self._layers = layers

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes.values())

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, key: object) -> bool:
        if isinstance(key, str):
            return bool(self.named(key))
        return key in self._nodes or key in self._nodes.values()

    def __getitem__(self, key: int | str | slice) -> Any:
        numbers = range(max(self._nodes, default=-1) + 1)
        if isinstance(key, slice):
            return Nodes((x for x in self if x.number in numbers[key]), self._layers)
        if not isinstance(key, str):
            if (number := operator.index(key) + len(numbers) * (key < 0)) not in self._nodes:
                raise IndexError(f"there is no node {key} among these {len(self)}")
            return self._nodes[number]
        found = list(self.named(key))
        if not found:
            names = list(dict.fromkeys(node.name for node in self if node.name))
            raise KeyError(f"no node is named {key!r}; the names are {', '.join(names)}")
        if len(found) > 1:
            raise KeyError(
                f"{len(found)} nodes are named {key!r}, from #{found[0].number} to "
                f"#{found[-1].number}. Give a number, or use .named({key!r}) or .of(layer)[{key!r}]"
            )
        return found[0]

    def named(self, name: str) -> Nodes:
        """All that have this name, such as each step's `h`; or failing that, had it later on."""
        found = [x for x in self if x.name and name in (x.name, f"{x.position}.{x.name}")]
        return Nodes(found or [x for x in self if name in x._aliases], self._layers)

    def of(self, layer: LayerKey) -> Nodes:
        """Those of a layer and what they read. It is an index, a position, a layer, or "loss"."""
        position = LOSS if layer == LOSS else position_of(layer, self._layers)
        own = [node for node in self if position in node._within]
        return Nodes([*own, *(x for node in own for x in node.inputs)], self._layers)

    def around(self, node: int | str | Node, steps: int = 2) -> Nodes:
        """A node, with those up to so many steps before it and after it."""
        centre = node if isinstance(node, Node) else self[node]
        before, after = {centre}, {centre}
        for _ in range(min(whole_number("steps", steps, 0), len(self))):
            before |= {x for reader in before for x in reader.inputs}
            after |= {x for x in self if not after.isdisjoint(x.inputs)}
        return Nodes(before | after, self._layers)

    def _rows(self) -> list[tuple]:
        return [
            (x.number, x.position, x.name, x.formula, x.shape)
            + (in_brief(x.value), in_brief(x.gradient), x.line and str(x.line[1]))
            for x in self
        ]

    def _footer(self) -> str:
        return f"{len(self):,} nodes. Gradients are those of the loss, without penalties."


def in_brief(array: np.ndarray | None) -> str:
    """A few numbers, or the range of many."""
    if array is None:
        return ""
    if array.size <= MOST_NUMBERS:
        return " ".join(f"{x:.4g}" for x in array.ravel().tolist())
    return range_of(array)


def range_of(array: np.ndarray) -> str:
    if missing := int(np.isnan(array).sum()):
        return f"{missing:,} NaN"
    low, high = float(array.min()), float(array.max())
    return f"all {low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
