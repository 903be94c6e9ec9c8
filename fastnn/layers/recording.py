"""The graph of a pass through some layers, and what the layers note in it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._graph.fingerprint import fingerprint
from .._graph.graph import FORK, Graph, Node
from .._graph.repeats import merge_repeats
from .._graph.reverse import backpropagate
from .._graph.symbol import Shape, Symbol
from .._graph.trees import Tree, each, leaves
from .._ops.moving import total
from .._ops.storing import copy, relaid, zeros
from .._tensors.scope import tensors_for

if TYPE_CHECKING:
    from .base import Layer

__all__: list[str] = []  # nothing here is public


class Call(NamedTuple):
    """One use of a layer."""

    x: Tree[Symbol]
    out: Tree[Symbol]
    nodes: list[Node]


class UsersCode(NamedTuple):
    """What it takes to record a user's function again, and how it came out the first time."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    fingerprint: list[Any]


def row_shape(x: Symbol) -> Shape:
    """A vector that is no batch is itself one row."""
    return x.shape[1:] if x.batched or len(x.shape) > 1 else x.shape


class Recording(Graph):
    def __init__(self, dtype: Any, rows: int, *, training: bool, keep_all: bool = False) -> None:
        super().__init__(np.dtype(dtype), rows, training=training, keep_all=keep_all)
        self.measuring = False  # then batch norm alone behaves as in training
        # What changes the model comes last, so that an exception before it changes nothing.
        self.afterwards: list[Callable[[], Any]] = []
        self.gradients: dict[Symbol, Symbol] = {}
        self.blamed: str | None = None  # the user's code that first made NaN or infinity
        self.users_code: list[UsersCode] = []
        self.counters: list[tuple[Layer, str]] = []  # numbers on `self` that a forward has changed
        self.is_nested = False  # whether a layer that a module has called is being recorded
        self.held: dict[Any, Any] = {}  # by parameter; see calling.py
        # While shapes are planned: the layers met so far, and what to tell of new ones.
        self.planned: dict[int, Layer] | None = None
        self.adopt: Callable[[], None] = lambda: None
        # These are by the id of a layer. A twin's member also goes by the id of its original.
        self.members: dict[int, Layer] = {}
        self.mask_seeds: dict[int, int] = {}
        self.watches: dict[int, Any] = {}
        self.calls: dict[int, list[Call]] = defaultdict(list)

    @classmethod
    def around(cls, graph: Graph) -> Recording:
        """`grad` has a graph of its own, which layers may join as fixed functions."""
        if isinstance(graph, Recording):
            return graph
        recording = cls(graph.dtype, graph.rows, training=False)
        vars(recording).update({k: v for k, v in vars(graph).items() if k != "_tokens"})
        return recording

    def blank(self) -> Recording:
        """An empty one of the same kind."""
        blank = Recording(self.dtype, self.rows, training=self.training)
        blank.measuring, blank.members, blank.seed = self.measuring, self.members, self.seed
        blank.is_literal = self.is_literal
        return blank

    def forward(self, layers: Sequence[Layer], x: Tree[Symbol]) -> Tree[Symbol]:
        for position, layer in enumerate(layers):
            try:
                x = layer._recorded(x, self)
            except ValueError as error:
                if self.planned is None:
                    raise
                where = f"layer {position}, {layer!r}, given {each(row_shape, x)}"
                raise ValueError(f"{where}: {error}").with_traceback(error.__traceback__) from error
        return x

    def call(self, layer: Layer, x: Any, formula: Callable[[], Any]) -> Any:
        """Records one use of a layer, after any planning. `formula` gives its output."""
        shape = each(row_shape, x)
        is_new = self.planned is not None and id(layer) not in self.planned
        with tensors_for(None):
            layer._prepare(shape, self, is_new)
        if is_new and self.planned is not None:
            self.planned[id(layer)] = layer
            vars(layer)["input_shape"] = shape
        first = len(self.nodes)
        out = self.log.layer(layer, x, formula) if self.log else formula()
        self.calls[id(layer)].append(Call(x, out, self.nodes[first:]))
        if is_new:
            vars(layer)["output_shape"] = each(row_shape, out)
        return out

    def constant(self, values: Any) -> Symbol:
        """An array that was taken from a parameter beforehand must not pass for one."""
        for layer in self.members.values() if isinstance(values, np.ndarray) else ():
            for name, parameter in layer._parameters.items():
                if np.may_share_memory(values, parameter.array(gradient=False)):  # type: ignore[arg-type]
                    raise TypeError(
                        f"this array was taken from {type(layer).__name__}.{name} earlier, so here "
                        f"it would stay constant. Read .{name} itself where it is used, or with "
                        "getattr; if a constant is meant, keep a .copy()"
                    )
        return super().constant(values)

    def parameter(self, layer: Layer, name: str) -> Symbol:
        """Those of a layer from outside the model are constants."""
        parameter = self.members.get(id(layer), layer)._parameters[name]
        if id(layer) in self.members:
            return parameter.symbol()
        if (values := parameter.array(gradient=False)) is None:
            raise ValueError(f"{layer!r} has no weights yet; build or fit its model first")
        if self.members and parameter.learned and layer.trainable and not layer._built:
            raise ValueError(
                f"{name} is read from a {type(layer).__name__} that is not in this model, so it "
                "would never learn. An MLP trains a copy of its layers: keep the layer in a "
                "module, and have forward return what the loss needs"
            )
        return relaid(self.constant(values)) if parameter.is_transposed else self.constant(values)

    def run_users_code(self, function: Callable[..., Any], *inputs: Any) -> Any:
        """Runs `function(recording, *inputs)`, and notes enough to tell later if it has changed."""
        first, was_pinned, self.is_pinned = len(self.nodes), self.is_pinned, False
        out = function(self, *inputs)
        marks = [*fingerprint(self, first, leaves(out)), each(lambda _: 0, out), self.is_pinned]
        self.users_code.append(UsersCode(function, inputs, marks))
        self.is_pinned |= was_pinned
        return out

    def is_outdated(self) -> bool:
        """Whether a value that a user's code reads has changed, so that its graph would too.

        It may read anything, so the only sure way to know is to record it again.
        """
        if not self.users_code:
            return False
        with self.blank() as again:
            stand_in = cache(_stand_in)  # two inputs may be one symbol
            for function, inputs, marks in self.users_code:
                again.run_users_code(function, *[x and each(stand_in, x) for x in inputs])
                if again.users_code[-1].fingerprint != marks:
                    return True
        return False

    def backward(
        self,
        layers: Iterable[Layer],
        out: Tree[Symbol],
        gradient: Tree[Symbol],
        x: Tree[Symbol] | None = None,
    ) -> None:
        """Records the gradients of the layers that learn; or, with `x`, of all and of x."""
        homes = {p: dps for layer in layers for p, dps in layer._learned(self, bool(x)).items()}
        self.simplify()
        inputs, seeds = leaves(x) if x else [], zip(leaves(out), leaves(gradient), strict=True)
        self.gradients = found = backpropagate(self, seeds, [*homes, *inputs], total)
        owners = Counter(found.values())
        for parameter, (home, *others) in homes.items():
            if parameter not in found:  # the output does not depend on it
                for each_home in others or [home]:
                    zeros(shape=each_home.shape).alias = each_home
                continue
            if owners[found[parameter]] > 1:  # penalties would change the other's gradient too
                found[parameter] = copy(found[parameter])
            found[parameter].alias = home
        found |= {leaf: zeros(shape=leaf.shape) for leaf in inputs if leaf not in found}

    def simplify(self) -> None:
        if self.users_code and not self.keep_all:  # the built-in layers never repeat themselves
            merge_repeats(self)

    def work(self) -> list[Node]:
        self.simplify()
        return super().work()

    def record_afterwards(self) -> None:
        for record in self.afterwards:
            record()
        self.afterwards = []

    def nodes_of(self, layer: Layer) -> list[Node]:
        """Those of its forward passes, with those of any layers inside it."""
        return [node for call in self.calls[id(layer)] for node in call.nodes]

    def symbols_of(self, layer: Layer, call: int = 0) -> dict[str, Any]:
        """Its input and output with their gradients, and any statistics or mask that it used."""
        x, out, nodes = self.calls[id(layer)][call]
        named: dict[str, Any] = {"input": x, "output": out}
        for key, tree in list(named.items()):
            if any(leaf in self.gradients for leaf in leaves(tree)):
                named[f"d_{key}"] = each(self.gradients.get, tree)
        for node in nodes if not layer._sublayers() else ():
            operands = {} if node.op is FORK else node.operands()
            named |= {name: operands[name] for name in ("mean", "var", "mask") if name in operands}
        return named

    def blame_if_not_finite(self, code: str, results: list[np.ndarray], largest: float) -> None:
        """Notes if a user's `code` has made NaN or infinity of numbers up to the `largest`."""
        if not self.blamed and largest < np.inf and not all(np.isfinite(r).all() for r in results):
            self.blamed = f"{code} gave NaN or infinity for numbers no larger than {largest:.3g}"


def _stand_in(x: Symbol) -> Symbol:
    other = Symbol(x.shape)
    other.is_flag = x.is_flag
    return other
