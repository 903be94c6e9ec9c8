"""Estimators that take a table as it comes and give a strong model with no tuning."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from ._table import Table
from ._tabular_base import TabularEstimator, target_array, weights_of_mean_one
from ._tabular_network import Rows

__all__ = ["TabularClassifier", "TabularRegressor"]


class TabularClassifier(ClassifierMixin, TabularEstimator):
    """An ensemble of small networks that classifies the rows of a DataFrame.

    Numbers, text, booleans and dates are recognised and encoded, gaps and outliers included.
    Columns are matched by name.

    Parameters
    ----------
    n_estimators : int
        Networks per numeric encoding, each validated on different rows. Time grows in proportion.
    numeric_encoding : {"auto", "smooth", "binned"}
        "smooth" networks see each number scaled. "binned" networks also see it cut into ramps,
        and so can learn steps and spikes. "auto" trains both and lets validation weigh them.
    max_epochs : int or None
        The learning-rate cycle's length. None is 20 for large tables, up to 200 for tiny ones.
    categorical_features : list of column names, of positions for an array, or a boolean mask
        Columns to take as categories although they look like numbers or dates.
    class_weight : None, "balanced" or dict
        A weight for the rows of each class, in training and in validation.
    random_state : int, RandomState or None
        An integer makes the result repeatable.
    verbose : int
        If positive, print a line for each network.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns.
    column_kinds_ : for each column, what it was taken for, such as "number" or "identifier".
    encoding_weights_ : the share in the prediction of each numeric encoding that was kept.
    models_, histories_ : the `Sequential` networks, and the training history of each.
    n_features_in_, feature_names_in_ : as in scikit-learn.
    """

    _loss = "cross_entropy"

    def __init__(
        self,
        *,
        n_estimators: int = 5,
        numeric_encoding: str = "auto",
        max_epochs: int | None = None,
        categorical_features: Iterable[Hashable] | None = None,
        class_weight: str | dict[Any, float] | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            numeric_encoding=numeric_encoding,
            max_epochs=max_epochs,
            categorical_features=categorical_features,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, with shape (rows, classes)."""
        probabilities = self._outputs(X)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label of each row."""
        most_probable = self._outputs(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _check_target(self, y: Any, name: str, rows: int) -> np.ndarray:
        labels = column_or_1d(target_array(y, name, rows), warn=True)
        if labels.dtype == object:
            if len({isinstance(label, str) for label in labels}) > 1:
                raise ValueError(f"{name} mixes text with other labels. Convert it to one type.")
            if not isinstance(labels[0], str):  # integers or booleans held as objects
                labels = np.array(labels.tolist())
        check_classification_targets(labels)
        return labels

    def _learn_target(self, y: np.ndarray, weights: np.ndarray) -> None:
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class only, {self.classes_.tolist()}; two are needed.")
        present = np.isin(self.classes_, y[weights > 0])
        counted = weights > 0
        self._class_weights = np.zeros(len(self.classes_))
        self._class_weights[present] = compute_class_weight(
            self.class_weight,
            classes=self.classes_[present],
            y=y[counted],
            sample_weight=weights[counted],
        )
        weights_of_mean_one(self._class_weights, len(self.classes_), "class_weight")

    def _rows(self, table: Table, y: np.ndarray, weights: np.ndarray) -> Rows:
        if unknown := set(y.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y_val has labels that y lacks: {sorted(unknown, key=str)[:5]}.")
        one_hot = y[:, None] == self.classes_
        weights = weights * (one_hot @ self._class_weights)
        return Rows(table, one_hot.astype(np.float32), weights)[weights > 0]

    def _strata(self, rows: Rows) -> np.ndarray:
        return rows.targets.argmax(axis=1)


class TabularRegressor(RegressorMixin, TabularEstimator):
    """An ensemble of small networks that predicts one or more numbers for each row of a DataFrame.

    It reads tables as `TabularClassifier` does, and has the same parameters and attributes apart
    from `class_weight` and `classes_`. Targets are standardized for training, so the losses in
    `histories_` are in those units; predictions are in the units of `y`.
    """

    _loss = "mse"

    def predict(self, X: Any) -> np.ndarray:
        """Return the predictions, with shape (rows,) or, if `y` was 2-D, (rows, outputs)."""
        predictions = self._outputs(X) * self._deviation + self._mean
        return predictions.reshape(len(predictions), *self._mean.shape)

    def _check_target(self, y: Any, name: str, rows: int) -> np.ndarray:
        array = target_array(y, name, rows)
        if array.dtype.kind in "Mm":
            raise ValueError(f"{name} holds dates or durations. Convert it to a number of days.")
        try:
            return check_array(array, dtype=np.float64, ensure_2d=False, input_name=name)
        except ValueError as error:
            raise ValueError(f"{name} must hold finite numbers: {error}") from None

    def _learn_target(self, y: np.ndarray, weights: np.ndarray) -> None:
        self._mean = np.asarray(np.average(y, axis=0, weights=weights))
        self._deviation = np.sqrt(np.average((y - self._mean) ** 2, axis=0, weights=weights))
        if not np.isfinite(self._deviation).all():
            raise ValueError("y is too large to square. Divide it by a constant.")

    def _rows(self, table: Table, y: np.ndarray, weights: np.ndarray) -> Rows:
        if y[0].size != self._mean.size:
            raise ValueError(f"y_val has {y[0].size} outputs, but y has {self._mean.size}.")
        kept = weights > 0
        centred = y.reshape(len(y), -1)[kept] - self._mean
        scaled = centred / np.where(self._deviation > 0, self._deviation, 1)
        return Rows(table[kept], scaled.astype(np.float32), weights[kept])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
