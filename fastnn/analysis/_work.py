"""How one fit among many is run: on one core, quietly, and counted by a progress bar."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring, log_loss
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from .._checks import is_ours, whole_number
from .._compiler.threads import get_num_threads
from .._data.dicts import is_dict
from .._train.inference import OutputError
from .._train.sharing import sharing_plans
from ._parameters import fill_seeds, fresh_copy, set_parameters
from ._rows import from_scikit_learn
from ._threads import Workers

DIVERGED = -np.inf  # as a score; scikit-learn keeps NaN for fits that failed in other ways
# scikit-learn's MLP and SGD estimators report divergence as a plain ValueError.
DIVERGENCE_MESSAGE = re.compile("non-finite parameter|under-/overflow")
INTERRUPTED = "Training interrupted by user"
NO_SCORES = (
    "every fit failed, or has no {scoring} on its validation rows; the warnings say why. Try fewer "
    "folds, or another scoring"
)
OWN_SCORING = "give scoring a function of (estimator, X, y), where higher is better"


def progress_bar(fits: int, shown: bool) -> Any:
    """It appears only if the work lasts, and leaves nothing behind."""
    return tqdm(total=fits, unit="fit", delay=1.0, leave=False, disable=not shown)


@cache
def _thread_pools() -> ThreadpoolController:
    get_num_threads()  # loads fastnn's OpenMP, so that it is found
    return ThreadpoolController()


def may_use_threads(estimator: Any, n_jobs: int | None) -> bool:
    """fastnn's sums do not depend on its threads, so it may have the cores that no job uses."""
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    return is_ours(type(last)) and effective_n_jobs(n_jobs) == 1


def limit_threads(openmp_allowed: bool) -> Any:
    """One thread a fit fills no more cores than there are jobs, and fixes the order of sums."""
    return _thread_pools().limit(limits=1, user_api="blas" if openmp_allowed else None)


@contextmanager
def quietly() -> Iterator[None]:
    """A study sets its epochs on purpose, and Ctrl-C must end it, not just one of its fits."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            yield
        except UserWarning as warning:
            if str(warning).startswith(INTERRUPTED):
                raise KeyboardInterrupt from None
            raise


def is_divergence(error: Exception) -> bool:
    return isinstance(error, FloatingPointError) or bool(DIVERGENCE_MESSAGE.search(str(error)))


def fit_with_groups(estimator: Any, X: Any, y: Any, groups: np.ndarray | None) -> Any:
    """An estimator that sets validation rows aside itself, at a pipeline's end too, gets groups."""
    X, y = from_scikit_learn(X), from_scikit_learn(y)
    name, last = "groups", estimator
    if hasattr(estimator, "steps"):
        name, last = f"{estimator.steps[-1][0]}__groups", estimator.steps[-1][1]
    if groups is None or not has_fit_parameter(last, "groups"):
        return estimator.fit(X, y)
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **{name: groups})


class Trial(BaseEstimator):
    """Stands in for an estimator inside scikit-learn's loops, and survives its divergence.

    Those loops clone it as they hand out each fit, which is what moves the progress bar.
    """

    def __init__(
        self, estimator: Any, seed: int, threaded: bool, workers: Workers, bar: Any = None
    ) -> None:
        self.estimator, self.seed, self.threaded = estimator, seed, threaded
        self.workers, self.bar = workers, bar

    def __sklearn_clone__(self) -> Trial:
        if self.bar is not None and self.bar.n < self.bar.total:
            self.bar.update()
        return Trial(fresh_copy(self.estimator), self.seed, self.threaded, self.workers, self.bar)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "bar": None}

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator.get_params(deep)

    def set_params(self, **settings: Any) -> Trial:
        set_parameters(self.estimator, settings)
        return self

    def fit(self, X: Any, y: Any = None, row_groups: np.ndarray | None = None) -> Trial:
        self.diverged_, estimator = False, fill_seeds(self.estimator, self.seed)
        try:
            with (
                self.workers.fitting(),
                limit_threads(self.threaded),
                quietly(),
                sharing_plans(),
                np.errstate(all="ignore"),
            ):
                fit_with_groups(estimator, X, y, row_groups)
        except (FloatingPointError, ValueError) as error:
            if not is_divergence(error):
                raise
            self.diverged_ = True
        return self


