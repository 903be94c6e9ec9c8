"""A network or a loss as a fixed function, whose gradients can be put to the test."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from .._data.sources import Dataset
from .._graph.trees import Tree, each, leaves, named
from .._ops.lookups import is_complaint
from .._train.loss_calls import call_loss
from .._train.network import Network
from ..layers import Layer
from ..losses import RowLoss
from ._bookmark import Bookmark
from ._differences import Comparer, Comparison, NoDerivative
from ._passes import LookingPasses, is_reached
from ._positions import label, positions


class WeightedSum(NamedTuple):
    """Σ out ∘ G."""

    G: Tree[np.ndarray]

    def terms(self, out: Tree[np.ndarray]) -> np.ndarray:
        return np.concatenate(leaves(each(np.multiply, out, self.G)), axis=None)

    def gradient(self, out: Tree[np.ndarray]) -> Tree[np.ndarray]:
        return self.G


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


class Probe:
    """A network as a fixed function of its input and parameters, with the gradients it claims.

    The `goal` to differentiate is a loss. Given a generator, it is Σ out ∘ G for a random G, as
    ones would hide mistakes: batch norm turns them into zeros.
    """

    objective: Any

    def __init__(
        self,
        network: Network,
        x: Any,
        training: bool,
        goal: np.random.Generator | LossObjective | tuple[RowLoss, Dataset],
    ) -> None:
        self.network, self.x, self.training = network, x, training
        self.bookmark, self.layers = Bookmark(network), dict(positions(network.layers))
        row_loss = None if isinstance(goal, np.random.Generator | LossObjective) else goal
        self.passes = LookingPasses(network, x, training, row_loss)
        self.passes.is_holding = True
        if isinstance(goal, np.random.Generator):
            self.objective = WeightedSum(each(lambda y: goal.normal(size=y.shape), self.passes.out))
        else:
            self.objective = WeightedSum(np.ones(self.passes.graph.rows)) if row_loss else goal
        self.forward()
        self.inputs = self._read("input")
        self._require_repeatable()

    def backward(self) -> Probe:
        """Notes the gradients that `compare` tests."""
        self.dx = named("input", self.passes.backward(self.objective.gradient(self.forward())))
        self.gradients = {p: copy.deepcopy(layer.gradients) for p, layer in self.layers.items()}
        return self

    def forward(self) -> Any:
        self.bookmark.rewind()
        return self.passes.forward(self.x)

    def terms(self) -> np.ndarray:
        try:
            return self.objective.terms(self.forward())
        except (IndexError, ValueError) as error:
            if is_complaint(error):  # an id has been nudged
                raise NoDerivative from error
            raise

    def compare(self, comparer: Comparer, position: str | None, name: str) -> Comparison:
        """One parameter's gradient; or without a position, that of an input of the network."""
        gradient = self.dx[name] if position is None else self.gradients[position][name]
        return comparer.compare(self.terms, self._array(position, name), gradient)

    def compare_all(self, comparer: Comparer) -> dict[str | None, Comparison]:
        """For a network of one layer: each parameter's gradient, then (as None) the input's."""
        results: dict[str | None, Comparison]
        results = {name: self.compare(comparer, "0", name) for name in self.layers["0"].parameters}
        if self.reached_inputs():
            results[None] = self.compare(comparer, None, "input")
        return results

    def reached_inputs(self) -> list[str]:
        inputs = named("input", self.passes.x)
        return [name for name, x in inputs.items() if is_reached(x, self.passes.graph)]

    def is_stopped(self, position: str | None, name: str, rng: np.random.Generator) -> bool:
        """Whether some of this array's effect passes through a `stop_gradient`."""
        if not self.passes.held:
            return False
        array = self._array(position, name)
        start = array.copy()
        array += 1e-4 * rng.normal(size=array.shape)
        try:
            held, self.passes.is_holding = self.terms(), False
            return not np.allclose(held, self.terms(), rtol=0, atol=1e-11 * np.abs(held).max())
        except NoDerivative:
            return False
        finally:
            array[...], self.passes.is_holding = start, True

    def _array(self, position: str | None, name: str) -> np.ndarray:
        arrays = named("input", self.x) if position is None else self.layers[position].parameters
        return arrays[name]

    def _read(self, name: str) -> dict[str, Any]:
        """Of each layer's first call, in the order in which those end."""
        runner, graph = self.passes.runner, self.passes.graph
        by_id: dict[int, tuple[str, Layer]] = {id(x): (p, x) for p, x in self.layers.items()}
        called = [by_id[key] for key, calls in graph.calls.items() if calls and key in by_id]
        return {p: each(runner.read, graph.symbols_of(layer)[name]) for p, layer in called}

    def _require_repeatable(self) -> None:
        first, outer = self._read("output"), [p for p in self.layers if "." not in p]
        out = self.forward()
        is_finite = all(np.isfinite(part).all() for part in leaves(out))
        for position, output in self._read("output").items():
            where = f"layer {position}, {label(self.layers[position])},"
            # Within a module, infinity may be a mask on its way to a softmax.
            matters = position in outer or not is_finite
            if matters and not all(np.isfinite(part).all() for part in leaves(output)):
                raise ValueError(f"{where} gives NaN or infinity on these rows; give another X")
            pairs = zip(leaves(output), leaves(first[position]), strict=True)
            if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
                raise ValueError(
                    f"{where} gives a new output each time, and its randomness cannot be held "
                    "fixed. Draw from self.rng, or make a generator once and keep it on self"
                )
        if not is_finite:
            raise ValueError("the loss gives NaN or infinity on these rows; give another X")
