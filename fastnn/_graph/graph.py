"""A step, written down as a list of ops on symbols, for either backend to run."""

from __future__ import annotations

import os
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np

from .steps import NOISE, stream_seed
from .symbol import Rows, Symbol

# Two nodes that compute nothing. A fork names a symbol anew, so that this use of it has a gradient
# of its own. A runner can stop at a pause, and go on later.
FORK, PAUSE = "fork", "pause"

_current: ContextVar[Graph] = ContextVar("graph")
current_graph = _current.get


class Node(NamedTuple):
    op: Any
    inputs: tuple[Symbol | None, ...]
    outputs: tuple[Symbol | None, ...]
    settings: dict[str, Any]

    def operands(self) -> dict[str, Any]:
        inputs = dict(zip(self.op.inputs, self.inputs, strict=False))
        return inputs | dict(zip(self.op.outputs, self.outputs, strict=False))


class Graph:
    """Within `with graph:`, ops are recorded here."""

    def __init__(self, dtype: np.dtype, rows: int, *, training: bool, keep_all: bool = False):
        self.dtype, self.training = dtype, training
        self.rows = rows  # in the largest batch
        self.nodes: list[Node] = []
        # Python may read these. Any other may be overwritten as soon as it has been used.
        self.kept: set[Symbol] = set()
        self.keep_all = keep_all
        self.is_pinned = False  # whether it is only right for a batch of exactly `rows`
        self.sparse_input: Symbol | None = None  # a batch whose rows will have few entries
        self.makers: dict[Symbol | None, Node] = {}  # by a node's first output
        self.constants: dict[tuple, Symbol] = {}
        self.complaints: list[Any] = []  # see _ops/lookups.py
        self.seed: int | None = None  # of its noise; outside a model, any
        self.streams: list[int] = []
        self.is_literal = False  # then no op may bypass its operand, whose gradient is to be seen
        self.log: Any = None  # told what the user wrote, for a trace; see inspection/_log.py
        self._tokens: list[Any] = []

    def __enter__(self) -> Self:
        self._tokens.append(_current.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._tokens.pop())

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        if node.outputs:
            self.makers[node.outputs[0]] = node

    def batch(self, row_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (Rows(self.rows), *row_shape)

    def new_stream(self) -> int:
        """The seed for one more op that draws noise."""
        seed = int.from_bytes(os.urandom(4)) if self.seed is None else self.seed
        self.streams.append(stream_seed(seed, NOISE, len(self.streams)))
        return self.streams[-1]

    def constant(self, values: Any) -> Symbol:
        """A copy of these numbers as they are now. Equal constants are one symbol."""
        given = np.asarray(values)
        with np.errstate(over="ignore"):
            key = given.shape, given.dtype == bool, given.astype(self.dtype).tobytes()
        if key not in self.constants:
            x = self.constants[key] = Symbol(given.shape)
            x.array, x.is_flag = np.frombuffer(key[2], self.dtype).reshape(given.shape), key[1]
        return self.constants[key]

    def input(self, row_shape: tuple[int, ...]) -> Symbol:
        """A batch that Python writes."""
        self.kept.add(x := Symbol(self.batch(row_shape)))
        return x

    def fork(self, x: Symbol) -> Symbol:
        y = Symbol(x.shape)
        y.alias, y.is_flag = x, x.is_flag
        self.add(Node(FORK, (x,), (y,), {}))
        return y

    def pause(self) -> None:
        self.add(Node(PAUSE, (), (), {}))

    def raise_complaints(self) -> None:
        for complaint in self.complaints:
            complaint.raise_if_made(self.complaints)

    def work(self) -> list[Node]:
        """The nodes that are worth running, with one symbol for each piece of memory."""

        def roots(symbols: tuple[Symbol | None, ...]) -> tuple[Symbol | None, ...]:
            return tuple([x and x.root for x in symbols])

        nodes, read = [], set(roots(tuple(self.kept)))
        for op, given, made, settings in reversed(self.nodes):
            if op is FORK:
                continue
            node = Node(op, roots(given), roots(made), settings)
            if self.keep_all or _has_effect(node) or not read.isdisjoint(node.outputs):
                nodes.append(node)
                read.update(filter(None, node.inputs))
        return nodes[::-1]


def _has_effect(node: Node) -> bool:
    if not node.outputs or node.op.is_users or node.op.reports is not None:
        return True
    return any(x and x.array is not None for x in node.outputs)
