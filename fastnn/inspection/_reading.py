"""Turns a log into nodes, once its step has run."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._compiler.runner import Runner
from .._data.sources import Dataset
from .._graph.symbol import Symbol
from .._graph.trees import leaves, named
from ..losses import RowLoss
from ._log import LOSS, Entry, Log
from ._nodes import Node
from ._notation import op_of, written
from ._passes import is_reached


def read_nodes(log: Log, runner: Runner) -> dict[Entry, Node]:
    nodes: dict[Entry, Node] = {}

    def name_of(x: Symbol) -> str:
        found = [nodes[entry] for entry in log.sources([x]) if entry in nodes]
        return ", ".join(map(_mention, found)) or f"array{tuple(x.shape)}"

    for number, entry in enumerate(list(log.entries.values())):
        op, formula = entry.op, entry.op
        if entry.kind == "function":
            op, formula = op_of(op), written(op, *entry.arguments, name_of) + entry.part
        elif entry.kind == "layer":
            formula = written(op.removesuffix("()"), *entry.arguments, name_of) + entry.part
        elif _name(entry) != entry.names[0] and "[" in entry.names[0]:  # which part of a dict it is
            formula = entry.names[0]
        inputs = tuple(nodes[x] for x in entry.inputs)
        nodes[entry] = Node(
            *(number, _name(entry), entry.kind, op, formula, *_arrays(entry, log, runner)),
            *(inputs, entry.line, entry.within, entry.names),
        )
    return nodes


def with_loss(
    nodes: dict[Entry, Node], log: Log, out: Any, loss: Any, data: Dataset, value: float
) -> list[Node]:
    """Adds the last node, and the targets if no function of a `RowLoss` has been given them."""
    listed, is_by_row = list(nodes.values()), isinstance(loss, RowLoss)
    last = [x for x in leaves(log.row_losses if is_by_row else out) if isinstance(x, Symbol)]
    inputs = [nodes[entry] for entry in log.sources(last) if entry in nodes]
    if data.targets is not None and not is_by_row:
        for name, y in named("y", data.targets.take(slice(None))).items():
            listed.append(Node(len(listed), name, "target", "target", "target", np.array(y), None))
            inputs.append(listed[-1])
    op = getattr(loss, "name", None) or getattr(loss, "__name__", type(loss).__name__)
    op = ("mean" if data.weights is None else "weighted mean") if is_by_row else str(op)
    formula = f"{op}({', '.join(map(_mention, inputs))})"
    arrays = np.array(value), np.array(1.0)
    return [*listed, Node(len(listed), LOSS, LOSS, op, formula, *arrays, (*inputs,), None, (LOSS,))]


def _mention(node: Node) -> str:
    return node.name or f"#{node.number}"


def _name(entry: Entry) -> str:
    """The first that it had. For data, the user's word comes before X or y."""
    names = entry.names[1:] + entry.names if entry.kind in ("input", "target") else entry.names
    return names[0] if names else ""


def _arrays(entry: Entry, log: Log, runner: Runner) -> tuple[np.ndarray, np.ndarray | None]:
    if p := entry.parameter:
        return runner.read(p.value), runner.read(p.gradient) if p.learned else None
    x, graph = entry.symbol, log.graph
    gradient = runner.read(graph.gradients[x]) if is_reached(x, graph) else None
    return runner.read(x).astype(bool) if x.is_flag else runner.read(x), gradient
