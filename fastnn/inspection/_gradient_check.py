"""Checks backward passes against finite differences of forward passes."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from .._by_hand import Passes
from .._checks import flag, positive, whole_number
from .._network import Network
from ..layers import Layer
from ..losses import call_loss
from ..model import Sequential
from ._copies import Bookmark, copy_network, randomness_kept
from ._differences import Comparer, Comparison
from ._gradient_report import GradientCheck, GradientReport
from ._positions import label, positions

# From an output to the terms of the number being differentiated, and that number's gradient.
Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def check_gradients(
    layer_or_model: Layer | Sequential,
    X: Any = None,
    y: Any = None,
    *,
    input_shape: tuple[int, ...] | None = None,
    loss: Any = None,
    sample_weight: Any = None,
    training: bool = True,
    samples: int | None = 30,
    tolerance: float = 1e-5,
    seed: int = 0,
) -> GradientReport:
    """Compares every gradient with finite differences, on a float64 copy. Changes nothing.

    Without `X`, a few random rows are drawn, of `input_shape` unless the shape is known. With `y`,
    the number differentiated is `loss` (by default the model's); without, it is Σ out ∘ G for a
    random G. Each layer is also checked alone, on the input it got, which shows the one at fault.

    Masks are held fixed, and entries that sit on a kink are passed over. Of each array, `samples`
    entries are tried, or all with None. `tolerance` bounds the relative error.
    """
    samples = None if samples is None else whole_number("samples", samples)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    comparer = Comparer(samples, positive("tolerance", tolerance), rng)
    if y is None and (loss is not None or sample_weight is not None):
        raise ValueError("to check gradients with a loss, give X and y")
    model = _as_model(layer_or_model, seed)
    if X is None:
        shape = input_shape or layer_or_model.input_shape
        if shape is None or y is not None:
            raise ValueError("give X, or without y the input_shape of one row, such as (5,)")
        X = rng.normal(size=(6, *model.build(shape).input_shape))

    with randomness_kept(model._network.all_layers), np.errstate(all="ignore"):
        x = np.array(model._built_for(X).take(slice(None)), np.float64)
        network = copy_network(model._network, np.float64)
        if y is None:
            objective = _random_objective((len(x), *network.output_shape), rng)
        else:
            loss = model._loss_or_last(loss)
            objective = _loss_objective(model, x, y, sample_weight, loss)
        whole = Probe(network, x, flag("training", training), objective)
        checks = _check_layers(whole, comparer)
        if y is not None:
            out = whole.forward()
            result = comparer.compare(lambda: objective(out)[0], out, objective(out)[1])
            name = getattr(loss, "__name__", type(loss).__name__)
            checks.append(GradientCheck("loss", name, "input", result.error, None, *result[1:]))
    return GradientReport(checks, comparer.tolerance)


def _as_model(subject: Layer | Sequential, seed: int) -> Sequential:
    """What is not built yet is copied, so that it stays that way."""
    if isinstance(subject, Layer):
        return Sequential([copy.deepcopy(subject)], seed=seed, dtype="float64")
    if not isinstance(subject, Sequential):
        raise TypeError(f"check_gradients takes a layer or a Sequential, not {subject!r}")
    return subject if subject.input_shape else copy.deepcopy(subject)


def _random_objective(shape: tuple[int, ...], rng: np.random.Generator) -> Objective:
    # Random, because a gradient of ones hides mistakes: batch norm turns it into zeros.
    upstream = rng.normal(size=shape)
    return lambda out: (out * upstream, upstream)


def _loss_objective(model: Sequential, x: np.ndarray, y: Any, weights: Any, loss: Any) -> Objective:
    data = model._dataset(x, y, weights, loss, {})
    assert data.targets is not None
    targets = data.targets.take(slice(None))
    weights = data.weights and data.weights.array.astype(np.float64)

    def objective(out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = call_loss(loss, out.copy(), targets, weights)
        return np.array([value]), gradient

    return objective


class Probe:
    """A network as a fixed function of its input and parameters, with the gradients it claims."""

    def __init__(self, network: Network, x: np.ndarray, training: bool, objective: Objective):
        self.network, self.x, self.training, self.objective = network, x, training, objective
        self.bookmark, self.passes = Bookmark(network), Passes(network, len(x), training)
        self.layers = dict(positions(network.layers))
        self.forward()
        self.inputs = self._read("input")
        self._require_repeatable()
        self.dx = self.passes.backward(objective(self.forward())[1])
        self.gradients = {p: copy.deepcopy(layer.gradients) for p, layer in self.layers.items()}

    def forward(self) -> np.ndarray:
        self.bookmark.rewind()
        return self.passes.forward(self.x)

    def terms(self) -> np.ndarray:
        return self.objective(self.forward())[0]

    def compare(self, comparer: Comparer, position: str, name: str | None) -> Comparison:
        """One parameter's gradient, or without a name that of the network's input."""
        if name is None:
            return comparer.compare(self.terms, self.x, self.dx)
        array = self.layers[position].parameters[name]
        return comparer.compare(self.terms, array, self.gradients[position][name])

    def _read(self, name: str) -> dict[str, np.ndarray]:
        runner, buffers_of = self.passes.runner, self.passes.program.buffers_of
        leaves = {p: layer for p, layer in self.layers.items() if not layer._sublayers()}
        return {p: runner.read(buffers_of(layer)[name]) for p, layer in leaves.items()}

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
                    "fixed. Make its generator once, in __init__, and keep it on self"
                )


def _check_layers(whole: Probe, comparer: Comparer) -> list[GradientCheck]:
    checks = []
    for position in whole.inputs:
        layer = whole.layers[position]
        for name, alone in _check_alone(whole, position, comparer).items():
            in_model = whole.compare(comparer, position, name).error if name else None
            errors = (alone.error, in_model)
            checks.append(
                GradientCheck(position, label(layer), name or "input", *errors, *alone[1:])
            )
    result = whole.compare(comparer, "0", None)
    return [*checks, GradientCheck("model", "", "input", None, result.error, *result[1:])]


def _check_alone(whole: Probe, position: str, comparer: Comparer) -> dict[str | None, Comparison]:
    layer, x = whole.layers[position], whole.inputs[position]
    objective = _random_objective((len(x), *(layer.output_shape or ())), comparer.rng)

    def compare_at(x: np.ndarray) -> dict[str | None, Comparison]:
        whole.bookmark.rewind()
        probe = Probe(copy_network(whole.network, only=layer), x, whole.training, objective)
        return {name: probe.compare(comparer, "0", name) for name in (*layer.parameters, None)}

    results = compare_at(x)
    if any(result.checked == 0 for result in results.values()):  # all ties, say: step off them
        results = compare_at(x + 1e-3 * comparer.rng.uniform(size=x.shape))
    return results
