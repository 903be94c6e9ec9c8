"""Notes what the user wrote while a step is recorded, as opposed to the ops that it becomes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .._checks import is_ours
from .._graph.symbol import Symbol
from .._graph.trees import Tree, leaves, named
from .._tensors.scope import is_users, recording_into, users_frame
from .._tensors.tensor import Tensor
from ..layers import Layer, Module
from ..layers.branches import Branching
from ..layers.chain import held_in
from ..layers.parameter import Parameter
from ..layers.recording import Recording
from ._positions import label, positions

LOSS = "loss"  # in place of a layer's position


@dataclass(eq=False)
class Entry:
    """A node that has no values yet."""

    kind: str
    op: str
    symbol: Symbol
    within: tuple[str, ...]  # the positions of the layers at work, outermost first
    names: list[str] = field(default_factory=list)
    inputs: list[Entry] = field(default_factory=list)
    arguments: tuple[tuple, dict[str, Any]] = ((), {})
    part: str = ""  # of a result that is several arrays
    line: tuple[str, int] | None = None
    parameter: Parameter | None = None


class Log:
    """As a graph's `log`, it is asked to run each function and layer."""

    def __init__(self, graph: Recording, layers: Sequence[Layer]) -> None:
        self.graph, self.entries = graph, dict[Symbol, Entry]()
        self.positions = {id(layer): position for position, layer in positions(layers)}
        self.parameters = {
            p.value: (position, p)
            for position, x in positions(layers)
            for p in x._parameters.values()
        }
        self.within: tuple[str, ...] = ()
        self.is_in_users_code = self.is_muted = False
        self.frames: list[FrameType] = []
        self.outermost = sys._getframe(1)  # no variable beyond it holds a tensor
        self.operands: dict[Symbol | None, tuple[Symbol | None, ...]] = {}
        self.ops_seen = 0
        self.row_losses: Any = None  # what a RowLoss's function gave

    def function(self, original: Any, args: tuple, options: dict, formula: Callable) -> Any:
        if self.is_muted or not self.is_in_users_code:
            return formula()
        self.read_variables()
        with self._inside(self.within, is_muted=True):
            result = formula()
        arguments = _with_symbols((args, options))
        inputs = self.sources(_symbols_in(arguments))
        parts = dict(enumerate(result)) if isinstance(result, list) else result
        for part, x in named("", _with_symbols(parts)).items():
            if isinstance(x, Symbol) and x not in _symbols_in(arguments):  # else it did nothing
                self._add("function", original.__name__, x, self.within, inputs, arguments, part)
        return result

    def layer(self, layer: Layer, x: Tree[Symbol], formula: Callable) -> Any:
        """A user's module is its nodes. Any other layer is one, after those of its branches."""
        if self.is_muted:
            return formula()
        self.read_variables()
        if not self.entries:
            self.add_data("input", "X", x)
        within = (*self.within, *filter(None, [self.positions.get(id(layer))]))
        is_written = isinstance(layer, Module) and not is_ours(type(layer).forward)
        is_open = is_written or isinstance(layer, Branching)
        with self._inside(within, is_muted=not is_open, is_in_users_code=is_written):
            out = formula()
        self.read_variables()
        if is_written:
            return out
        # The ops of a hand-written layer do not name its parameters.
        own = [p.value for p in layer._parameters.values() if p.learned and layer._is_handwritten]
        inputs = self.sources([*(() if is_open else leaves(x)), *leaves(out), *own])
        first = [] if is_open else self.sources(leaves(x))
        given = [entry.symbol for entry in inputs if entry in first or not entry.parameter]
        for part, symbol in named("", out).items():
            self._add("layer", label(layer), symbol, within, inputs, (tuple(given), {}), part)
        return out

    def row_loss(self, function: Callable[[Any, Any], Any], out: Any, y: Any) -> Any:
        """Runs a `RowLoss`'s function, which gets a second try if y has the wrong shape for it."""
        if recording_into() is not self.graph:  # it is only being checked for changes
            return function(out, y)
        before = dict(self.entries)
        self.add_data("target", "y", _with_symbols(y))
        try:
            with self._inside((LOSS,), is_in_users_code=True):
                result = function(out, y)
        except ValueError:
            self.entries = before
            raise
        self.read_variables()
        self.row_losses = _with_symbols(result)
        return result

    def add_data(self, kind: str, name: str, tree: Tree[Symbol] | None) -> None:
        for part, x in named(name, tree).items() if tree else ():
            self.entries[x] = Entry(kind, kind, x, (), [part])

    def sources(self, symbols: Any) -> list[Entry]:
        """The nearest entries behind these symbols. A parameter gets one when it is first met."""
        for node in self.graph.nodes[self.ops_seen :]:
            self.operands |= dict.fromkeys(node.outputs, node.inputs)
        self.ops_seen = len(self.graph.nodes)
        found, seen, pending = [], {None}, list(symbols)[::-1]
        while pending:
            if (x := pending.pop()) in seen:
                continue
            seen.add(x)
            if x in self.parameters and x not in self.entries:
                position, p = self.parameters[x]
                kind = "parameter" if p.learned else "state"
                self.entries[x] = Entry(kind, kind, x, (position,), [p.name], parameter=p)
            if x in self.entries:
                found.append(self.entries[x])
            else:
                pending += self.operands.get(x, ())[::-1]
        return found

    def read_variables(self) -> None:
        """Names results after the variables that hold them now, or did as a function returned."""
        running, frame = [], sys._getframe(1)
        while frame is not self.outermost and frame.f_back:
            running += [frame] if is_users(frame) else []
            frame = frame.f_back
        for frame in dict.fromkeys([*self.frames, *running[::-1]]):
            for name, value in list(frame.f_locals.items()):
                if isinstance(value, Tensor) and name.isidentifier() and name != "_":
                    found = self.sources([value._symbol])
                    if len(found) == 1 and name not in found[0].names:
                        found[0].names.append(name)
        self.frames = running

    def _add(self, kind: str, op: str, x: Symbol, within: tuple[str, ...], *rest: Any) -> None:
        entry = self.entries.setdefault(x, Entry(kind, op, x, within, [], *rest))
        if self.is_in_users_code and entry.line is None:
            frame = users_frame()
            entry.line = frame.f_code.co_filename, frame.f_lineno

    @contextmanager
    def _inside(
        self, within: tuple[str, ...], is_muted: bool = False, is_in_users_code: bool = False
    ) -> Iterator[None]:
        before = self.within, self.is_muted, self.is_in_users_code
        self.within, self.is_muted, self.is_in_users_code = within, is_muted, is_in_users_code
        try:
            yield
        finally:
            self.within, self.is_muted, self.is_in_users_code = before


def _with_symbols(value: Any) -> Any:
    """Tensors and lists may change later, so this takes them as they are now."""
    if isinstance(value, dict):
        return {key: _with_symbols(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_with_symbols, value))
    return value._symbol if isinstance(value, Tensor) else value


def _symbols_in(value: Any) -> list[Symbol]:
    return [symbol for _, symbol in held_in(value, Symbol)]
