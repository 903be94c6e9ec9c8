"""Takes and joins rows of arrays, tables and dicts of them, keeping the type of each column."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, check_consistent_length

from .._data.dicts import is_dict, with_keys
from .._data.frames import as_table, in_order, names_of
from .._data.labels import require_complete, require_repeats
from .._graph.trees import each, named


def count_rows(X: Any) -> int:
    X = next(iter(X.values())) if is_dict(X) else X
    return X.shape[0] if hasattr(X, "shape") else len(X)


def checked_rows(X: Any, y: Any, estimator: Any = None, suffix: str = "") -> tuple[Any, Any]:
    """`X` and `y`, ready to have rows taken from them."""
    X, y = _indexable("X" + suffix, X), _indexable("y" + suffix, y)
    if is_dict(X) or is_dict(y):
        parts = named("X" + suffix, X) | named("y" + suffix, y)
        lengths = {name: count_rows(part) for name, part in parts.items() if part is not None}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {rows}" for name, rows in lengths.items())
            raise ValueError(f"lengths differ: {listed} rows")
    else:
        check_consistent_length(X, y)
    if estimator is not None and is_classifier(estimator):
        if y is None or is_dict(y):
            raise ValueError(f"a classifier needs one array of labels as y{suffix}")
        require_complete("y" + suffix, y)
        require_repeats("y" + suffix, y)
    return X, y


def _indexable(name: str, data: Any) -> Any:
    if not is_dict(data):
        return data.tocsr() if scipy.sparse.issparse(data) else as_table(data)
    if not (parts := dict(data)):
        raise ValueError(f"{name} is an empty dict")
    for what, part in named(name, parts).items():
        if is_dict(part) or not getattr(
            part, "shape", isinstance(part, list | tuple | range) or _is_arrow(part)
        ):
            raise ValueError(
                f"{what} must hold a row for each sample, not be {type(part).__name__}"
            )
    return each(lambda part: _indexable(name, part), parts)


def layout_of(data: Any) -> Any:
    """The names of its columns, or for a dict, those of each part."""
    return each(names_of, dict(data)) if is_dict(data) else names_of(data)


def in_layout(name: str, data: Any, layout: Any) -> Any:
    """With the keys and columns of the data that `layout` is from, and in their order."""
    if isinstance(layout, dict):
        parts = with_keys(name, data, layout)
        return {key: in_order(f"{name}[{key!r}]", parts[key], layout[key]) for key in layout}
    if is_dict(data):
        raise ValueError(f"{name} is a dict, but the training data is not")
    return in_order(name, data, layout)


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.startswith("pyarrow")


def take(data: Any, rows: np.ndarray) -> Any:
    if data is None or is_dict(data):
        return data and each(lambda part: take(part, rows), data)
    takes_rows = _is_arrow(data) or type(data).__module__.startswith("pandas")
    return data.take(rows) if takes_rows else _safe_indexing(data, rows)


class _DictRows:
    """Lets scikit-learn's loops count and take the rows of a dict, as they would an array's."""

    def __init__(self, parts: dict[str, Any]) -> None:
        self.parts, self.shape = parts, (count_rows(parts),)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> _DictRows:
        rows = index[0] if isinstance(index, tuple) else index
        return _DictRows(take(self.parts, np.arange(len(self))[rows]))


def from_scikit_learn(data: Any) -> Any:
    return data.parts if isinstance(data, _DictRows) else data


def for_scikit_learn(data: Any) -> Any:
    """Its loops take rows from Arrow data from version 1.7 on."""
    if is_dict(data):
        return _DictRows(data)
    return data.to_pandas() if _is_arrow(data) and sklearn.__version__.startswith("1.6.") else data


def stack(name: str, first: Any, second: Any) -> Any:
    """The rows of `second`, which is called `name`, below those of `first`."""
    if first is None:
        return None
    second = in_layout(name, second, layout_of(first))
    if is_dict(first):
        return {key: stack(f"{name}[{key!r}]", first[key], second[key]) for key in first}
    if scipy.sparse.issparse(first):
        return scipy.sparse.vstack([first, second], format="csr")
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
