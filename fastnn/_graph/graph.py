"""A step, written down as a list of ops on tensors, for either backend to run."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np

from .tensor import Tensor

# Two nodes that compute nothing. A fork names a tensor anew, so that this use of it has a gradient
# of its own. A runner can stop at a pause, and go on later.
FORK, PAUSE = "fork", "pause"

_current: ContextVar[Graph] = ContextVar("graph")
current_graph = _current.get


class Node(NamedTuple):
    op: Any
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor | None, ...]
    settings: dict[str, Any]

    def operands(self) -> dict[str, Any]:
        inputs = dict(zip(self.op.inputs, self.inputs, strict=False))
        return inputs | dict(zip(self.op.outputs, self.outputs, strict=True))


class Graph:
    """Within `with graph:`, ops are recorded here."""

    def __init__(self, dtype: np.dtype, rows: int, *, training: bool, keep_all: bool = False):
        self.dtype, self.training = dtype, training
        self.rows = rows  # in the largest batch
        self.nodes: list[Node] = []
        # Python may read these. Any other may be overwritten as soon as it has been used.
        self.kept: set[Tensor] = set()
        self.keep_all = keep_all

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(vars(self).pop("_token"))

    def add(self, node: Node) -> None:
        self.nodes.append(node)

    def input(self, row_shape: tuple[int, ...]) -> Tensor:
        """A batch that Python writes."""
        self.kept.add(x := Tensor((self.rows, *row_shape)))
        return x

    def fork(self, x: Tensor) -> Tensor:
        y = Tensor(x.shape, x.batched)
        y.alias = x
        self.add(Node(FORK, (x,), (y,), {}))
        return y

    def pause(self) -> None:
        self.add(Node(PAUSE, (), (), {}))

    def work(self) -> list[Node]:
        """The nodes to run, with one tensor for each piece of memory."""

        def roots(tensors: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
            return tuple([x and x.root for x in tensors])

        nodes = (node for node in self.nodes if node.op is not FORK)
        return [
            Node(op, roots(given), roots(made), settings) for op, given, made, settings in nodes
        ]
