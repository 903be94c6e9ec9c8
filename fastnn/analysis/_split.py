"""Training, validation and test rows."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length

from .._checks import below_one, flag, whole_number
from .._data.dicts import is_dict
from .._data.labels import require_complete
from .._train.splitting import group_stand_ins, held_out_mask
from ._rows import checked_rows, count_rows, take

ROWS_PER_CLASS = 5  # with fewer on average, whole numbers are taken for quantities
FOLDS = {  # by whether there are classes, and groups
    (False, False): model_selection.KFold,
    (True, False): model_selection.StratifiedKFold,
    (False, True): model_selection.GroupKFold,
    (True, True): model_selection.StratifiedGroupKFold,
}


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
    y: Any = None,
    *,
    validation: float = 0.2,
    test: float = 0.2,
    stratify: bool | None = None,
    groups: Any = None,
    seed: int = 0,
) -> ThreeWaySplit:
    """Deals the rows at random into a training, a validation and a test set.

    `validation` and `test` are shares of all rows, or counts; `validation=0.01, test=0` is 99:1.
    With `stratify`, each part has the classes in the same proportions, as nearly as whole rows
    allow, and every class keeps a row for training. None stratifies if `y` looks like classes.
    The test rows do not depend on `validation`. X and y may be dicts of arrays, and y None.

    `groups` has a label for each row, such as its patient. Whole groups are then dealt, and the
    shares and counts are those of groups.
    """
    X, y = checked_rows(X, y)
    parts = split_rows(X, y, validation, test, stratify, as_groups(groups, X), seed)
    return ThreeWaySplit(*(take(data, rows) for rows in parts for data in (X, y)))


def as_groups(groups: Any, X: Any) -> np.ndarray | None:
    """Each row's group, as a number from 0."""
    if groups is None:
        return None
    check_consistent_length(range(count_rows(X)), groups)
    require_complete("groups", groups)
    labels = np.asarray(groups)
    if labels.size != len(labels) or np.any(labels != labels):
        raise ValueError("groups must hold one label for each row, and no NaN")
    return _numbered("groups", labels.ravel())


def split_rows(
    X: Any, y: Any, validation: float, test: float, stratify: bool | None, groups: Any, seed: int
) -> list[np.ndarray]:
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    if y is None or is_dict(y):
        if stratify:
            raise ValueError("to stratify, y must be one array, with a class label for each row")
        y = np.zeros(count_rows(X))
    classes = _classes(y, stratify)
    if groups is None:
        return _deal(classes, validation, test, "row", rng)
    stand_ins = group_stand_ins(classes, groups)
    parts = _deal(_classes(take(y, stand_ins), stratify), validation, test, "group", rng)
    return [rng.permutation(np.flatnonzero(np.isin(groups, part))) for part in parts]


def _deal(
    classes: np.ndarray, validation: float, test: float, unit: str, rng: np.random.Generator
) -> list[np.ndarray]:
    n, kinds = len(classes), classes.max(initial=0) + 1
    counts = _count("test", test, n, unit), _count("validation", validation, n, unit)
    if sum(counts) + kinds > n:
        raise ValueError(
            f"{counts[1]} validation and {counts[0]} test {unit}s of {n} leave too few for training"
            + f", which needs a {unit} of each of {kinds} classes; if y does not hold classes, "
            "convert it to numbers or give stratify=False" * bool(kinds > 1)
        )
    left, parts = np.arange(n), list[np.ndarray]()
    for count in counts:
        mask = held_out_mask(classes[left], count, rng)
        left, parts = left[~mask], [rng.permutation(left[mask]), *parts]
    return [rng.permutation(left), *parts]


def in_proportion(splits: Any, y: Any, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Shuffles each training set so that any first part of it has all classes, in proportion."""
    every_class, rng, mixed = _classes(y, True), np.random.default_rng(seed), []
    for rows, held_out in splits:
        rows = rng.permutation(np.arange(len(every_class))[rows])
        rows = rows[np.argsort(every_class[rows], kind="stable")]
        classes = every_class[rows]
        place_in_class = np.arange(len(rows)) - np.searchsorted(classes, classes)
        order = np.argsort(place_in_class / np.bincount(classes)[classes], kind="stable")
        mixed.append((rows[order], held_out))
    return mixed


def fewer_rows(rows: np.ndarray, count: int, y: Any, stratify: bool, seed: int) -> np.ndarray:
    """`count` of these rows at random, or one of each class if that is more."""
    classes = _classes(y, True)[rows] if stratify else np.zeros(len(rows), int)
    rng = np.random.default_rng(seed)
    return np.asarray(rows)[~held_out_mask(classes, max(0, len(rows) - count), rng)]


def _count(name: str, size: float, total: int, unit: str) -> int:
    if isinstance(size, Integral):
        return whole_number(name, size, 0)
    count = round(below_one(name, size) * total)
    if size and not count:
        raise ValueError(f"{name}={size} of {total} {unit}s is less than one {unit}")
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
    require_complete("y", y)
    classes, most = _numbered("y", labels), max(2, len(labels) / ROWS_PER_CLASS)
    is_quantity = labels.dtype.kind in "iuf" and classes.max(initial=0) + 1 > most
    return unstratified if is_quantity and not stratify else classes


def _numbered(name: str, labels: np.ndarray) -> np.ndarray:
    try:
        return np.unique(labels, return_inverse=True)[1]
    except TypeError:
        raise ValueError(f"{name} mixes text with numbers") from None


def has_classes(estimator: Any, y: Any) -> bool:
    return is_classifier(estimator) and np.shape(y)[1:] in ((), (1,))


def as_folds(cv: Any, estimator: Any, X: Any, y: Any, groups: Any, seed: int) -> Any:
    """A splitter. Unlike scikit-learn's default, k folds are shuffled: tables often come sorted."""
    grouped = groups is not None
    if isinstance(cv, Integral):
        folds = FOLDS[has_classes(estimator, y), grouped]
        cv = folds(whole_number("cv", cv, 2), shuffle=True, random_state=seed)
    elif isinstance(cv, str) and cv == "loo":
        cv = model_selection.LeaveOneGroupOut() if grouped else model_selection.LeaveOneOut()
    elif isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(f'cv must be a number of folds, "loo", a splitter or splits; not {cv!r}')
    cv = model_selection.check_cv(cv)
    if not grouped:
        return cv
    # With few groups, stratifying can leave a fold empty.
    splits = [(rows, val) for rows, val in cv.split(X, y, groups) if len(val)]
    if any(np.isin(groups[val], groups[rows]).any() for rows, val in splits):
        raise ValueError(
            "the rows of one group are in both a training and its validation set; give cv a "
            "number or a splitter that keeps groups whole, such as GroupKFold"
        )
    return model_selection.check_cv(splits)
