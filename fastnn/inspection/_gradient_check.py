"""Checks backward passes against finite differences of forward passes."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._checks import flag, positive, whole_number
from .._data.sources import Dataset
from .._graph.trees import Shapes, each
from .._train.learner import loss_or_last
from ..layers import Layer, Module
from ..layers.chain import walk
from ..layers.randomness import randomness_kept
from ..losses import RowLoss
from ..model import Sequential
from ._differences import Comparer, Comparison
from ._elsewhere import Elsewhere, Fault
from ._gradient_report import GradientCheck, GradientReport
from ._positions import label
from ._probe import LossObjective, Probe
from ._random_rows import random_rows

# A row of the report and, if it was found away from the given values, where.
Finding = tuple[GradientCheck, str]


def check_gradients(
    layer_or_model: Layer | Sequential,
    X: Any = None,
    y: Any = None,
    *,
    input_shape: Shapes | None = None,
    loss: Any = None,
    sample_weight: Any = None,
    training: bool = True,
    samples: int | None = 30,
    tolerance: float = 1e-5,
    seed: int = 0,
) -> GradientReport:
    """Compares every gradient with finite differences, on a float64 copy. Changes nothing.

    Without `X`, a few random rows are drawn, of `input_shape` unless the shape is known. With `y`
    or a `RowLoss`, the number differentiated is `loss` (by default the model's); otherwise it is
    Σ out ∘ G for a random G. Each layer that is no module is also checked alone, on the input it
    got, which shows the one at fault.
    Starting values hide slips, so each layer and the loss are then tried with other parameters,
    inputs and numbers of rows, wherever they are defined.

    Masks, noise, state and the results of `stop_gradient` are held fixed. Ids, and entries that sit
    on a kink, are passed over. Of each array, `samples` entries are tried one by one (all with
    None), and then all at once. `tolerance` bounds the relative error.
    """
    samples = None if samples is None else whole_number("samples", samples)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    comparer = Comparer(samples, positive("tolerance", tolerance), rng)
    has_loss = y is not None or isinstance(loss, RowLoss)
    if not has_loss and (loss is not None or sample_weight is not None):
        raise ValueError("to check gradients with a loss, give X and y")
    model = _as_model(layer_or_model, seed)
    if X is None:
        shape = input_shape or layer_or_model.input_shape
        if shape is None or y is not None:
            raise ValueError("give X, or without y the input_shape of one row, such as (5,)")
        X = random_rows(model, shape, rng)

    loss = loss_or_last(loss, model.loss) if has_loss else None
    with randomness_kept(walk(model.layers)), np.errstate(all="ignore"):
        network, data = model.twin_for(X, y, sample_weight, loss, np.float64)
        x = each(lambda part: np.array(part, np.float64), data.inputs.take(slice(None)))
        objective = _with_loss(data, loss) if has_loss else rng
        whole = Probe(network, x, flag("training", training), objective).backward()
        for watch in whole.passes.graph.watches.values():
            if watch.undeclared:  # there is then no gradient to check
                raise ValueError(watch.undeclared)
        elsewhere = Elsewhere(comparer)
        findings = list(_check_layers(whole, comparer, elsewhere))
        if isinstance(objective, LossObjective):
            findings.append(_check_loss(objective, whole.forward(), comparer, elsewhere))
        stopped = _behind_stop_gradient(whole, rng)
    checks, places = [check for check, _ in findings], [place for _, place in findings]
    return GradientReport(checks, comparer.tolerance, places, stopped)


def _as_model(subject: Layer | Sequential, seed: int) -> Sequential:
    """What is not built yet is copied, so that it stays that way."""
    if isinstance(subject, Layer):
        return Sequential([copy.deepcopy(subject)], seed=seed, dtype="float64")
    if not isinstance(subject, Sequential):
        raise TypeError(f"check_gradients takes a layer or a Sequential, not {subject!r}")
    return subject if subject.input_shape else copy.deepcopy(subject)


def _with_loss(data: Dataset, loss: Any) -> LossObjective | tuple[RowLoss, Dataset]:
    if isinstance(loss, RowLoss):
        return loss, data
    assert data.targets is not None
    weights = None if data.weights is None else data.weights.array.astype(np.float64)
    return LossObjective(loss, data.targets.take(slice(None)), weights)


def _check_layers(whole: Probe, comparer: Comparer, elsewhere: Elsewhere) -> Iterator[Finding]:
    for position, layer in whole.layers.items():
        if position in whole.inputs and not (isinstance(layer, Module) or layer._sublayers()):
            yield from _check_layer(whole, position, comparer, elsewhere)
            continue
        for name in layer.parameters:
            result = whole.compare(comparer, position, name)
            yield GradientCheck(position, label(layer), name, None, *result), ""
    for name in whole.reached_inputs():
        yield GradientCheck("model", "", name, None, *whole.compare(comparer, None, name)), ""


def _check_layer(
    whole: Probe, position: str, comparer: Comparer, elsewhere: Elsewhere
) -> Iterator[Finding]:
    layer, x = whole.layers[position], whole.inputs[position]
    x = x if x.ndim > 1 or not layer.input_shape else x[None]  # a module may give it one vector
    x = np.atleast_1d(x)

    def compare_alone(x: np.ndarray) -> dict[str | None, Comparison]:
        whole.bookmark.rewind()
        network = whole.network.twin(only=layer)
        return Probe(network, x, whole.training, comparer.rng).backward().compare_all(comparer)

    here = compare_alone(x)
    if any(result.checked == 0 for result in here.values()):  # all ties, say: step off them
        here = compare_alone(x + 1e-3 * comparer.rng.uniform(size=x.shape))
    whole.bookmark.rewind()
    there = elsewhere.layer_faults(whole.network, layer, x, whole.training)
    for name, result in here.items():
        in_model = whole.compare(comparer, position, name).error if name else None
        row = (position, label(layer), name or "input")
        yield _finding(row, result, in_model, there.get(name), comparer.tolerance)


def _behind_stop_gradient(whole: Probe, rng: np.random.Generator) -> list[str]:
    arrays = [(position, name) for position, x in whole.layers.items() for name in x.parameters]
    found = [
        f"{position}.{name}" for position, name in arrays if whole.is_stopped(position, name, rng)
    ]
    return found + [f"the {name}" for name in whole.dx if whole.is_stopped(None, name, rng)]


def _check_loss(
    objective: LossObjective, out: np.ndarray, comparer: Comparer, elsewhere: Elsewhere
) -> Finding:
    row = ("loss", getattr(objective.loss, "__name__", type(objective.loss).__name__), "input")
    here, there = objective.compare(comparer, out), elsewhere.loss_fault(objective, out)
    return _finding(row, here, None, there, comparer.tolerance)


def _finding(
    row: tuple[str, str, str],
    here: Comparison,
    in_model: float | None,
    there: Fault | None,
    tolerance: float,
) -> Finding:
    """A fault at the given values is the easier one to look into, so it comes first."""
    result, where = there if there and not here.error > tolerance else (here, "")
    return GradientCheck(*row, result.error, in_model, result.checked, result.at_kinks), where
