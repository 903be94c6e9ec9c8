"""Checks an MLP's X and y: arrays and tables by scikit-learn's rules, and dicts by fastnn's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_X_y, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.dicts import is_dict, with_keys
from .._data.frames import as_table, in_order, names_of
from .._data.labels import require_complete
from .._data.reading import as_inputs, as_rows, check_range, require_same_rows
from .._data.sources import ColumnSource, Source, parts_of
from .._graph.trees import each, leaves
from ..losses import RowLoss

KEPT_DTYPES = (np.float64, np.float32, np.uint8)  # any other becomes the first
ONLY_ROW_LOSS = "which only MLPRegressor(layers=[...], loss=RowLoss(function)) takes"


class DataChecks(BaseEstimator):
    # Columns' names, numbered ones too, which scikit-learn overlooks. For a dict, each part's.
    _input_names: Any = None
    _target_names: Any = None

    if TYPE_CHECKING:  # the subclasses set the parameters

        def __getattr__(self, name: str) -> Any: ...

    def _takes_any_targets(self) -> bool:
        return (
            isinstance(self.loss, RowLoss) and self.layers is not None and not is_classifier(self)
        )

    def _check_rows(self, X: Any, y: Any, reset: bool, suffix: str = "") -> tuple[Any, Any]:
        if reset:
            self._input_names, self._target_names = (
                {} if is_dict(d) else names_of(d) for d in (X, y)
            )
        if is_dict(y) and not self._takes_any_targets():
            raise ValueError(f"y{suffix} is a dict, {ONLY_ROW_LOSS}")
        if isinstance(self._target_names, dict) or (y is None and self._takes_any_targets()):
            X = self._check_X(X, reset, suffix)
            return X, self._check_parts_of_y(y, leaves(X)[0].shape[0], reset, "y" + suffix)

        y = in_order("y" + suffix, y, self._target_names)
        require_complete("y" + suffix, y)
        if isinstance(self._input_names, dict):
            X = self._check_X(X, reset, suffix)
            y = check_X_y(np.zeros((leaves(X)[0].shape[0], 1)), y, multi_output=True)[1]
        else:
            X = self._inputs(X, suffix)
            X, y = validate_data(self, X, y, reset=reset, multi_output=True, **self._input_rules())
        y = y.toarray() if hasattr(y, "toarray") else y
        return X, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _check_X(self, X: Any, reset: bool, suffix: str = "") -> Any:
        if not isinstance(self._input_names, dict):
            return validate_data(self, self._inputs(X, suffix), reset=reset, **self._input_rules())
        if self.layers is None:
            raise ValueError("X is a dict, so the MLP needs layers=[...] that begin with a Module")
        shapes = None if reset else self.model_.input_shape
        source = as_inputs("X" + suffix, X, shapes, self._input_names)
        if reset:
            self._input_names = source.names
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
        return _arrays("X" + suffix, source)

    def _check_parts_of_y(self, y: Any, rows: int, reset: bool, name: str) -> Any:
        if not isinstance(self._target_names, dict):
            return None
        source = as_rows(
            name, y if reset else with_keys(name, y, self._target_names), self._target_names
        )
        require_same_rows(name, source, rows)
        self._target_names = self._target_names or source.names
        return _arrays(name, source)

    def _input_rules(self) -> dict[str, Any]:
        return dict(accept_sparse="csr", dtype=KEPT_DTYPES, allow_nd=self.layers is not None)

    def _inputs(self, X: Any, suffix: str = "") -> Any:
        """Columns that are named by text are left to scikit-learn's own check."""
        if is_dict(X):
            raise ValueError(f"X{suffix} is a dict, but the MLP was fitted to one array or table")
        checked = hasattr(self, "feature_names_in_")
        return as_table(X) if checked else in_order("X" + suffix, X, self._input_names)

    def _checked(self, X: Any) -> Any:
        """Rows to predict, from what the user brings."""
        plain = (  # scikit-learn's checks take longer than a small prediction
            type(X) is np.ndarray
            and hasattr(self, "model_")
            and not hasattr(self, "feature_names_in_")
            and (X.dtype, X.shape[1:]) == (self.model_.dtype, self.model_.input_shape)
            and len(X) > 0
        )
        if not plain:
            check_is_fitted(self)
            X = self._check_X(X, reset=False)
        return X

    def _labels_to_score(self, y: Any) -> Any:
        require_complete("y", y)
        return in_order("y", y, self._target_names)


def _arrays(name: str, source: Source) -> Any:
    """Plain ones, from which rows can be taken."""
    check_range(name, source, np.dtype(np.float64))
    return each(
        lambda part: part.take(slice(None)) if isinstance(part, ColumnSource) else part.array,
        parts_of(source),
    )
