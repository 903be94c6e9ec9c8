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

from .._data.frames import Names, columns_of, positions_of

_PRINTED_GAPS = frozenset({"None", "nan", "NaN", "NaT", "<NA>"})
# "None" and "null" are left out: as text, they are the names of ordinary classes.
_WRITTEN_GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL"})
_AS_GIVEN = 'To keep the labels as they are, give y a categorical dtype: y.astype("category").'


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
    if np.ma.isMaskedArray(y):
        gaps |= np.ma.getmaskarray(y)
    gaps = gaps.reshape(rows, -1).any(axis=1)
    for series in _series_in(y):  # as an array, Arrow's categories have their gaps filled
        gaps |= series.is_null().to_numpy()
    if gaps.any():
        raise ValueError(
            f"{name} contains NaN or other missing values, first in row {gaps.argmax()}. "
            "Drop those rows."
        )
    return array


def class_labels(y: Any, name: str, rows: int) -> np.ndarray:
    """Return `y` as a vector of labels of one type."""
    labels = column_or_1d(target_array(y, name, rows), warn=True)
    if labels.dtype == object:
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"{name} mixes text with other labels. Convert it to one type.")
        if not isinstance(labels[0], str):  # integers or booleans held as objects
            labels = np.array(labels.tolist())
    if not isinstance(labels[0], str):
        check_classification_targets(labels)
    return labels


def check_spelling(y: Any, labels: list[Any]) -> None:
    """Refuse text among the distinct `labels` of `y` that is a gap, or another label misspelt."""
    if not isinstance(labels[0], str) or _is_categorical(y):
        return
    all_are_codes = all(re.fullmatch("[A-Z]{2}", label) for label in labels)  # NA, EU, AS
    spellings: dict[str, str] = {}
    for label in labels:
        if label.strip() in _WRITTEN_GAPS and not all_are_codes:
            raise ValueError(
                f"y has the label {label!r}, which looks like a missing value. Drop those "
                f"rows. {_AS_GIVEN}"
            )
        plain = " ".join(unicodedata.normalize("NFC", label).casefold().split())
        if (first := spellings.setdefault(plain, label)) != label:
            raise ValueError(
                f"y has the labels {first!r} and {label!r}, which differ only in case, "
                "spacing or encoding. If they are one class, spell them alike, as "
                f"y.str.strip().str.lower() does. {_AS_GIVEN}"
            )


def column_names(y: Any) -> Names | None:
    return columns_of("y", y)[0] if _is_frame(y) else None


def in_order_of(wanted: Names | None, y: Any, name: str) -> Any:
    """Return the `wanted` columns of `y`. Without names on both sides, return `y` as it is."""
    if not _is_frame(y):
        return y
    names, columns = columns_of(name, y)
    positions = positions_of(wanted, names, name)
    return y if positions is None else np.column_stack([columns[i] for i in positions])


def group_numbers(groups: Any, rows: int) -> np.ndarray:
    """Return a number for each row's group. With no groups, every row is one."""
    if groups is None:
        return np.arange(rows)
    numbers: dict[Hashable, int] = {}
    labels = target_array(groups, "groups", rows).reshape(rows, -1).tolist()
    return np.array([numbers.setdefault(tuple(label), len(numbers)) for label in labels])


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


def _is_frame(y: Any) -> bool:
    return hasattr(type(y), "columns")


def _series_in(y: Any) -> list[Any]:
    """Return the columns of a Series or DataFrame of any library, and none for an array."""
    columns = columns_of("y", y)[1] if _is_frame(y) else [y]
    wrapped = [nw.from_native(column, allow_series=True, pass_through=True) for column in columns]
    return [series for series in wrapped if isinstance(series, nw.Series)]


def _is_categorical(y: Any) -> bool:
    bare = hasattr(y, "categories") or hasattr(y, "dictionary")  # arrays that narwhals leaves
    return bare or any(series.dtype in (nw.Categorical, nw.Enum) for series in _series_in(y))
