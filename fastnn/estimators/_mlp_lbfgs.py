"""The "lbfgs" solver: SciPy's minimiser on the flat parameter vector, with fastnn's gradients."""

from __future__ import annotations

import itertools
import warnings
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from .._train.trainer import DivergenceError
from ._mlp_objective import Examples, Objective


def fit_lbfgs(mlp: Any, objective: Objective, rows: Examples) -> None:
    model = mlp.model_
    batch = model.full_batch(
        rows.X, rows.targets, rows.weights, objective.loss, objective.regularizer
    )
    count = itertools.count(1)

    def function(flat: np.ndarray) -> tuple[float, np.ndarray]:
        batch.write(flat)
        value, gradient = 0.0, np.zeros(len(flat))
        for share, loss, penalty, of_chunk in batch.chunks():
            value += share * objective.reported(loss, penalty)
            gradient += share * objective.scale * of_chunk
        return value, gradient

    def report(intermediate_result: Any) -> None:
        print(f"Iteration {next(count)}, loss = {intermediate_result.fun:.8f}")

    weights = batch.read()
    try:
        with batch.runner.bound(batch.data), np.errstate(over="ignore", invalid="ignore"):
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
        batch.write(weights)
    if batch.normalizes:
        model.recompute_batch_norm(rows.X, batch_size=None)
    model.update_state(loss=objective.loss, regularizer=objective.regularizer)
    mlp.n_iter_, mlp.loss_ = min(result.nit, mlp.max_iter), float(result.fun)
    if result.status != 0:
        warnings.warn(
            f"lbfgs failed to converge after {mlp.n_iter_} iteration(s) (status={result.status}): "
            f"{result.message}. Raise max_iter, or standardize the data.",
            ConvergenceWarning,
            stacklevel=5,
        )
