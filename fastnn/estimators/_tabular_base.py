"""The steps of `fit` that the tabular classifier and regressor share."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._checks import is_ours
from .._compiler import threads
from ..io._estimator_files import save_estimator
from ..io._files import FilePath
from ..io._migration import upgraded_estimator
from ._table import Schema, Table
from ._table_cells import DATE, ZONED_DATE
from ._tabular_blend import fit_ensemble
from ._tabular_copies import merge_copies
from ._tabular_entities import KnownOrNew, find_entities
from ._tabular_folds import NothingToValidateOn, validation_masks
from ._tabular_inputs import Encoder
from ._tabular_lookups import shared_codes
from ._tabular_losses import Objective
from ._tabular_members import RECIPES, Training, choose_epochs
from ._tabular_predictor import Ensemble
from ._tabular_rows import Rows, as_columns, chunks
from ._tabular_targets import group_numbers, weights_of_mean_one
from ._validation_scale import require_same_scale

FEWEST_ROWS = 4


class TabularEstimator(BaseEstimator):
    """What the classifier and the regressor share: everything but the meaning of `y`."""

    _about_y: tuple[str, ...]  # the attributes that `_learn_targets` sets

    def __init__(
        self,
        *,
        n_estimators: int = 8,
        numeric_encoding: str = "auto",
        max_epochs: int | None = None,
        categorical_features: Iterable[Hashable] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.numeric_encoding = numeric_encoding
        self.max_epochs = max_epochs
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Learn how to read the columns of `X`, and train the ensemble.

        `X` is a pandas or polars DataFrame, or a 2-D array. Its rows are paired by position with
        those of `y`, `sample_weight` and `groups`. Each network validates on its own random part
        of the rows. `groups` names each row's entity, such as a patient, when the model is for new
        entities: the rows of one then stay together. When rows are ordered in time, give later
        ones to validate on as `X_val` and `y_val`, weighted by `sample_weight_val`.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        if X_val is None and sample_weight_val is not None:
            raise ValueError("sample_weight_val weighs the rows of X_val, so give X_val and y_val.")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        # A failure half way must not leave the new columns beside the old networks.
        draft = copy.copy(self)
        with self._threads():
            draft._fit(X, y, sample_weight, groups, validation)
        self.__dict__ = draft.__dict__
        return self

    def save(self, path: FilePath) -> None:
        """Write the fitted estimator to a file that `fastnn.load` reads. It holds no code."""
        check_is_fitted(self)
        kind: Any = next(base for base in type(self).__mro__ if is_ours(base))
        names = [*kind._get_param_names(), *self._about_y, "_schema", "_ensemble"]
        attributes = {name: getattr(self, name) for name in names}
        if not isinstance(self.categorical_features, str | None):  # a Series would pass for a dict
            attributes["categorical_features"] = list(self.categorical_features)
        save_estimator(path, kind, attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_estimator(state, isinstance(self, RegressorMixin)))

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, validation: Any) -> None:
        self._check_parameters()
        rows, held_out = self._learn_rows(X, y, sample_weight, groups), None
        if validation is not None:
            held_out = self._validation_rows(*validation)
            self._require_same_scale(rows.table, held_out.table)
        rows = rows[rows.weights > 0]
        if len(rows) < FEWEST_ROWS:
            raise ValueError(
                f"X has {len(rows)} sample(s) with a weight above zero, but training and "
                f"validation need at least {FEWEST_ROWS}."
            )
        rows, rng = merge_copies(rows), check_random_state(self.random_state)
        ensemble = self._train(rows, held_out, rng)
        self._ensemble: Ensemble | KnownOrNew = ensemble
        if groups is None and held_out is None and (found := find_entities(rows)):
            names, entities = found
            with suppress(NothingToValidateOn):  # as when each entity is a class
                for_new = self._train(dataclasses.replace(rows, groups=entities), None, rng)
                self._ensemble = KnownOrNew(names, ensemble, for_new)
        self._schema.keep_labels(shared_codes(codes, rows.groups) for codes in rows.table.codes.T)
        self._publish()

    def _train(self, rows: Rows, held_out: Rows | None, rng: np.random.RandomState) -> Ensemble:
        if held_out is None:
            masks = validation_masks(rows.classes, rows.groups, self.n_estimators, rng)
            splits = ((rows[mask], rows.weights * ~mask) for mask in masks)
        else:
            splits = ((held_out, rows.weights) for _ in range(self.n_estimators))
        encoder, epochs = Encoder(rows), self.max_epochs or choose_epochs(len(rows), rows.outputs)
        training = Training(rows, encoder, encoder.transform(rows.table), self._objective(), epochs)
        kinds = [kind for kind in RECIPES if self.numeric_encoding in ("auto", kind)]
        seed = rng.randint(2**31)
        return fit_ensemble(training, splits, self.n_estimators, kinds, seed, self.verbose)

    def _learn_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
        """Learn how to read `X` and `y`, and return them as read."""

        @functools.cache  # the schema asks first, once it has counted the rows
        def learn_targets(count: int) -> tuple[np.ndarray, np.ndarray]:
            weights = weights_of_mean_one(sample_weight, count, "sample_weight")
            return self._learn_targets(y, weights)

        def evidence(count: int) -> tuple[np.ndarray, np.ndarray]:
            targets, weights = learn_targets(count)
            return as_columns(targets, self._n_outputs), weights

        self._schema = Schema(X, self.categorical_features, type(self).__name__, evidence)
        table = self._schema.read(X)
        targets, weights = learn_targets(len(table))
        return Rows(table, targets, self._n_outputs, weights, group_numbers(groups, len(table)))

    def _validation_rows(self, X_val: Any, y_val: Any, sample_weight_val: Any) -> Rows:
        table = self._schema.read(X_val)
        weights = weights_of_mean_one(sample_weight_val, len(table), "sample_weight_val")
        targets, weights = self._validation_targets(y_val, weights)
        if not weights.any():
            raise ValueError("y_val has only classes of weight zero. Add rows of the others.")
        return Rows(table, targets, self._n_outputs, weights, np.arange(len(table)))[weights > 0]

    def _require_same_scale(self, table: Table, held_out: Table) -> None:
        X, X_val = (np.where(np.isinf(t.numbers), np.nan, t.numbers) for t in (table, held_out))
        if any(column.kind in (DATE, ZONED_DATE) for column in self._schema.columns):
            # A date's sines and cosines would pass for the work of a scaler.
            others = np.any(abs(X) > 1, axis=0) | np.any(abs(X_val) > 1, axis=0)
            X, X_val = X[:, others], X_val[:, others]
        require_same_scale(X, X_val)

    def _check_parameters(self) -> None:
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        if self.max_epochs is not None:
            check_scalar(self.max_epochs, "max_epochs", Integral, min_val=1)
        if self.numeric_encoding not in (choices := ["auto", *RECIPES]):
            raise ValueError(
                f"numeric_encoding must be one of {choices}, not {self.numeric_encoding!r}."
            )
        self._objective()

    def _threads(self) -> AbstractContextManager[None]:
        if self.n_jobs is None:
            return threads.at_most(math.inf)
        if check_scalar(self.n_jobs, "n_jobs", Integral) == 0:
            raise ValueError("n_jobs must be a number of threads, -1 for all, or None; not 0.")
        count = self.n_jobs if self.n_jobs > 0 else threads.get_num_threads() + 1 + self.n_jobs
        return threads.at_most(max(1, count))

    def _publish(self) -> None:
        names = self._schema.names
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        self.column_kinds_ = {column.name: column.kind for column in self._schema.columns}
        self.encoding_weights_ = dict(self._ensemble.shares)
        self.models_ = [model for group in self._ensemble.models.values() for model in group]
        self.histories_ = [model.history for model in self.models_]

    def _outputs(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the ensemble's outputs, for a chunk of rows at a time."""
        check_is_fitted(self)
        table = self._schema.read(X)
        for part in chunks(len(table), self._n_outputs):
            with self._threads():
                outputs = self._ensemble.predict(table[part])
            yield outputs

    @property
    def _n_outputs(self) -> int:
        raise NotImplementedError

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _learn_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Learn how to encode `y`. Return it as the networks see it, and the rows' weights."""
        raise NotImplementedError

    def _validation_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for `y_val`."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
