"""Cross-validation, learning curves and validation curves, through scikit-learn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection

from ._dealing import threads_to_deal
from ._parameters import as_values, fresh_copy, require_effect, set_parameters, variants_of
from ._rows import checked_rows, for_scikit_learn
from ._searches import fold_scores
from ._split import as_folds, as_groups, has_classes, in_proportion
from ._tables import Columns, as_frame, as_text
from ._work import NO_SCORES, Scorer, fit_parameters, skipped_folds, trials_of, without_divergence


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Scores:
    scoring: str
    train_scores: np.ndarray
    validation_scores: np.ndarray
    skipped_folds: tuple[int, ...] = ()

    def _counted(self) -> list[np.ndarray]:
        """The training and validation scores of the folds that were not skipped."""
        both = self.train_scores, self.validation_scores
        return [np.delete(scores, list(self.skipped_folds), axis=-1) for scores in both]

    def _columns(self) -> Columns:
        train, validation = self._counted()
        return {
            "train": train.mean(axis=-1),
            "validation": validation.mean(axis=-1),
            "validation_std": validation.std(axis=-1),
        }

    def to_frame(self) -> Any:
        """The table of scores, as a pandas DataFrame."""
        return as_frame(self._columns())

    def __repr__(self) -> str:
        return as_text(self._title(), self._columns())

    def _title(self) -> str:
        title = f"{type(self).__name__}: {self.scoring}, {self.train_scores.shape[-1]} folds"
        return title + f", {len(self.skipped_folds)} skipped" * bool(self.skipped_folds)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CrossValidation(_Scores):
    """`train_scores` and `validation_scores` of each fold, by `scoring`.

    NaN marks a fit that diverged or failed. Means leave out the `skipped_folds`, which could not be
    fitted or scored at all, such as one without a positive row under "roc_auc".
    """

    @property
    def mean(self) -> float:
        """The mean validation score."""
        return float(self._counted()[1].mean())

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
        return self.values[np.nanargmax(self._counted()[1].mean(axis=1))]

    def _columns(self) -> Columns:
        return {self.parameter: self.values, **super()._columns()}

    def plot(self, ax: Any = None) -> Any:
        """Draws it with `fastnn.plot.validation_curve`, and returns the axes."""
        from .. import plot

        return plot.validation_curve(self, ax=ax)


class _Study:
    """What the three functions below have in common."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, cv: Any, groups: Any, scoring: Any, seed: int
    ) -> None:
        self.estimator, self.seed = fresh_copy(estimator), seed
        self.X, self.y = map(for_scikit_learn, checked_rows(X, y, estimator))
        self.groups, self.scorer = as_groups(groups, X), Scorer(estimator, scoring, y)
        self.folds = as_folds(cv, estimator, self.X, self.y, self.groups, seed)

    def run(self, function: Any, points: list, n_jobs: Any, progress: bool, **options: Any) -> Any:
        """`points` has the settings of each point of the curve."""
        fits = len(points) * self.folds.get_n_splits(self.X, self.y)
        is_safe = self.scorer.is_named and type(self.folds).__module__.startswith("sklearn.")
        variants = variants_of(self.estimator, points)
        dealt = threads_to_deal(variants, self.X, fits, n_jobs) if is_safe else 1
        shared = dict(cv=self.folds, scoring=self.scorer, params=fit_parameters(self.groups))
        with trials_of(
            self.estimator, fits, self.groups, self.seed, n_jobs, dealt, progress
        ) as trial:
            return function(trial, self.X, self.y, n_jobs=n_jobs, **shared | options)

    def fields(self, train: np.ndarray, validation: np.ndarray) -> dict[str, Any]:
        if np.isnan(validation).all():
            raise ValueError(NO_SCORES.format(scoring=self.scorer.name))
        return {
            "scoring": self.scorer.name,
            "train_scores": without_divergence(train),
            "validation_scores": without_divergence(validation),
            "skipped_folds": skipped_folds(validation),
        }


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> CrossValidation:
    """Fits on all folds but one and scores on that one, for each fold.

    `cv` is a number of shuffled folds (stratified for a classifier), "loo" for leave-one-out, a
    scikit-learn splitter, or a list of (training rows, validation rows). `scoring` is a
    scikit-learn scorer or its name; by default "accuracy" or "neg_mean_squared_error", and where y
    is None or a dict, the estimator's own `score`.

    `groups` has a label for each row, such as its patient; the rows of a group share a fold.
    """
    study = _Study(estimator, X, y, cv, groups, scoring, seed)
    out = study.run(model_selection.cross_validate, [{}], n_jobs, progress, return_train_score=True)
    return CrossValidation(**study.fields(out["train_score"], out["test_score"]))


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sizes: Any = (0.1, 0.2, 0.4, 0.7, 1.0),
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> LearningCurve:
    """`cross_validate` with more and more training rows; `sizes` are shares of them, or counts."""
    study, sizes = _Study(estimator, X, y, cv, groups, scoring, seed), as_values("sizes", sizes)
    options = dict(train_sizes=sizes, shuffle=True, random_state=seed)
    if has_classes(estimator, y):
        options |= dict(
            cv=in_proportion(study.folds.split(study.X, study.y), y, seed), shuffle=False
        )
    rows, *scores = study.run(
        model_selection.learning_curve, [{}] * len(sizes), n_jobs, progress, **options
    )
    return LearningCurve(sizes=rows, **study.fields(*scores))


def _sweep(trial: Any, X: Any, y: Any, grid: dict, params: dict, **options: Any) -> Any:
    """scikit-learn's `validation_curve` would not say why a fit failed, but its search does."""
    search = model_selection.GridSearchCV(
        trial, grid, refit=False, return_train_score=True, **options
    )
    return fold_scores(search.fit(X, y, **params))


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    parameter: str,
    values: Any,
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ValidationCurve:
    """`cross_validate` for each of `values` of one hyper-parameter, named as in `tune`."""
    study, values = _Study(estimator, X, y, cv, groups, scoring, seed), as_values("values", values)
    require_effect(study.estimator, [parameter])
    set_parameters(fresh_copy(estimator), {parameter: values[0]})  # refuses an unknown name now
    points = [{parameter: value} for value in values]
    scores = study.run(_sweep, points, n_jobs, progress, grid={parameter: values})
    return ValidationCurve(parameter=parameter, values=values, **study.fields(*scores))