def _neg_log_loss(estimator: Any, X: Any, y: Any) -> float:
    """Unlike scikit-learn's scorer, it takes a fold that lacks a rare class."""
    probabilities = estimator.predict_proba(X)
    labels = estimator.classes_ if np.shape(y)[1:] in ((), (1,)) else None
    return -log_loss(y, probabilities, labels=labels)


def score(estimator: Any, X: Any, y: Any) -> float:
    return estimator.score(X, y)


class Scorer:
    """Scores a `Trial`. The default for regression is not R², which one row does not define."""

    def __init__(self, estimator: Any, scoring: Any, y: Any) -> None:
        if y is None or is_dict(y):  # so only the estimator knows how to score itself
            if isinstance(scoring, str):
                raise ValueError(f"scoring={scoring!r} needs one array as y; {OWN_SCORING}")
            scoring = scoring or score
        elif scoring is None:
            scoring = "accuracy" if is_classifier(estimator) else "neg_mean_squared_error"
        if not (isinstance(scoring, str) or callable(scoring)):
            raise TypeError(f"scoring must be one scorer or its name, not {scoring!r}")
        self.is_named = isinstance(scoring, str)
        self.name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
        self.scorer = check_scoring(
            estimator, _neg_log_loss if scoring == "neg_log_loss" else scoring
        )

    def __call__(self, trial: Trial, X: Any, y: Any = None) -> float:
        if trial.diverged_:
            return DIVERGED
        X, y = from_scikit_learn(X), from_scikit_learn(y)
        with limit_threads(trial.threaded), sharing_plans(), np.errstate(all="ignore"):
            try:
                return self.scorer(trial.estimator, X, y)
            except OutputError:
                return DIVERGED
            except (ValueError, TypeError):  # even finite weights can make predictions overflow
                predict = getattr(trial.estimator, "predict_proba", trial.estimator.predict)
                if is_dict(out := predict(X)) and self.is_named:
                    raise ValueError(
                        f"{self.name} needs one output, but the model gives {list(out)}; "
                        + OWN_SCORING
                    ) from None
                if (out := np.asarray(out)).dtype.kind != "f" or np.isfinite(out).all():
                    raise
                return DIVERGED


@contextmanager
def trials_of(
    estimator: Any, fits: int, groups: Any, seed: int, n_jobs: Any, dealt: int, progress: bool
) -> Iterator[Trial]:
    threaded, seed = (
        dealt == 1 and may_use_threads(estimator, n_jobs),
        whole_number("seed", seed, 0),
    )
    with (
        progress_bar(fits, progress) as bar,
        limit_threads(threaded),
        quietly(),  # threads share the filters, so one fit may find those from outside another
        config_context(enable_metadata_routing=None if groups is None else False),
        Workers(dealt) as workers,
    ):
        # Results show which fits diverged, so scikit-learn need not warn about their scores.
        warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
        warnings.filterwarnings("ignore", "invalid value encountered", RuntimeWarning)
        yield Trial(fresh_copy(estimator), seed, threaded, workers, bar)


def fit_parameters(groups: np.ndarray | None) -> dict[str, Any]:
    """What scikit-learn's loops are to cut to each training set, and pass to `Trial.fit`."""
    return {} if groups is None else {"row_groups": groups}  # a search would keep "groups"


def skipped_folds(scores: np.ndarray) -> tuple[int, ...]:
    """The columns in which no setting has a score. They say nothing, so means leave them out."""
    scores = np.atleast_2d(scores)
    failed = np.isnan(scores)
    skipped = failed.any(axis=0) & (failed | (scores == DIVERGED)).all(axis=0)
    return () if skipped.all() else tuple(np.flatnonzero(skipped).tolist())


def without_divergence(scores: Any) -> np.ndarray:
    return np.where(np.asarray(scores) == DIVERGED, np.nan, scores)
