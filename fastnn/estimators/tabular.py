"""Estimators that take a table as it comes and give a strong model with no tuning."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_scalar

from .._data.frames import Names
from ._tabular_base import TabularEstimator
from ._tabular_losses import REGRESSION_LOSSES, Objective
from ._tabular_targets import (
    check_spelling,
    class_labels,
    column_names,
    in_order_of,
    target_array,
    weights_of_classes,
)

__all__ = ["TabularClassifier", "TabularRegressor"]

FARTHEST = 1e4  # scaled targets beyond this would only drown the others in the validation loss


class TabularClassifier(ClassifierMixin, TabularEstimator):
    """An ensemble of small networks that classifies the rows of a DataFrame.

    Numbers, text, booleans and dates are recognised and encoded, missing values and outliers
    included. Columns are matched by name.

    Parameters
    ----------
    n_estimators : int
        Networks per numeric encoding. They differ in their settings and validation rows.
    numeric_encoding : {"auto", "smooth", "binned"}
        "smooth" networks see each number scaled. "binned" networks also learn curves over its
        bins, and so can follow steps and spikes. "auto" lets validation weigh the two.
    max_epochs : int or None
        The most epochs for a network. None is from 3 for huge tables to 200 for tiny ones.
    categorical_features : list of column names, of positions for an array, or a boolean mask
        Columns to take as categories although they look like numbers or dates.
    class_weight : None, "balanced" or dict
        A weight for the rows of each class, which multiplies `sample_weight` wherever that counts.
    n_jobs : int or None
        The most threads to use; None and -1 are all. The result is the same for any number.
    random_state : int, RandomState or None
        An integer makes the result repeatable.
    verbose : int
        If positive, show a progress bar, and a line for each network.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.
    column_kinds_ : dict
        For each column, what it was taken for, such as "number" or "identifier".
    encoding_weights_ : dict
        The share in the prediction of each numeric encoding that was kept.
    models_, histories_ : list
        The `Sequential` networks, to be looked at but not changed, and the history of each.
    n_features_in_, feature_names_in_ : int, array
        As in scikit-learn.
    """

    _about_y = ("classes_",)

    def __init__(
        self,
        *,
        n_estimators: int = 8,
        numeric_encoding: str = "auto",
        max_epochs: int | None = None,
        categorical_features: Iterable[Hashable] | None = None,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            numeric_encoding=numeric_encoding,
            max_epochs=max_epochs,
            categorical_features=categorical_features,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, with shape (rows, classes)."""
        return np.concatenate([p / p.sum(axis=1, keepdims=True) for p in self._outputs(X)])

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label of each row."""
        most_probable = np.concatenate([p.argmax(axis=1) for p in self._outputs(X)])
        return self.classes_[most_probable]

    @property
    def _n_outputs(self) -> int:
        return len(self.classes_)

    def _objective(self) -> Objective:
        return Objective("log_loss")

    def _learn_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = class_labels(y, "y", len(weights))
        self.classes_, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class only, {self.classes_.tolist()}; two are needed.")
        if (lone := np.sum(sizes == 1)) > max(100, 0.9 * len(labels)):
            raise ValueError(
                f"{lone} of the {len(labels)} labels in y occur once only, such as "
                f"{self.classes_[sizes == 1].tolist()[0]!r}, so they are not classes. Is y the "
                "right column? For amounts, convert it to numbers and use TabularRegressor."
            )
        check_spelling(y, self.classes_.tolist())
        totals = np.bincount(numbers, weights)
        self._class_weights = weights_of_classes(self.class_weight, self.classes_, totals)
        return numbers, weights * self._class_weights[numbers]

    def _validation_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = class_labels(y, "y_val", len(weights)).tolist()
        number_of = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unknown := set(labels) - set(number_of):
            raise ValueError(f"y_val has labels that y lacks: {sorted(unknown, key=str)[:5]}.")
        numbers = np.array([number_of[label] for label in labels])
        return numbers, weights * self._class_weights[numbers]


class TabularRegressor(RegressorMixin, TabularEstimator):
    """An ensemble of small networks that predicts one or more numbers for each row of a DataFrame.

    It reads tables as `TabularClassifier` does, and has its parameters and attributes apart from
    `class_weight` and `classes_`. Targets are scaled for training, so the losses in `histories_`
    are in those units. Predictions are in the units of `y`, and not negative if `y` never was.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "poisson", "quantile"}
        These predict the mean, the median, the mean of a count or amount, and a quantile.
    quantile : float or None
        Between 0 and 1, for the loss "quantile".
    """

    _about_y = ("_target_names", "_mean", "_deviation", "_lowest")

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        n_estimators: int = 8,
        numeric_encoding: str = "auto",
        max_epochs: int | None = None,
        categorical_features: Iterable[Hashable] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            numeric_encoding=numeric_encoding,
            max_epochs=max_epochs,
            categorical_features=categorical_features,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.loss = loss
        self.quantile = quantile

    def predict(self, X: Any) -> np.ndarray:
        """Return the predictions, with shape (rows,) or, if `y` was 2-D, (rows, outputs)."""
        predictions = np.concatenate(list(self._outputs(X))) * self._deviation + self._mean
        return np.maximum(predictions, self._lowest).reshape(len(predictions), *self._mean.shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R². The columns of a DataFrame `y` are matched by name."""
        return super().score(X, in_order_of(self._target_names, y, "y"), sample_weight)

    @property
    def _n_outputs(self) -> int:
        return self._mean.size

    def _objective(self) -> Objective:
        if self.loss not in REGRESSION_LOSSES:
            raise ValueError(f"loss must be one of {list(REGRESSION_LOSSES)}, not {self.loss!r}.")
        if self.loss != "quantile":
            return Objective(self.loss)
        if self.quantile is None:
            raise ValueError('loss="quantile" needs a quantile between 0 and 1, such as 0.9.')
        bounds: Any = {"min_val": 0, "max_val": 1, "include_boundaries": "neither"}
        if math.isnan(check_scalar(self.quantile, "quantile", Real, **bounds)):
            raise ValueError("quantile must be between 0 and 1, not NaN.")
        return Objective("quantile", float(self.quantile))

    def _learn_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        amounts, kept = _amounts(y, "y", len(weights)), weights > 0
        self._target_names: Names | None = column_names(y)  # if `y` is a DataFrame
        columns = amounts.reshape(len(amounts), -1)[kept].T
        with np.errstate(over="ignore", invalid="ignore"):
            scales = [self._objective().centre_and_scale(x, weights[kept]) for x in columns]
        if not np.isfinite(scales).all():
            raise ValueError("y is too large to square. Divide it by a constant.")
        self._mean, self._deviation = (
            np.reshape(x, amounts.shape[1:]) for x in np.transpose(scales)
        )
        self._lowest = np.where(columns.min(axis=1) >= 0, 0, -np.inf)
        return self._scaled(amounts, weights, "y"), weights

    def _validation_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        amounts = _amounts(in_order_of(self._target_names, y, "y_val"), "y_val", len(weights))
        if amounts[0].size != self._n_outputs:
            raise ValueError(f"y_val has {amounts[0].size} outputs, but y has {self._n_outputs}.")
        return self._scaled(amounts, weights, "y_val"), weights

    def _scaled(self, amounts: np.ndarray, weights: np.ndarray, name: str) -> np.ndarray:
        """Return shape (rows, outputs), with 0 in the rows of weight 0, whatever they held."""
        centred = np.where(weights[:, None] > 0, amounts.reshape(len(amounts), -1) - self._mean, 0)
        if self.loss == "poisson" and centred.min() < 0:
            raise ValueError(
                f'loss="poisson" needs counts or amounts, but {name} has {centred.min()}.'
            )
        scaled = centred / np.where(self._deviation > 0, self._deviation, 1)
        return self._objective().compressed(scaled).clip(-FARTHEST, FARTHEST).astype(np.float32)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


def _amounts(y: Any, name: str, rows: int) -> np.ndarray:
    array = target_array(y, name, rows)
    if array.dtype.kind in "Mm":
        raise ValueError(f"{name} holds dates or durations. Convert it to a number of days.")
    try:
        return check_array(array, dtype=np.float64, ensure_2d=False, input_name=name)
    except ValueError as error:
        raise ValueError(f"{name} must hold finite numbers: {error}") from None
