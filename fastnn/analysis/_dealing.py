"""Decides whether a study that was given no `n_jobs` deals whole fits to fastnn's threads."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import pairwise
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from .._checks import is_ours
from .._compiler.threads import get_num_threads
from ..estimators import MLPClassifier, MLPRegressor
from ..losses import BuiltInLoss

MLPS = (MLPClassifier, MLPRegressor)
SAFE_STEPS = (SimpleImputer, MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
# Threads take turns at Python. Its share of a fit lasts as long as so many weights times rows.
PYTHON_PER_FIT, PYTHON_PER_VALIDATION, PYTHON_PER_LOOK_AT_LOSS = 2.5e7, 6e5, 2e6
STEP_PER_THREAD = 2e6  # weights times rows of a batch, from which one fit can use another thread
MOST_NUMBERS = 2**25  # in the rows and weights that the fits hold at one time


class Cost(NamedTuple):
    """Of one fit, roughly."""

    native: float
    python: float
    useful_threads: float
    numbers: float


def threads_to_deal(variants: Iterable[Any], X: Any, fits: int, n_jobs: int | None) -> int:
    """For so many fits of these estimators to about the rows of X. 1 leaves it all to joblib."""
    threads = min(cores := get_num_threads(), fits)
    if n_jobs is not None or threads < 2 or not hasattr(X, "shape") or _joblib_is_configured():
        return 1
    costs = []
    for mlp in map(plain_mlp, variants):
        if mlp is None or len(X.shape) != 2:
            return 1
        try:
            costs.append(_cost(mlp, *X.shape))
        except (TypeError, ValueError):  # a bad setting, which its fit will explain
            return 1
    native, python, useful_threads, _ = np.mean(costs, axis=0)
    threads = min(threads, int(MOST_NUMBERS / max(cost.numbers for cost in costs)))
    if threads < 2 or native < python:
        return 1
    busy = fits / math.ceil(fits / threads)  # the last fits leave some threads idle
    return threads if busy >= min(useful_threads, cores) else 1


def fits_at_a_time(X: Any, threads: int) -> int:
    """Where their rows are drawn beforehand: enough that threads seldom wait for the last one."""
    return threads * max(1, min(64, MOST_NUMBERS // (threads * math.prod(X.shape))))


def plain_mlp(estimator: Any) -> Any:
    """The MLP, perhaps behind scalers, if it trains in the kernels and runs no user's code."""
    is_pipeline = type(estimator) is Pipeline and estimator.memory is None
    *first, mlp = [step for _, step in estimator.steps] if is_pipeline else [estimator]
    if type(mlp) not in MLPS or any(type(step) not in SAFE_STEPS for step in first):
        return None
    values = [value for step in (*first, mlp) for value in step.get_params(deep=False).values()]
    is_plain = mlp.solver != "lbfgs" and not mlp.verbose and all(map(_is_plain, values))
    return mlp if is_plain else None


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    if isinstance(value, BuiltInLoss):
        return is_ours(type(value))
    is_dtype = value is np.float32 or value is np.float64
    return value is None or is_dtype or isinstance(value, str | Number | np.generic | np.dtype)


def _cost(mlp: Any, rows: int, columns: int) -> Cost:
    sizes = [columns, *np.atleast_1d(mlp.hidden_layer_sizes).tolist(), 1]
    weights, epochs = sum(a * b for a, b in pairwise(sizes)), float(mlp.max_iter)
    batch = min(rows, 200 if mlp.batch_size == "auto" else mlp.batch_size)
    looking = PYTHON_PER_LOOK_AT_LOSS / max(1, mlp.n_iter_no_change + 1)
    each_epoch = PYTHON_PER_VALIDATION if mlp.early_stopping else looking
    return Cost(
        native=epochs * rows * weights,
        python=PYTHON_PER_FIT + epochs * each_epoch,
        useful_threads=batch * weights / STEP_PER_THREAD,
        numbers=max(1, rows * columns + 8 * weights),  # with gradients, moments and snapshots
    )


def _joblib_is_configured() -> bool:
    is_in_threads = isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)
    return not is_in_threads or get_active_backend()[1] is not None
