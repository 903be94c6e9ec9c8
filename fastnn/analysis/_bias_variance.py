"""Measures bias and variance by fitting a fresh model to each of many training sets."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning

from .._data.labels import require_complete
from .._train.sharing import sharing_plans
from ._dealing import fits_at_a_time, plain_mlp, threads_to_deal
from ._decomposition import BiasVariance, TradeOff, unknown_like
from ._parameters import as_values, fill_seeds, fresh_copy, require_effect, set_parameters
from ._rows import count_rows, in_layout
from ._threads import Workers
from ._training_sets import Round, Sampler, TrainingSets
from ._truth import Reference, SquaredReference, ZeroOneReference, per_row
from ._work import fit_with_groups, limit_threads, may_use_threads, progress_bar, quietly


def bias_variance(
    estimator: Any,
    X_test: Any,
    y_test: Any = None,
    *,
    sample: Sampler | None = None,
    truth: Callable[[Any], Any] | None = None,
    X_train: Any = None,
    y_train: Any = None,
    groups: Any = None,
    loss: str | None = None,
    noise_variance: Any = None,
    rounds: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> BiasVariance:
    """Bias and variance at each row of `X_test`, from a fresh model in each of `rounds` rounds.

    Training sets come from `sample(rng)`, which returns a new (X, y), or by bootstrap from
    `X_train` and `y_train`: of single rows, or of whole `groups`, given as a label for each row.
    Predictions are compared with `truth(X)`, which is E(y | x), or with `y_test`; labels are noisy,
    so the result then says "bias² + noise".

    `loss` is "squared" or "0-1", by default the latter for classifiers. For 0-1 loss, `truth`
    gives the second class's probability, a column for each class, or the best label. Under
    squared loss a classifier of 0 and 1 is judged by its probability.

    `noise_variance` is a number or a function of X. Without it the noise is measured on the
    training sets, as one average over x. A `random_state` of None gets a new seed in each round,
    so the variance includes that of the first weights; an integer is kept.
    """
    estimator = fresh_copy(estimator)
    sets = TrainingSets(estimator, sample, X_train, y_train, groups, rounds, seed)
    reference = _reference(estimator, sets, X_test, y_test, truth, loss, noise_variance)
    return reference.decompose(
        np.array(_predictions([estimator], sets, reference, n_jobs, progress))
    )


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
    groups: Any = None,
    loss: str | None = None,
    noise_variance: Any = None,
    rounds: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> TradeOff:
    """`bias_variance` for each of `values` of one hyper-parameter, on the same training sets.

    `parameter` is any name that `set_params` takes, or for an MLP "width", "depth", "rate",
    "optimizer" or "epochs". A value that diverges or fails in any round gets NaN, and a warning.
    """
    estimator, values = fresh_copy(estimator), as_values("values", values)
    require_effect(estimator, [parameter])
    variants = [set_parameters(fresh_copy(estimator), {parameter: value}) for value in values]
    sets = TrainingSets(estimator, sample, X_train, y_train, groups, rounds, seed)
    reference = _reference(estimator, sets, X_test, y_test, truth, loss, noise_variance)
    outcomes = _predictions(variants, sets, reference, n_jobs, progress)

    results, errors = {}, {}
    for i in range(len(values)):
        own = outcomes[i :: len(values)]
        if failures := [outcome for outcome in own if isinstance(outcome, Exception)]:
            errors[i] = failures[0]
        else:
            results[i] = reference.decompose(np.array(own))
    if not results:
        raise errors[0]
    for i, error in errors.items():
        message = f"{parameter}={values[i]!r} has no result: {error}"
        warnings.warn(message, FitFailedWarning, stacklevel=2)
    unknown = unknown_like(results[min(results)])
    return TradeOff(parameter, values, [results.get(i, unknown) for i in range(len(values))])


def _reference(
    estimator: Any,
    sets: TrainingSets,
    X_test: Any,
    y_test: Any,
    truth: Any,
    loss: str | None,
    noise_variance: Any,
) -> Reference:
    X_test = in_layout("X_test", X_test, sets.X_names)
    if y_test is not None:
        require_complete("y_test", y_test)
        y_test = in_layout("y_test", y_test, sets.y_names)
    if callable(given := truth):

        def truth(X: Any) -> Any:
            return in_layout("truth(X)", given(X), sets.y_names)

    classifies = is_classifier(estimator)
    if loss == "squared" or (loss is None and not classifies):
        return SquaredReference(X_test, y_test, truth, noise_variance)
    if loss not in (None, "0-1"):
        raise ValueError(f'loss must be "squared" or "0-1", not {loss!r}')
    if not classifies or noise_variance is not None:
        raise ValueError("the 0-1 loss needs a classifier, and takes no noise_variance")
    return ZeroOneReference(X_test, y_test, truth)


def _predictions(
    variants: list[Any], sets: TrainingSets, reference: Reference, n_jobs: int | None, shown: bool
) -> list[Any]:
    """Round by round, each variant's. Where there are several, an error takes a failure's place."""
    count = len(sets) * len(variants)
    dealt = threads_to_deal(variants, sets.first.X, count, n_jobs)
    threaded = dealt == 1 and may_use_threads(variants[0], n_jobs)
    numeric, keeps_errors = isinstance(reference, SquaredReference), len(variants) > 1
    job = _Job(reference.X_test, numeric, threaded, keeps_errors, Workers(dealt))

    def fits() -> Iterator[Any]:
        for one in sets:  # drawn here, so `sample` never has to travel
            reference.observe(one.X, one.y)
            for variant in variants:
                yield delayed(job.run)(variant, one)

    def counted(calls: Iterable[Any]) -> Iterator[Any]:
        for call in calls:
            bar.update()
            yield call

    # Such fits release the GIL, so threads can spare them the slow start of processes.
    is_native = all(plain_mlp(x) is x and not x.early_stopping for x in variants)
    bar, calls = progress_bar(count, shown), fits()
    with bar, limit_threads(threaded), quietly(), job.workers:
        parallel = Parallel(n_jobs, prefer="threads" if is_native else None)
        if dealt == 1:
            return parallel(counted(calls))
        # joblib would go on with `calls` in another thread, which `sample` or `truth` may not bear.
        size = fits_at_a_time(sets.first.X, dealt)
        parts = iter(lambda: list(islice(calls, size)), [])
        return [outcome for part in parts for outcome in parallel(counted(part))]


@dataclass
class _Job:
    """What a worker needs to fit a model and predict the test rows."""

    X_test: Any
    numeric: bool
    threaded: bool
    keeps_errors: bool
    workers: Workers
    config: dict[str, Any] = field(default_factory=get_config)
    caller: int = field(default_factory=os.getpid)

    def run(self, estimator: Any, one: Round) -> np.ndarray | Exception:
        # Threads share the caller's warning filters, and must not each save and restore them.
        filters = nullcontext() if os.getpid() == self.caller else quietly()
        with self.workers.fitting(), limit_threads(self.threaded), filters:
            try:
                with config_context(**self.config), sharing_plans():
                    return self._fit_and_predict(estimator, one)
            except (FloatingPointError, ValueError) as error:
                if not self.keeps_errors:
                    raise
                return error.with_traceback(None)  # which would keep the model in memory

    def _fit_and_predict(self, estimator: Any, one: Round) -> np.ndarray:
        # A draw may miss a rare class. Many classifiers refuse that, but it has only one answer.
        one_class = is_classifier(estimator) and len(np.unique(one.y)) == 1
        model = DummyClassifier() if one_class else fill_seeds(fresh_copy(estimator), one.seed)
        fit_with_groups(model, one.X, one.y, one.groups)
        if not (self.numeric and is_classifier(model)):
            return per_row("predict", model.predict(self.X_test), count_rows(self.X_test))
        if not set(model.classes_.tolist()) <= {0, 1}:
            raise ValueError("under squared loss a classifier needs the labels 0 and 1")
        return model.predict_proba(self.X_test) @ model.classes_
