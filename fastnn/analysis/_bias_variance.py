"""Measures bias and variance by fitting a fresh model to each of many training sets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, indexable

from .._checks import whole_number
from ._decomposition import BiasVariance, TradeOff
from ._parameters import as_values, fill_seeds, fresh_copy, require_effect, set_parameters
from ._truth import Reference, SquaredReference, ZeroOneReference, count_rows, per_row
from ._work import limit_threads, may_use_threads, progress_bar, quietly

Sampler = Callable[[np.random.Generator], tuple[Any, Any]]


def bias_variance(
    estimator: Any,
    X_test: Any,
    y_test: Any = None,
    *,
    sample: Sampler | None = None,
    truth: Callable[[Any], Any] | None = None,
    X_train: Any = None,
    y_train: Any = None,
    loss: str | None = None,
    noise_variance: Any = None,
    rounds: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> BiasVariance:
    """Bias and variance at each row of `X_test`, from a fresh model in each of `rounds` rounds.

    Training sets come from `sample(rng)`, which returns a new (X, y), or by bootstrap from
    `X_train` and `y_train`. Predictions are compared with `truth(X)`, which is E(y | x), or with
    `y_test`; labels are noisy, so the result then says "bias² + noise".

    `loss` is "squared" or "0-1", by default the latter for classifiers. For 0-1 loss, `truth`
    gives the second class's probability, a column for each class, or the best label. Under
    squared loss a classifier of 0 and 1 is judged by its probability.

    `noise_variance` is a number or a function of X. Without it the noise is measured on the
    training sets, as one average over x. A `random_state` of None gets a new seed in each round,
    so the variance includes that of the first weights; an integer is kept.
    """
    sample = _sampler(sample, X_train, y_train)
    reference = _reference(estimator, X_test, y_test, truth, loss, noise_variance)
    return _study([fresh_copy(estimator)], sample, reference, rounds, seed, n_jobs, progress)[0]


def bias_variance_curve(
    estimator: Any,
    X_test: Any,
    y_test: Any = None,
    *,
    parameter: str,
    values: Any,
    sample: Sampler | None = None,
    truth: Callable[[Any], Any] | None = None,
    X_train: Any = None,
    y_train: Any = None,
    loss: str | None = None,
    noise_variance: Any = None,
    rounds: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> TradeOff:
    """`bias_variance` for each of `values` of one hyper-parameter, on the same training sets.

    `parameter` is any name that `set_params` takes, or for an MLP "width", "depth", "rate",
    "optimizer" or "epochs".
    """
    values, sample = as_values("values", values), _sampler(sample, X_train, y_train)
    require_effect(fresh_copy(estimator), [parameter])
    variants = [set_parameters(fresh_copy(estimator), {parameter: value}) for value in values]
    reference = _reference(estimator, X_test, y_test, truth, loss, noise_variance)
    results = _study(variants, sample, reference, rounds, seed, n_jobs, progress)
    return TradeOff(parameter, values, results)


def _sampler(sample: Sampler | None, X: Any, y: Any) -> Sampler:
    if (X is None) != (y is None) or (sample is None) == (X is None):
        raise ValueError("give either sample, a function of rng, or X_train and y_train")
    if sample is not None:
        return sample
    X, y = indexable(X, y)

    def bootstrap(rng: np.random.Generator) -> tuple[Any, Any]:
        rows = rng.integers(count_rows(X), size=count_rows(X))
        return _safe_indexing(X, rows), _safe_indexing(y, rows)

    return bootstrap


def _reference(
    estimator: Any, X_test: Any, y_test: Any, truth: Any, loss: str | None, noise_variance: Any
) -> Reference:
    classifies = is_classifier(fresh_copy(estimator))
    if loss == "squared" or (loss is None and not classifies):
        return SquaredReference(X_test, y_test, truth, noise_variance)
    if loss not in (None, "0-1"):
        raise ValueError(f'loss must be "squared" or "0-1", not {loss!r}')
    if not classifies or noise_variance is not None:
        raise ValueError("the 0-1 loss needs a classifier, and takes no noise_variance")
    return ZeroOneReference(X_test, y_test, truth)


def _study(
    variants: list[Any],
    sample: Sampler,
    reference: Reference,
    rounds: int,
    seed: int,
    n_jobs: int | None,
    progress: bool,
) -> list[BiasVariance]:
    rounds, seed = whole_number("rounds", rounds, 2), whole_number("seed", seed, 0)
    threaded, numeric = (
        may_use_threads(variants[0], n_jobs),
        isinstance(reference, SquaredReference),
    )
    settings = (reference.X_test, numeric, threaded, os.getpid())

    def fits() -> Iterator[Any]:
        # Drawn here, in order and only as workers ask, so `sample` never has to travel.
        for stream in np.random.SeedSequence(seed).spawn(rounds):
            rng = np.random.default_rng(stream)
            model_seed, (X, y) = int(rng.integers(2**31)), sample(rng)
            reference.observe(X, y)
            for variant in variants:
                bar.update()
                yield delayed(_fit_and_predict)(variant, model_seed, X, y, *settings)

    prefer = "threads" if all(map(_trains_without_python, variants)) else None
    with progress_bar(rounds * len(variants), progress) as bar, limit_threads(threaded), quietly():
        predictions = Parallel(n_jobs, prefer=prefer)(fits())
    step = len(variants)
    return [reference.decompose(np.array(predictions[i::step])) for i in range(step)]


def _trains_without_python(estimator: Any) -> bool:
    """Such fits release the GIL, so threads can spare them the slow start of processes."""
    return (
        type(estimator).__module__ == "fastnn.estimators.mlp"
        and estimator.solver != "lbfgs"
        and not (estimator.early_stopping or estimator.callbacks or estimator.layers)
    )


def _fit_and_predict(
    estimator: Any,
    seed: int,
    X: Any,
    y: Any,
    X_test: Any,
    numeric: bool,
    threaded: bool,
    caller: int,
) -> np.ndarray:
    # Threads share the caller's warning filters, and must not each save and restore them.
    with limit_threads(threaded), nullcontext() if os.getpid() == caller else quietly():
        model = fill_seeds(fresh_copy(estimator), seed).fit(X, y)
        if not (numeric and is_classifier(model)):
            return per_row("predict", model.predict(X_test), count_rows(X_test))
        if not set(model.classes_.tolist()) <= {0, 1}:
            raise ValueError("under squared loss a classifier needs the labels 0 and 1")
        return model.predict_proba(X_test) @ model.classes_
