"""The "lbfgs" solver: SciPy's minimiser on the flat parameter vector, with fastnn's gradients."""

from __future__ import annotations

import itertools
import math
import warnings
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from .._graph import steps
from .._train.step import learning_parameters, record_gradients, record_penalties
from .._train.trainer import DivergenceError
from ..layers import BatchNorm, Dropout
from ..model import Sequential
from ..regularizers import L2
from ._mlp_objective import Objective, Rows

CHUNK_ELEMENTS = 2**19  # the gradient is summed over chunks, so sparse rows are never all dense


class FullBatch:
    """The objective and its gradient over all rows, as a function of one flat vector."""

    def __init__(self, model: Sequential, objective: Objective, rows: Rows) -> None:
        network = model._network
        self.objective = objective
        self.data = model._dataset(rows.X, rows.targets, rows.weights, objective.loss, {})
        learning = learning_parameters(network, objective.regularizer)
        drops = any(isinstance(x, Dropout) and x.p > 0 for x in network.all_layers)
        if drops or not all(isinstance(r, L2 | None) for r in learning.values()):
            raise ValueError(
                'solver="lbfgs" needs a smooth objective that stays the same from step to step: '
                "no dropout, and no regularizer but L2. Use another solver"
            )
        self.values: list[Any] = [p.value.array for p in learning]
        self.gradients: list[Any] = [p.gradient.array for p in learning]

        n = self.data.rows
        shapes: list[Any] = [
            model.input_shape,
            *(layer.output_shape for layer in network.all_layers),
        ]
        self.normalizes = any(isinstance(x, BatchNorm) and x.trainable for x in network.all_layers)
        size = (
            n if self.normalizes else min(n, max(32, CHUNK_ELEMENTS // sum(map(math.prod, shapes))))
        )
        network.require_training_rows(size)
        self.chunks = [(start, min(size, n - start)) for start in range(0, n, size)]
        with network.recording(size, training=True) as graph:
            record_gradients(network, graph, self.data, objective.loss, None)
            record_penalties(learning, n)
        self.runner = network.runner(graph)

    def read(self, arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([array.T.ravel() for array in arrays], dtype=np.float64)

    def write(self, flat: np.ndarray) -> None:
        start = 0
        for array in self.values:
            array.T[...] = flat[start : start + array.size].reshape(array.T.shape)
            start += array.size

    def __call__(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        self.write(flat)
        value, gradient = 0.0, np.zeros(len(flat))
        for start, count in self.chunks:
            table, share = steps.new_table(1), count / self.data.rows
            table[0, steps.START], table[0, steps.ROWS] = start, count
            self.runner.run(table)
            value += share * self.objective.reported(table[0, steps.LOSS], table[0, steps.PENALTY])
            gradient += share * self.objective.scale * self.read(self.gradients)
        return value, gradient


def fit_lbfgs(mlp: Any, objective: Objective, rows: Rows) -> None:
    model = mlp.model_
    function, count = FullBatch(model, objective, rows), itertools.count(1)

    def report(intermediate_result: Any) -> None:
        print(f"Iteration {next(count)}, loss = {intermediate_result.fun:.8f}")

    weights = function.read(function.values)
    try:
        with function.runner.bound(function.data), np.errstate(over="ignore", invalid="ignore"):
            result = scipy.optimize.minimize(
                function,
                weights,
                method="L-BFGS-B",
                jac=True,
                callback=report if mlp.verbose else None,
                options={"maxfun": mlp.max_fun, "maxiter": mlp.max_iter, "gtol": mlp.tol},
            )
        if not (np.isfinite(result.fun) and np.all(abs(result.x) <= np.finfo(model.dtype).max)):
            raise DivergenceError(
                "lbfgs reached non-finite values. The model is as it was before. Try standardized "
                "inputs and targets"
            )
        weights = result.x
    finally:
        function.write(weights)
    if function.normalizes:
        model.recompute_batch_norm(rows.X, batch_size=None)
    model._loss, model._regularizer = objective.loss, objective.regularizer
    mlp.n_iter_, mlp.loss_ = min(result.nit, mlp.max_iter), float(result.fun)
    if result.status != 0:
        warnings.warn(
            f"lbfgs failed to converge after {mlp.n_iter_} iteration(s) (status={result.status}): "
            f"{result.message}. Raise max_iter, or standardize the data.",
            ConvergenceWarning,
            stacklevel=5,
        )
