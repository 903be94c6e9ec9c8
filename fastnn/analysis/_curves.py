"""Cross-validation, learning curves and validation curves, through scikit-learn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection

from ._parameters import as_values, fresh_copy, require_effect, set_parameters
from ._split import as_folds
from ._tables import Columns, as_frame, as_text
from ._work import Scorer, trials_of, without_divergence


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Scores:
    scoring: str
    train_scores: np.ndarray
    validation_scores: np.ndarray

    def _columns(self) -> Columns:
        return {
            "train": self.train_scores.mean(axis=-1),
            "validation": self.validation_scores.mean(axis=-1),
            "validation_std": self.validation_scores.std(axis=-1),
        }

    def to_frame(self) -> Any:
        """The table of scores, as a pandas DataFrame."""
        return as_frame(self._columns())

    def __repr__(self) -> str:
        return as_text(self._title(), self._columns())

    def _title(self) -> str:
        return f"{type(self).__name__}: {self.scoring}, {self.train_scores.shape[-1]} folds"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CrossValidation(_Scores):
    """`train_scores` and `validation_scores` of each fold, by `scoring`. NaN marks divergence."""

    @property
    def mean(self) -> float:
        """The mean validation score."""
        return float(self.validation_scores.mean())

    def _columns(self) -> Columns:
        return {"train": self.train_scores, "validation": self.validation_scores}

    def plot(self, ax: Any = None) -> Any:
        """Draws it with `fastnn.plot.cross_validation`, and returns the axes."""
        from .. import plot

        return plot.cross_validation(self, ax=ax)

    def __repr__(self) -> str:
        return as_text(self._title(), {name: [v] for name, v in super()._columns().items()})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LearningCurve(_Scores):
    """`train_scores` and `validation_scores`, with a row for each of `sizes`, a column a fold."""

    sizes: np.ndarray

    def _columns(self) -> Columns:
        return {"rows": self.sizes, **super()._columns()}

    def plot(self, ax: Any = None) -> Any:
        """Draws it with `fastnn.plot.learning_curve`, and returns the axes."""
        from .. import plot

        return plot.learning_curve(self, ax=ax)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValidationCurve(_Scores):
    """`train_scores` and `validation_scores`, with a row for each of `values`, a column a fold."""

    parameter: str
    values: list[Any]

    @property
    def best(self) -> Any:
        """The value with the highest mean validation score."""
        return self.values[np.nanargmax(self.validation_scores.mean(axis=1))]

    def _columns(self) -> Columns:
        return {self.parameter: self.values, **super()._columns()}

    def plot(self, ax: Any = None) -> Any:
        """Draws it with `fastnn.plot.validation_curve`, and returns the axes."""
        from .. import plot

        return plot.validation_curve(self, ax=ax)


class _Study:
    """What the three functions below have in common."""

    def __init__(self, estimator: Any, X: Any, y: Any, cv: Any, scoring: Any, seed: int) -> None:
        self.estimator, self.X, self.y, self.seed = fresh_copy(estimator), X, y, seed
        self.folds, self.scorer = as_folds(cv, estimator, y, seed), Scorer(estimator, scoring)

    def run(self, function: Any, points: int, n_jobs: Any, progress: bool, **options: Any) -> Any:
        fits = points * self.folds.get_n_splits(self.X, self.y)
        options |= dict(cv=self.folds, scoring=self.scorer, n_jobs=n_jobs, error_score="raise")
        with trials_of(self.estimator, fits, self.seed, n_jobs, progress) as trial:
            return function(trial, self.X, self.y, **options)

    def fields(self, train: np.ndarray, validation: np.ndarray) -> dict[str, Any]:
        return {
            "scoring": self.scorer.name,
            "train_scores": without_divergence(train),
            "validation_scores": without_divergence(validation),
        }


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    scoring: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> CrossValidation:
    """Fits on all folds but one and scores on that one, for each fold.

    `cv` is a number of shuffled folds (stratified for a classifier), "loo" for leave-one-out, a
    scikit-learn splitter, or a list of (training rows, validation rows). `scoring` is a
    scikit-learn scorer or its name; by default "accuracy" or "neg_mean_squared_error".
    """
    study = _Study(estimator, X, y, cv, scoring, seed)
    out = study.run(model_selection.cross_validate, 1, n_jobs, progress, return_train_score=True)
    return CrossValidation(**study.fields(out["train_score"], out["test_score"]))


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sizes: Any = (0.1, 0.2, 0.4, 0.7, 1.0),
    cv: Any = 5,
    scoring: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> LearningCurve:
    """`cross_validate` with more and more training rows; `sizes` are shares of them, or counts."""
    study, sizes = _Study(estimator, X, y, cv, scoring, seed), as_values("sizes", sizes)
    options = dict(train_sizes=sizes, shuffle=True, random_state=seed)
    rows, *scores = study.run(
        model_selection.learning_curve, len(sizes), n_jobs, progress, **options
    )
    return LearningCurve(sizes=rows, **study.fields(*scores))


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    parameter: str,
    values: Any,
    cv: Any = 5,
    scoring: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ValidationCurve:
    """`cross_validate` for each of `values` of one hyper-parameter, named as in `tune`."""
    study, values = _Study(estimator, X, y, cv, scoring, seed), as_values("values", values)
    require_effect(study.estimator, [parameter])
    set_parameters(fresh_copy(estimator), {parameter: values[0]})  # refuses an unknown name now
    options = dict(param_name=parameter, param_range=values)
    scores = study.run(model_selection.validation_curve, len(values), n_jobs, progress, **options)
    return ValidationCurve(parameter=parameter, values=values, **study.fields(*scores))
