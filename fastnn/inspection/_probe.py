"""A network or a loss as a fixed function, whose gradients can be put to the test."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from .._train.by_hand import Passes
from .._train.network import Network
from ..losses import call_loss
from ._bookmark import Bookmark
from ._differences import Comparer, Comparison
from ._positions import positions


class RandomObjective:
    """Σ out ∘ G. G is random, as ones would hide mistakes: batch norm turns them into zeros."""

    def __init__(self, rows: int, network: Network, rng: np.random.Generator) -> None:
        self.upstream = rng.normal(size=(rows, *network.output_shape))

    def terms(self, out: np.ndarray) -> np.ndarray:
        return out * self.upstream

    def gradient(self, out: np.ndarray) -> np.ndarray:
        return self.upstream


class LossObjective(NamedTuple):
    loss: Any
    targets: np.ndarray
    weights: np.ndarray | None

    def terms(self, out: np.ndarray) -> np.ndarray:
        return np.array([call_loss(self.loss, out.copy(), self.targets, self.weights)[0]])

    def gradient(self, out: np.ndarray) -> np.ndarray:
        return call_loss(self.loss, out.copy(), self.targets, self.weights)[1]

    def compare(self, comparer: Comparer, out: np.ndarray) -> Comparison:
        return comparer.compare(lambda: self.terms(out), out, self.gradient(out))


Objective = RandomObjective | LossObjective


class Probe:
    """A network as a fixed function of its input and parameters, with the gradients it claims."""

    def __init__(self, network: Network, x: np.ndarray, training: bool, objective: Objective):
        self.network, self.x, self.training, self.objective = network, x, training, objective
        self.bookmark, self.passes = Bookmark(network), Passes(network, len(x), training)
        self.layers = dict(positions(network.layers))
        self.forward()
        self.inputs = self._read("input")
        self._require_repeatable()

    def backward(self) -> Probe:
        """Notes the gradients that `compare` tests."""
        self.dx = self.passes.backward(self.objective.gradient(self.forward()))
        self.gradients = {p: copy.deepcopy(layer.gradients) for p, layer in self.layers.items()}
        return self

    def forward(self) -> np.ndarray:
        self.bookmark.rewind()
        return self.passes.forward(self.x)

    def terms(self) -> np.ndarray:
        return self.objective.terms(self.forward())

    def compare(self, comparer: Comparer, position: str, name: str | None) -> Comparison:
        """One parameter's gradient, or without a name that of the network's input."""
        if name is None:
            return comparer.compare(self.terms, self.x, self.dx)
        array = self.layers[position].parameters[name]
        return comparer.compare(self.terms, array, self.gradients[position][name])

    def compare_all(self, comparer: Comparer) -> dict[str | None, Comparison]:
        """For a network of one layer: each parameter's gradient, then the input's."""
        names = (*self.layers["0"].parameters, None)
        return {name: self.compare(comparer, "0", name) for name in names}

    def _read(self, name: str) -> dict[str, np.ndarray]:
        runner, symbols_of = self.passes.runner, self.passes.graph.symbols_of
        leaves = {p: layer for p, layer in self.layers.items() if not layer._sublayers()}
        return {p: runner.read(symbols_of(layer)[name]) for p, layer in leaves.items()}

    def _require_repeatable(self) -> None:
        first = self._read("output")
        self.forward()
        for position, output in self._read("output").items():
            where = f"layer {position}, {self.layers[position]!r},"
            if not np.isfinite(output).all():
                raise ValueError(f"{where} gives NaN or infinity on these rows; give another X")
            if not np.array_equal(output, first[position]):
                raise ValueError(
                    f"{where} gives a new output each time, and its randomness cannot be held "
                    "fixed. Draw from self.rng, or make a generator once and keep it on self"
                )
