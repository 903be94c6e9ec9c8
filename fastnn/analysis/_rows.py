"""Takes and joins rows of arrays and tables, keeping the type of each column."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, check_consistent_length

from .._data.frames import as_table, in_order, names_of
from .._data.labels import require_complete, require_repeats


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def checked_rows(X: Any, y: Any, estimator: Any = None, suffix: str = "") -> tuple[Any, Any]:
    """`X` and `y`, ready to have rows taken from them."""
    X, y = (data.tocsr() if scipy.sparse.issparse(data) else as_table(data) for data in (X, y))
    check_consistent_length(X, y)
    if estimator is not None and is_classifier(estimator):
        require_complete("y" + suffix, y)
        require_repeats("y" + suffix, y)
    return X, y


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.startswith("pyarrow")


def take(data: Any, rows: np.ndarray) -> Any:
    takes_rows = _is_arrow(data) or type(data).__module__.startswith("pandas")
    return data.take(rows) if takes_rows else _safe_indexing(data, rows)


def for_scikit_learn(data: Any) -> Any:
    """Its loops take rows from Arrow data from version 1.7 on."""
    return data.to_pandas() if _is_arrow(data) and sklearn.__version__.startswith("1.6.") else data


def stack(name: str, first: Any, second: Any) -> Any:
    """The rows of `second`, which is called `name`, below those of `first`."""
    if scipy.sparse.issparse(first):
        return scipy.sparse.vstack([first, second], format="csr")
    second = in_order(name, second, names_of(first))
    top, bottom = (nw.from_native(x, pass_through=True, allow_series=True) for x in (first, second))
    alike = type(first) is type(second)
    if isinstance(top, nw.DataFrame):
        if not alike or len(top.columns) != len(bottom.columns):
            raise ValueError(f"{name} must be a table like that of the training rows")
        return _stack_tables(top, bottom).to_native()
    if isinstance(top, nw.Series) and alike:
        both = _stack_tables(top.alias("y").to_frame(), bottom.alias("y").to_frame())
        return both["y"].to_native()
    if isinstance(first, list):  # NumPy would turn numbers beside text into text
        return first + (second if alike else np.asarray(second).tolist())
    return np.concatenate([first, second])


def _stack_tables(top: nw.DataFrame, bottom: nw.DataFrame) -> nw.DataFrame:
    """Each library has its own way to widen types; a categorical column stays one."""
    library = nw.get_native_namespace(top)
    bottom = bottom.rename(dict(zip(bottom.columns, top.columns, strict=True)))
    labels = [name for name, dtype in top.schema.items() if dtype in (nw.Categorical, nw.Enum)]
    first, second = top.to_native(), bottom.to_native()
    if top.implementation.is_pyarrow():
        for name in labels:
            if bottom.schema[name] != nw.Categorical:
                position = second.column_names.index(name)
                second = second.set_column(position, name, second[name].dictionary_encode())
        both = library.concat_tables([first, second], promote_options="permissive")
        return nw.from_native(both.unify_dictionaries())
    if top.implementation.is_polars():
        unlike = {
            name: library.String for name in labels if first[name].dtype != second[name].dtype
        }
        both = library.concat([first.cast(unlike), second.cast(unlike)], how="vertical_relaxed")
        return nw.from_native(both.cast(dict.fromkeys(unlike, library.Categorical)))
    both = library.concat([first, second], ignore_index=True)
    for name in labels:
        known, new = first[name].dtype, second[name].astype("category").cat.categories
        categories = known.categories.union(new, sort=False)
        both[name] = both[name].astype(library.CategoricalDtype(categories, known.ordered))
    return nw.from_native(both)
