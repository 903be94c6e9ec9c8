"""Labelled images, split for training and testing. Nothing here uses the network."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._checks import flag
from ._idx import find_idx, read_idx


class Split(NamedTuple):
    """Training and test rows. Unpack it, or use the names."""

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def __repr__(self) -> str:
        shapes = (f"{name}: {array.shape}" for name, array in self._asdict().items())
        return f"Split({', '.join(shapes)})"


def load_digits(*, flatten: bool = True, test_size: float = 0.25, seed: int = 0) -> Split:
    """The 1,797 handwritten digits that come with scikit-learn (Alpaydin and Kaynak, UCI).

    Pixels are float32 in [0, 1]. A row is 64 pixels, or without `flatten` an 8×8×1 image.
    `test_size` is a share or a count; the split is stratified and depends only on `seed`.
    """
    from sklearn import datasets, model_selection

    X, y = datasets.load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32).reshape((-1, 64) if flag("flatten", flatten) else (-1, 8, 8, 1))
    X_train, X_test, y_train, y_test = model_selection.train_test_split(
        X, y.astype(np.int64), test_size=test_size, random_state=seed, stratify=y
    )
    return Split(X_train, y_train, X_test, y_test)


def load_idx(
    folder: str | os.PathLike[str], *, flatten: bool = True, scale: bool = True, prefix: str = ""
) -> Split:
    """MNIST, Fashion-MNIST or any other folder with four IDX files, gzipped or not.

    Names say "train", or "t10k" or "test", and then "images" or "labels", as in
    `train-images-idx3-ubyte.gz` or `t10k-labels.idx1-ubyte`. Where a folder holds several data
    sets, `prefix` picks the names that start with it.

    With `scale`, X is float32, and unsigned bytes are divided by 255; without it, X is as stored.
    A row is flat, or without `flatten` an image with its channels last. Labels are int64.
    """
    flatten, scale = flag("flatten", flatten), flag("scale", scale)
    folder = Path(folder).expanduser()
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file: give its folder, or use read_idx")
    train, test = (
        [find_idx(folder, prefix, part, kind) for kind in ("images", "labels")]
        for part in ("train", "test")
    )
    (X_train, y_train), (X_test, y_test) = _read_pair(*train), _read_pair(*test)
    if (X_train.shape[1:], X_train.dtype) != (X_test.shape[1:], X_test.dtype):
        raise ValueError(
            f"{train[0]} holds {X_train.dtype} images of shape {X_train.shape[1:]}, but "
            f"{test[0].name} holds {X_test.dtype} images of shape {X_test.shape[1:]}"
        )
    return Split(
        _as_rows(X_train, flatten, scale), y_train, _as_rows(X_test, flatten, scale), y_test
    )


def _read_pair(images: Path, labels: Path) -> tuple[np.ndarray, np.ndarray]:
    X, y = read_idx(images), read_idx(labels)
    if X.ndim < 2:
        raise ValueError(f"{images} should hold images, but has shape {X.shape}, like labels")
    if y.shape[1:] not in ((), (1,)) or y.dtype.kind == "f":
        raise ValueError(
            f"{labels} should hold one whole number for each image, but holds {y.dtype} of shape "
            f"{y.shape}; read_idx reads it as it is"
        )
    if len(X) != len(y):
        raise ValueError(f"{images} has {len(X):,} images, but {labels.name} has {len(y):,} labels")
    return X, y.ravel().astype(np.int64)


def _as_rows(X: np.ndarray, flatten: bool, scale: bool) -> np.ndarray:
    if scale:
        X = np.divide(X, 255 if X.dtype == np.uint8 else 1, dtype=np.float32)
    if flatten:
        return X.reshape(len(X), math.prod(X.shape[1:]))
    return X[..., None] if X.ndim == 3 else X
