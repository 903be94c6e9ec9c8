"""The graph of a pass through some layers, and what the layers note in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._graph.graph import FORK, Graph, Node
from .._graph.reverse import backpropagate
from .._graph.tensor import Tensor
from .._ops.moving import add

if TYPE_CHECKING:
    from .base import Layer

__all__: list[str] = []  # nothing here is public


class Recording(Graph):
    def __init__(self, dtype: Any, rows: int, *, training: bool, keep_all: bool = False) -> None:
        super().__init__(dtype, rows, training=training, keep_all=keep_all)
        self.measuring = False  # then batch norm alone behaves as in training
        # What changes the model comes last, so that an exception before it changes nothing.
        self.afterwards: list[Callable[[], Any]] = []
        self.gradients: dict[Tensor, Tensor] = {}
        self.blamed: str | None = None  # the user's code that first made NaN or infinity
        # These are by the id of a layer.
        self.mask_seeds: dict[int, int] = {}
        self.watches: dict[int, Any] = {}
        self._spans: dict[int, tuple[Tensor, Tensor, list[Node]]] = {}

    def forward(self, layers: Sequence[Layer], x: Tensor) -> Tensor:
        for layer in layers:
            first = len(self.nodes)
            out = layer._formula(x, self)
            self._spans[id(layer)], x = (x, out, self.nodes[first:]), out
        return x

    def backward(
        self, layers: Iterable[Layer], out: Tensor, gradient: Tensor, x: Tensor | None = None
    ) -> None:
        """Records the gradients of the layers that learn; or, with `x`, of all and of x."""
        homes = {p: dp for layer in layers for p, dp in layer._learned(self, bool(x)).items()}
        self.gradients = backpropagate(self, out, gradient, [*homes, *filter(None, [x])], add)
        for parameter, home in homes.items():
            self.gradients[parameter].alias = home

    def record_afterwards(self) -> None:
        for record in self.afterwards:
            record()
        self.afterwards = []

    def nodes_of(self, layer: Layer) -> list[Node]:
        """Those of its forward pass, with those of any layers inside it."""
        return self._spans[id(layer)][2]

    def tensors_of(self, layer: Layer) -> dict[str, Tensor]:
        """Its input and output with their gradients, and any statistics or mask that it used."""
        x, out, nodes = self._spans[id(layer)]
        named = {"input": x, "output": out}
        named |= {f"d_{key}": self.gradients[t] for key, t in named.items() if t in self.gradients}
        for node in nodes if not layer._sublayers() else ():
            operands = {} if node.op is FORK else node.operands()
            named |= {name: operands[name] for name in ("mean", "var", "mask") if name in operands}
        return named

    def blame_if_not_finite(self, code: str, results: list[np.ndarray], largest: float) -> None:
        """Notes if a user's `code` has made NaN or infinity of numbers up to the `largest`."""
        if not self.blamed and largest < np.inf and not all(np.isfinite(r).all() for r in results):
            self.blamed = f"{code} gave NaN or infinity for numbers no larger than {largest:.3g}"
