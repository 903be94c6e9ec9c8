"""Training, validation and test rows."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, indexable

from .._checks import below_one, flag, whole_number
from .._splitting import held_out_mask
from ._truth import count_rows

ROWS_PER_CLASS = 5  # with fewer on average, whole numbers are taken for quantities


class ThreeWaySplit(NamedTuple):
    """Unpack it, or use the names. Each part has the type of the data it came from."""

    X_train: Any
    y_train: Any
    X_val: Any
    y_val: Any
    X_test: Any
    y_test: Any

    def __repr__(self) -> str:
        train, val, test = map(count_rows, self[::2])
        return f"ThreeWaySplit({train} training, {val} validation and {test} test rows)"


def split(
    X: Any,
    y: Any,
    *,
    validation: float = 0.2,
    test: float = 0.2,
    stratify: bool | None = None,
    seed: int = 0,
) -> ThreeWaySplit:
    """Deals the rows at random into a training, a validation and a test set.

    `validation` and `test` are shares of all rows, or counts; `validation=0.01, test=0` is 99:1.
    With `stratify`, each part has the classes in the same proportions, as nearly as whole rows
    allow, and every class keeps a row for training. None stratifies if `y` looks like classes.
    The test rows do not depend on `validation`.
    """
    X, y = indexable(X, y)
    parts = split_rows(y, validation, test, stratify, seed)
    return ThreeWaySplit(*(_safe_indexing(data, rows) for rows in parts for data in (X, y)))


def split_rows(
    y: Any, validation: float, test: float, stratify: bool | None, seed: int
) -> list[np.ndarray]:
    n, rng = count_rows(y), np.random.default_rng(whole_number("seed", seed, 0))
    counts = _count("test", test, n), _count("validation", validation, n)
    classes = _classes(y, stratify)
    if sum(counts) + classes.max(initial=0) + 1 > n:
        raise ValueError(
            f"{counts[1]} validation and {counts[0]} test rows of {n} leave too few for training"
            + ", which needs a row of each class" * bool(classes.any())
        )
    left, parts = np.arange(n), list[np.ndarray]()
    for count in counts:
        mask = held_out_mask(classes[left], count, rng)
        left, parts = left[~mask], [rng.permutation(left[mask]), *parts]
    return [rng.permutation(left), *parts]


def fewer_rows(rows: np.ndarray, count: int, y: Any, stratify: bool, seed: int) -> np.ndarray:
    """`count` of these rows at random, or one of each class if that is more."""
    classes, rng = _classes(y, stratify)[rows], np.random.default_rng(seed)
    return np.asarray(rows)[~held_out_mask(classes, max(0, len(rows) - count), rng)]


def _count(name: str, size: float, rows: int) -> int:
    if isinstance(size, Integral):
        return whole_number(name, size, 0)
    count = round(below_one(name, size) * rows)
    if size and not count:
        raise ValueError(f"{name}={size} of {rows} rows is less than one row")
    return count


def _classes(y: Any, stratify: bool | None) -> np.ndarray:
    """Each row's class; all rows are of one class where nothing is stratified."""
    labels, unstratified = np.asarray(y), np.zeros(count_rows(y), int)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if stratify is not None and not flag("stratify", stratify):
        return unstratified
    if labels.ndim != 1 or (labels.dtype.kind == "f" and np.any(labels != np.floor(labels))):
        if stratify:
            raise ValueError("to stratify, y must hold one class label a row")
        return unstratified
    try:
        names, classes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("y has missing labels, or mixes text with numbers") from None
    is_quantity = labels.dtype.kind in "iuf" and len(names) > max(2, len(labels) / ROWS_PER_CLASS)
    return unstratified if is_quantity and not stratify else classes


def has_classes(estimator: Any, y: Any) -> bool:
    return is_classifier(estimator) and np.shape(y)[1:] in ((), (1,))


def as_folds(cv: Any, estimator: Any, y: Any, seed: int) -> Any:
    """Unlike scikit-learn's default, k folds are shuffled: tables often arrive sorted."""
    if isinstance(cv, Integral):
        folds = StratifiedKFold if has_classes(estimator, y) else KFold
        return folds(whole_number("cv", cv, 2), shuffle=True, random_state=seed)
    if isinstance(cv, str) and cv == "loo":
        return LeaveOneOut()
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(f'cv must be a number of folds, "loo", a splitter or splits; not {cv!r}')
    return check_cv(cv)
