"""Looks for wrong gradients away from the values that a layer or a loss was given.

Those values hide slips. A forgotten γ is invisible while γ = 1, a transpose while W is symmetric,
a sum over the wrong axis while the batch is square, and a stale cache in the first step.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from .._train.network import Network
from ..layers import Layer
from ._differences import Comparer, Comparison
from ._probe import LossObjective, Probe

# Slips are gross once they show. A guard such as log(p + 1e-12) is not, even at extreme values.
LENIENCY = 100
LARGE, MODERATE, SMALL = 8.0, 3.0, 0.03  # sizes of inputs: past ReLU6's cap, and near to ε
USUAL_LIMITS = ((0, math.inf), (-1, math.inf), (-math.inf, 1))  # of a function's domain


class Fault(NamedTuple):
    result: Comparison
    where: str


class Elsewhere:
    def __init__(self, comparer: Comparer) -> None:
        (self.rng,) = comparer.rng.spawn(1)
        self.comparer = Comparer(comparer.samples, LENIENCY * comparer.tolerance, self.rng, 1e-6)

    def layer_faults(
        self, network: Network, layer: Layer, x: np.ndarray, training: bool
    ) -> dict[str | None, Fault]:
        """By the name of the parameter, with None for the input."""
        rows = _other_rows(*x.shape, *(layer.output_shape or ()))
        trials = [(LARGE, (rows, len(x))), (SMALL, (rows, len(x))), (MODERATE, (1,))]
        faults: dict[str | None, Fault] = {}
        for turn, (size, row_counts) in enumerate(trials):
            for rows in row_counts:
                with suppress(Exception):  # the layer need not take this many rows
                    alone = network.twin(only=layer)
                    probe = self._moved(alone, x, rows, size, turn, training)
                    faults = self._faults_of(probe) | faults
                    break
        return faults

    def loss_fault(self, objective: LossObjective, out: np.ndarray) -> Fault | None:
        rows = np.arange(_other_rows(*out.shape)) % len(out)
        given = None if objective.weights is None else objective.weights[rows]
        uneven = self.rng.uniform(0.2, 3, len(rows))
        trials = [(MODERATE, given), (SMALL, given), (MODERATE, uneven)]
        for turn, (size, weights) in enumerate(trials):
            moved = LossObjective(objective.loss, objective.targets[rows], weights)
            with suppress(Exception):  # the loss need not take weights, or this many rows
                x = out[rows]
                self._move(x, size, turn, partial(moved.terms, x))
                result = moved.compare(self.comparer, x)
                if result.error > self.comparer.tolerance and np.isfinite(moved.terms(x)).all():
                    weighted = ", with other sample weights" if weights is uneven else ""
                    return Fault(result, _described(x) + weighted)
        return None

    def _moved(
        self, network: Network, given: np.ndarray, rows: int, size: float, turn: int, training: bool
    ) -> Probe:
        """The layer at other values, after two steps that leave caches and running statistics."""
        self._take_step(network, given)
        x = given[np.arange(rows) % len(given)]
        forward = Probe(network, x, training, self.rng).forward
        for array in network.layers[0].parameters.values():
            fan_in = max(array.shape) if array.ndim > 1 else 1
            self._move(array, min(1, 2 / math.sqrt(fan_in)), turn, forward)
        self._move(x, size, turn, forward)
        forward()  # puts back whatever a refused move did to the layer's attributes
        self._take_step(network, x[::-1])
        return Probe(network, x, training, self.rng)

    def _take_step(self, network: Network, x: np.ndarray) -> None:
        with suppress(Exception):  # if this matters, the pass that is checked fails too
            Probe(network, x, True, self.rng).backward()

    def _faults_of(self, probe: Probe) -> dict[str | None, Fault]:
        where = _described(probe.x) + (
            ", with other parameters" * bool(probe.layers["0"].parameters)
        )
        try:
            probe.backward()
        except Exception as error:
            results: dict[str | None, Comparison] = {None: Comparison(math.inf, 0, 0)}
            where += f", where backward raised {error!r}"
        else:
            results = probe.compare_all(self.comparer)
        # One row has no spread, so a right formula may well divide by zero there.
        worst = math.inf if len(probe.x) > 1 else np.finfo(float).max
        return {
            name: Fault(result, where)
            for name, result in results.items()
            if self.comparer.tolerance < result.error <= worst
        }

    def _move(
        self, array: np.ndarray, size: float, turn: int, function: Callable[[], np.ndarray]
    ) -> None:
        """Gives the array the boldest values at which `function`, which reads it, is defined."""

        def at(values: np.ndarray) -> np.ndarray:
            array[...] = values
            return function()

        given = array.copy()
        # Spread evenly over the range, and every third one negative, so that the mean is not zero.
        rank = self.rng.permutation(array.size).reshape(array.shape)
        fraction = 0.2 + 0.75 * (rank + self.rng.random(array.shape)) / array.size
        sign = np.where((rank + turn) % 3, 1, -1)
        nearby = [given * (1 + step * fraction) for step in (-0.2, 0.2)]
        for values in (sign * size * fraction, size * fraction, fraction, *nearby):
            with suppress(Exception):
                if _is_defined(at, values, given):
                    array[...] = values
                    return
        array[...] = given


def _is_defined(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, given: np.ndarray
) -> bool:
    """A clamp at a limit that the given values respect, as in log(max(x, ε)), ends the domain."""
    out = function(values)
    for limits in USUAL_LIMITS:
        inside = np.clip(values, *limits)
        if np.all(np.clip(given, *limits) == given) and np.any(inside != values):
            with suppress(Exception):  # it need not be defined right on the limit
                if np.array_equal(function(inside), out):
                    return False
    return bool(np.isfinite(out).all())


def _other_rows(*sizes: int) -> int:
    """A number of rows that no axis can be mistaken for."""
    return next(rows for rows in count(5) if rows not in sizes)


def _described(x: np.ndarray) -> str:
    rows = "1 row" if len(x) == 1 else f"{len(x)} rows"
    return f"seen in a later step, on {rows} of values from {x.min():.2g} to {x.max():.2g}"
