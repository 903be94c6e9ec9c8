"""The steps of `fit` that the tabular classifier and regressor share."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from ._table import Schema, Table
from ._table_cells import label_of
from ._tabular_ensemble import deal_folds, fit_ensemble
from ._tabular_network import RECIPES, Recipe, Rows

FEWEST_ROWS = 4


class TabularEstimator(BaseEstimator):
    """What the classifier and the regressor share: everything but the meaning of `y`."""

    _loss: str

    def __init__(
        self,
        *,
        n_estimators: int = 5,
        numeric_encoding: str = "auto",
        max_epochs: int | None = None,
        categorical_features: Iterable[Hashable] | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.numeric_encoding = numeric_encoding
        self.max_epochs = max_epochs
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Learn how to read the columns of `X`, and train the ensemble.

        `X` is a pandas or polars DataFrame, or a 2-D array. Rows of `X`, `y` and `sample_weight`
        are paired by position. Each network validates on its own random part of the rows, unless
        `X_val` and `y_val` are given; give them when rows are ordered in time or come in groups.
        """
        # A failure half way must not leave the new columns beside the old networks.
        draft = copy.copy(self)
        draft._fit(X, y, sample_weight, X_val, y_val)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any) -> None:
        recipes = self._check_parameters()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")

        @functools.cache
        def checked(count: int) -> tuple[np.ndarray, np.ndarray]:
            target = self._check_target(y, "y", count)
            weights = weights_of_mean_one(sample_weight, count)
            self._learn_target(target, weights)
            return target, weights

        def evidence(count: int) -> tuple[np.ndarray, np.ndarray]:
            target, weights = checked(count)
            positions = Table(np.arange(count)[:, None], np.empty((count, 0)))
            rows = self._rows(positions, target, weights)
            kept = rows.table.numbers[:, 0]
            targets, weights = np.zeros((count, rows.targets.shape[1])), np.zeros(count)
            targets[kept], weights[kept] = rows.targets, rows.weights
            return targets, weights

        self._schema = Schema(X, self.categorical_features, type(self).__name__, evidence)
        table = self._schema.read(X)
        rows = self._rows(table, *checked(len(table)))
        if len(rows) < FEWEST_ROWS:
            raise ValueError(
                f"X has {len(rows)} sample(s) with a weight above zero, but training and "
                f"validation need at least {FEWEST_ROWS}."
            )

        rng = check_random_state(self.random_state)
        if X_val is None:
            masks = deal_folds(self._strata(rows), self.n_estimators, rng)
        else:
            table = self._schema.read(X_val)
            y_val = self._check_target(y_val, "y_val", len(table))
            held_out = self._rows(table, y_val, np.ones(len(table)))
            masks = [np.arange(len(rows) + len(held_out)) >= len(rows)] * self.n_estimators
            rows = rows.followed_by(held_out)
        self._ensemble = fit_ensemble(
            rows,
            masks,
            recipes,
            loss=self._loss,
            seeds=itertools.count(rng.randint(2**31)),
            verbose=self.verbose,
        )
        self._publish()

    def _check_parameters(self) -> list[Recipe]:
        """Return the recipes that the parameters ask for."""
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        if self.max_epochs is not None:
            check_scalar(self.max_epochs, "max_epochs", Integral, min_val=1)
        choices = ["auto", *(recipe.name for recipe in RECIPES)]
        if self.numeric_encoding not in choices:
            raise ValueError(
                f"numeric_encoding must be one of {choices}, not {self.numeric_encoding!r}."
            )
        return [
            dataclasses.replace(recipe, epochs=self.max_epochs)
            for recipe in RECIPES
            if self.numeric_encoding in ("auto", recipe.name)
        ]

    def _publish(self) -> None:
        names = self._schema.names
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        self.column_kinds_ = {column.name: column.kind for column in self._schema.columns}
        self.encoding_weights_ = dict(self._ensemble.shares)
        members = [member for group in self._ensemble.members.values() for member in group]
        self.models_ = [member.model for member in members]
        self.histories_ = [member.history for member in members]

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._ensemble.predict(self._schema.read(X))

    def _check_target(self, y: Any, name: str, rows: int) -> np.ndarray:
        """Return `y` as an array, or say what is wrong with it."""
        raise NotImplementedError

    def _learn_target(self, y: np.ndarray, weights: np.ndarray) -> None:
        raise NotImplementedError

    def _rows(self, table: Table, y: np.ndarray, weights: np.ndarray) -> Rows:
        """Return the rows that count, with `y` as the networks see it."""
        raise NotImplementedError

    def _strata(self, rows: Rows) -> np.ndarray:
        return np.zeros(len(rows), dtype=int)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def target_array(y: Any, name: str, rows: int) -> np.ndarray:
    # NumPy would turn a NaN in a list of strings into the label "nan".
    array = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if isinstance(y, str):
        raise ValueError(
            f"{name} must hold the targets, not a column's name: pass table[{y!r}], and drop that "
            "column from the features."
        )
    if array.ndim == 0 or len(array) != rows:
        raise ValueError(f"{name} has shape {array.shape}, but its table has {rows} rows.")
    if array.dtype == object:
        gaps = np.array([not isinstance(v, str) and not label_of(v) for v in array.flat])
    else:
        gaps = array != array
    if gaps.any():
        row = np.argwhere(gaps.reshape(array.shape))[0, 0]
        raise ValueError(
            f"{name} contains NaN or other missing values, first in row {row}. Drop those rows."
        )
    return array


def weights_of_mean_one(weights: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    """Return weights with a mean of 1."""
    if weights is None:
        return np.ones(rows)
    weights = check_array(weights, dtype=np.float64, ensure_2d=False, input_name=name)
    if weights.shape != (rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but X has {rows} rows.")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(f"{name} must have no negative weights, and not all weights zero.")
    return weights / weights.mean()
