"""What comes with the table, one entry for each row: targets, weights and groups."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

_PRINTED_GAPS = frozenset({"None", "nan", "NaN", "NaT", "<NA>"})
# "None" and "null" are left out: as text, they are the names of ordinary classes.
_WRITTEN_GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL"})
_AS_GIVEN = 'To keep the labels as they are, give {} a categorical dtype: y.astype("category").'


def target_array(y: Any, name: str, rows: int) -> np.ndarray:
    """Return `y` as an array with `rows` entries and no gaps."""
    if isinstance(y, str):
        raise ValueError(
            f"{name} must hold a value for each row, not a column's name: pass table[{y!r}], and "
            "drop that column from the features."
        )
    # NumPy would turn a NaN in a list of strings into the label "nan".
    array = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if array.ndim == 0 or len(array) != rows:
        raise ValueError(f"{name} has shape {array.shape}, but its table has {rows} rows.")
    if array.dtype == object:
        is_gap = np.vectorize(lambda v: not isinstance(v, str) and str(v) in _PRINTED_GAPS, [bool])
        gaps = is_gap(array)
    else:
        gaps = array != array
    gaps = (gaps | np.ma.getmask(y) if np.ma.isMaskedArray(y) else gaps).reshape(rows, -1).any(1)
    for series in _series_in(y):  # as an array, Arrow's categories have their gaps filled
        gaps |= series.is_null().to_numpy()
    if gaps.any():
        raise ValueError(
            f"{name} contains NaN or other missing values, first in row {gaps.argmax()}. "
            "Drop those rows."
        )
    return array


def class_labels(y: Any, name: str, rows: int) -> np.ndarray:
    """Return `y` as a vector of labels, none of which is a gap or a misspelling of another."""
    labels = column_or_1d(target_array(y, name, rows), warn=True)
    if labels.dtype == object:
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"{name} mixes text with other labels. Convert it to one type.")
        if not isinstance(labels[0], str):  # integers or booleans held as objects
            labels = np.array(labels.tolist())
    if not isinstance(labels[0], str):
        check_classification_targets(labels)
    elif not _is_categorical(y):
        _check_spelling(list(dict.fromkeys(labels.tolist())), name)
    return labels


def _check_spelling(labels: list[str], name: str) -> None:
    all_are_codes = all(re.fullmatch("[A-Z]{2}", label) for label in labels)  # NA, EU, AS
    spellings: dict[str, str] = {}
    for label in labels:
        if label.strip() in _WRITTEN_GAPS and not all_are_codes:
            raise ValueError(
                f"{name} has the label {label!r}, which looks like a missing value. Drop those "
                f"rows. {_AS_GIVEN.format(name)}"
            )
        plain = " ".join(unicodedata.normalize("NFC", label).casefold().split())
        if (first := spellings.setdefault(plain, label)) != label:
            raise ValueError(
                f"{name} has the labels {first!r} and {label!r}, which differ only in case, "
                "spacing or encoding. If they are one class, spell them alike, as "
                f"y.str.strip().str.lower() does. {_AS_GIVEN.format(name)}"
            )


def column_names(y: Any) -> list[Hashable] | None:
    """Return the names of a DataFrame's columns, if there are several to confuse."""
    names = [series.name for series in _series_in(y)]
    return names if len(names) > 1 else None


def in_order_of(names: list[Hashable] | None, y: Any, name: str) -> Any:
    """Return the columns of `y` that have these names. Without names on both sides, all of `y`."""
    columns = {series.name: series for series in _series_in(y)}
    if names is None or len(columns) < 2:
        return y
    if not all(wanted in columns for wanted in names):
        raise ValueError(
            f"{name} has the columns {list(columns)}, but the targets in training were {names}. "
            "Rename them, or pass an array to pair them by position."
        )
    return np.column_stack([columns[wanted].to_list() for wanted in names])


def group_numbers(groups: Any, rows: int) -> np.ndarray:
    """Return a number for each row's group. With no groups, every row is one."""
    if groups is None:
        return np.arange(rows)
    numbers: dict[Hashable, int] = {}
    labels = column_or_1d(target_array(groups, "groups", rows)).tolist()
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def weights_of_mean_one(weights: Any, rows: int, name: str) -> np.ndarray:
    if weights is None:
        return np.ones(rows)
    weights = check_array(weights, dtype=np.float64, ensure_2d=False, input_name=name)
    if weights.shape != (rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but its table has {rows} rows.")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(f"{name} must have no negative weights, and not all weights zero.")
    weights = weights / weights.max()  # so that their sum cannot overflow
    return weights / weights.mean()


def weights_of_classes(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return a weight for each class. `totals` has the summed weights of its rows.

    scikit-learn's `compute_class_weight` takes the label "0" for the number 0.
    """
    if isinstance(class_weight, Mapping):
        by_text = {str(label): weight for label, weight in class_weight.items()}
        found = [class_weight.get(label, by_text.get(str(label))) for label in classes.tolist()]
        unweighted = [weight is None for weight in found]
        if any(unweighted) and unweighted.count(False) < len(class_weight):
            raise ValueError(
                f"class_weight has the keys {list(class_weight)[:5]}, but not the classes "
                f"{classes[unweighted].tolist()[:5]}."
            )
        weights = np.array([1 if weight is None else weight for weight in found])
    elif class_weight is None:
        weights = np.ones(len(classes))
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
    else:
        raise ValueError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}.')
    return weights_of_mean_one(weights, len(classes), "class_weight")


def _series_in(y: Any) -> list[Any]:
    """Return the columns of a Series or DataFrame of any library, and none for an array."""
    data = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(data, nw.DataFrame):
        return list(data.iter_columns())
    return [data] if isinstance(data, nw.Series) else []


def _is_categorical(y: Any) -> bool:
    bare = hasattr(y, "categories") or hasattr(y, "dictionary")  # arrays that narwhals leaves
    return bare or any(series.dtype in (nw.Categorical, nw.Enum) for series in _series_in(y))
