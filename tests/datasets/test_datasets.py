"""Toy problems against their own samples and closed forms; IDX files as people bring them."""

import gzip
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from fastnn import datasets

REGRESSION = [datasets.Sine(periods=2), datasets.Linear(correlation=0.5), datasets.Friedman()]
TWO_CLASSES = [datasets.Moons(), datasets.Circles(), datasets.Spirals(noise=0.1), datasets.Xor()]
CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}
USUAL = (
    "train-images-idx3-ubyte train-labels-idx1-ubyte t10k-images-idx3-ubyte t10k-labels-idx1-ubyte"
)
IMAGES = np.arange(5 * 2 * 3, dtype=np.uint8).reshape(5, 2, 3) * 8
LABELS = np.array([3, 1, 4, 1, 5], dtype=np.uint8)


def named(problem):
    return type(problem).__name__


@pytest.mark.parametrize("problem", REGRESSION, ids=named)
def test_labels_scatter_around_the_truth_by_the_stated_noise(problem):
    X, y = problem.sample(0, rows=20_000)
    residuals = y - problem.truth(X)
    assert abs(residuals.mean()) < 4 * problem.noise / np.sqrt(len(y))
    assert residuals.std() == pytest.approx(problem.noise, rel=0.02)


def test_true_functions_at_known_points():
    assert datasets.Sine().truth([[0.5], [-0.5], [0]]) == pytest.approx([1, -1, 0])
    assert datasets.Linear(weights=[1, 2], intercept=3).truth([[10, 100]]) == [213]
    make_friedman1 = pytest.importorskip("sklearn.datasets").make_friedman1
    X, y = make_friedman1(random_state=0)
    assert datasets.Friedman().truth(X) == pytest.approx(y)


def test_linear_columns_have_the_stated_correlation():
    X, _ = datasets.Linear(weights=(1, 1, 1), correlation=0.8).sample(0, rows=20_000)
    assert np.cov(X.T) == pytest.approx(0.8 + 0.2 * np.eye(3), abs=0.03)


@pytest.mark.parametrize("problem", TWO_CLASSES, ids=named)
def test_true_probabilities_are_calibrated(problem):
    X, y = problem.sample(0, rows=10_000)
    p = problem.truth(X)
    for low in (0, 0.25, 0.5, 0.75):
        rows = (low <= p) & (p <= low + 0.25)
        assert rows.sum() > 100
        assert abs((y - p)[rows].sum()) < 4 * np.sqrt((p * (1 - p))[rows].sum())


def test_xor_probability_has_its_closed_form():
    X, _ = datasets.Xor().sample(0)
    expected = (1 - np.tanh(X / 0.5**2).prod(axis=1)) / 2
    assert datasets.Xor(noise=0.5).truth(X) == pytest.approx(expected)


def test_probabilities_are_finite_far_away_and_without_noise():
    assert np.isfinite(datasets.Moons().truth([[1e6, -1e6]])).all()
    clean = datasets.Spirals(noise=0)
    X, y = clean.sample(0)
    assert np.array_equal(clean.best_class(X), y)


@pytest.mark.parametrize("problem", REGRESSION + TWO_CLASSES, ids=named)
def test_methods_survive_pickling_and_draws_follow_the_generator(problem):
    sample, truth = pickle.loads(pickle.dumps((problem.sample, problem.truth)))
    rng = np.random.default_rng(3)
    X, y = sample(rng)
    assert X.shape == (problem.rows, problem.features)
    assert np.array_equal(y, problem.sample(3)[1])
    assert np.array_equal(truth(X), problem.truth(X.tolist()))
    assert not np.array_equal(X, sample(rng)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.Moons(rows=0), "rows must be at least 1"),
        (lambda: datasets.Sine(noise=-1), "noise must not be negative"),
        (lambda: datasets.Linear(weights=[]), "a number for each column"),
        (lambda: datasets.Linear(correlation=1), "correlation"),
        (lambda: datasets.Sine().truth([1, 2]), r"shape \(rows, 1\)"),
    ],
)
def test_impossible_problems_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_digits_are_scaled_stratified_and_repeatable():
    X, y, X_test, y_test = datasets.load_digits()
    assert (X.shape, X_test.shape, X.dtype, X.max()) == ((1347, 64), (450, 64), np.float32, 1)
    assert np.bincount(y_test) == pytest.approx(np.bincount(y) / 3, abs=1)
    images = datasets.load_digits(flatten=False).X_train
    assert np.array_equal(images, X.reshape(-1, 8, 8, 1))


def idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, CODES[array.dtype.name], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write(folder, names=USUAL, pack=bytes):
    for name, array in zip(names.split(), (IMAGES, LABELS, IMAGES[3:], LABELS[3:]), strict=True):
        (folder / name).write_bytes(pack(idx(array)))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    array=arrays.arrays(st.sampled_from(list(CODES)), arrays.array_shapes(min_side=0, max_dims=4)),
    pack=st.sampled_from([bytes, gzip.compress]),
    cut=st.integers(1, 100),
)
def test_any_array_is_read_back_and_any_cut_is_noticed(tmp_path_factory, array, pack, cut):
    path = tmp_path_factory.getbasetemp() / "array.idx"
    path.write_bytes(pack(idx(array)))
    np.testing.assert_array_equal(datasets.read_idx(path), array, strict=True)
    path.write_bytes(pack(idx(array))[:-cut])
    with pytest.raises(ValueError, match="array.idx"):
        datasets.read_idx(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "names",
    [
        USUAL,
        USUAL.replace("ubyte", "ubyte.gz"),
        USUAL.replace("-idx", ".idx"),
        USUAL.replace("-", "_").upper(),
        " ".join("emnist-digits-" + name for name in USUAL.replace("t10k", "test").split()),
        "train_images.idx train_labels.idx test_images.idx test_labels.idx",
    ],
)
def test_usual_spellings_give_the_same_data(tmp_path, names, pack):
    write(tmp_path, names, pack)
    (tmp_path / ("._" + names.split()[0])).write_bytes(b"left by macOS")
    X, y, X_test, y_test = datasets.load_idx(str(tmp_path))
    np.testing.assert_array_equal(X, (IMAGES.reshape(5, 6) / 255).astype("float32"), strict=True)
    assert np.array_equal(X_test, X[3:])
    assert (y.tolist(), y_test.tolist()) == ([3, 1, 4, 1, 5], [1, 5])


def test_images_as_stored_beside_their_packed_copies(tmp_path):
    write(tmp_path)
    write(tmp_path, USUAL.replace("ubyte", "ubyte.gz"), gzip.compress)
    X = datasets.load_idx(tmp_path, flatten=False, scale=False).X_train
    np.testing.assert_array_equal(X, IMAGES[..., None], strict=True)


def test_a_prefix_chooses_between_data_sets(tmp_path):
    for prefix in ("digits-", "letters-"):
        write(tmp_path, " ".join(prefix + name for name in USUAL.split()))
    (tmp_path / "letters-t10k-labels-idx1-ubyte").write_bytes(idx(LABELS[:2]))
    with pytest.raises(ValueError, match="prefix=.*digits-.*letters-"):
        datasets.load_idx(tmp_path)
    assert datasets.load_idx(tmp_path, prefix="letters").y_test.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("which", "content", "message"),
    [
        (0, b"", "it is empty"),
        (0, b"<!DOCTYPE html><title>404</title>", "not an IDX file.*DOCTYPE"),
        (0, idx(IMAGES)[:9], "cut short"),
        (0, idx(IMAGES)[:-1], "30 bytes, but only 29"),
        (0, idx(IMAGES) + b"\n", "but more follow"),
        (0, b"\0\0\x08\x03" + b"\xff" * 20, "but only 8"),
        (0, gzip.compress(idx(IMAGES))[:-8] + bytes(8), "damaged gzip"),
        (0, idx(LABELS), "should hold images"),
        (1, idx(IMAGES), "one whole number for each image"),
        (1, idx(LABELS[:4]), "5 images.*4 labels"),
        (2, idx(IMAGES[3:, :1]), r"shape \(2, 3\).*shape \(1, 3\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_with_its_file(tmp_path, which, content, message):
    write(tmp_path)
    (tmp_path / USUAL.split()[which]).write_bytes(content)
    with pytest.raises(ValueError, match=message) as caught:
        datasets.load_idx(tmp_path)
    assert USUAL.split()[which] in str(caught.value)


def test_missing_files_are_named(tmp_path):
    write(tmp_path)
    with pytest.raises(NotADirectoryError, match="give its folder"):
        datasets.load_idx(tmp_path / "t10k-labels-idx1-ubyte")
    (tmp_path / "t10k-labels-idx1-ubyte").unlink()
    with pytest.raises(FileNotFoundError, match="no file of test labels.*holds t10k-images"):
        datasets.load_idx(tmp_path)


@pytest.mark.skipif(not os.environ.get("FASTNN_DATA"), reason="FASTNN_DATA is not set")
def test_mnist_has_its_published_labels_and_mean():
    X, y, X_test, y_test = datasets.load_idx(Path(os.environ["FASTNN_DATA"]) / "mnist")
    assert (X.shape, X_test.shape) == ((60_000, 784), (10_000, 784))
    assert (y[:5].tolist(), y_test[:5].tolist()) == ([5, 0, 4, 1, 9], [7, 2, 1, 0, 4])
    assert X.mean(dtype=np.float64) == pytest.approx(0.1307, abs=1e-4)
