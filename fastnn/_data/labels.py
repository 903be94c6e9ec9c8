"""Checks of labels that must be made before NumPy converts them."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .frames import as_table

MOST_LONE_LABELS = 200  # up to here, one example of each class may be meant


def require_complete(name: str, labels: Any) -> None:
    """NumPy would read an Arrow null as some other label, and NaN in a list of text as "nan"."""
    table = nw.from_native(as_table(labels), pass_through=True, allow_series=True)
    missing = np.zeros(0, bool)
    if isinstance(table, nw.Series | nw.DataFrame):
        columns = [table] if isinstance(table, nw.Series) else table.iter_columns()
        missing = np.any([column.is_null().to_numpy() for column in columns], axis=0)
    if not missing.any() and _may_hide_gaps(labels):
        missing = np.vectorize(_is_missing, [bool])(np.asarray(labels, dtype=object))
    if missing.any():
        raise ValueError(
            f"{name} has missing labels or values (None or NaN), the first in row "
            f"{np.argwhere(missing)[0, 0]}; fill them in or drop those rows"
        )


def _may_hide_gaps(labels: Any) -> bool:
    array = np.asarray(labels)
    is_listed_text = array.dtype.kind == "U" and isinstance(labels, list | tuple)
    return array.ndim > 0 and (array.dtype.kind == "O" or is_listed_text)


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal
        return True


def require_repeats(name: str, labels: Any) -> None:
    """A class for every row would take time and memory that grow with the square of the rows."""
    labels = np.asarray(labels)
    if labels.dtype.kind not in "OUS" or labels.size <= MOST_LONE_LABELS:
        return
    distinct = set(labels.ravel().tolist())
    if len(distinct) > max(MOST_LONE_LABELS, 0.9 * labels.size):
        raise ValueError(
            f"{name} has {len(distinct):,} different labels in {len(labels):,} rows, so it looks "
            "like identifiers, free text or amounts, not classes. Convert amounts to numbers and "
            "use a regressor; if these are classes, number them with LabelEncoder"
        )
