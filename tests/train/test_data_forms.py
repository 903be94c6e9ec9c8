"""Data in every form gives the same bits as a clean array, and is neither changed nor copied."""

import sys
import tracemalloc

import numpy as np
import pytest
from model_helpers import EachEpoch, classifier, fitted, labelled, state
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastnn as nn
from fastnn._data import reading as _data

X = np.random.default_rng(0).integers(0, 4, (50, 5)).astype(np.float32)
y = np.arange(50) % 3


def unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[...] = array
    return raw


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def with_long_indices(array):
    matrix = sparse.csr_array(array)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


def in_pandas(array):
    return pytest.importorskip("pandas").DataFrame(array, index=np.arange(len(array))[::-1])


def in_polars(array):
    return pytest.importorskip("polars").DataFrame(
        {f"x{i}": column for i, column in enumerate(array.reshape(len(array), -1).T.copy())}
    )


DTYPES = [
    "f2",
    "f8",
    "g",
    "i1",
    "i2",
    "i4",
    "i8",
    "u1",
    "u2",
    "u4",
    "u8",
    ">f4",
    ">f8",
    ">i2",
    "<f4",
    "O",
]
ARRAYS = {name: lambda a, name=name: a.astype(name) for name in DTYPES} | {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "records": field_of_records,
    "unmasked": np.ma.array,
}
TABLES = {
    "pandas": in_pandas,
    "pandas_mixed": lambda a: in_pandas(a).astype({0: "i1"}),
    "pandas_nullable": lambda a: in_pandas(a).astype("Int64"),
    "pandas_category": lambda a: in_pandas(a).astype({0: "category"}),
    "polars": in_polars,
}
SPARSE = {
    "csr": sparse.csr_matrix,
    "csr_long": with_long_indices,
    "csr_bytes": lambda a: sparse.csr_array(a.astype("u1")),
    "csr_u8": lambda a: sparse.csr_array(a.astype("u8")),
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
}


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Large data that the kernels cannot read is gathered in Python instead of being converted."""
    if request.param == "large":
        monkeypatch.setattr(_data, "SMALL", 0)


def results(X, y, model=None, **options):
    model = fitted(X, y, model, validation_split=0.2, metrics=["accuracy"], **options)
    scores = [*model.history.values(), list(model.evaluate(X, y).values())]
    return np.concatenate([state(model), *scores, model.predict(X), model.forward(X)], axis=None)


@pytest.mark.parametrize("form", ARRAYS | TABLES | SPARSE)
def test_inputs_in_any_form(form, size):
    assert_array_equal(results((ARRAYS | TABLES | SPARSE)[form](X), y), results(X, y))


@pytest.mark.parametrize("form", ARRAYS | TABLES)
def test_labels_and_weights_in_any_form(form, size):
    convert = (ARRAYS | TABLES)[form]
    expected = results(X, y, sample_weight=y + 1)
    assert_array_equal(results(X, convert(y), sample_weight=convert(y + 1)), expected)


@pytest.mark.parametrize("form", ARRAYS)
def test_images_in_any_form(form, size):
    def model():
        return nn.Sequential([nn.Conv2D(2, 2), nn.Flatten(), nn.Dense(3)], seed=0)

    images = np.random.default_rng(0).integers(0, 9, (50, 4, 3, 2)).astype(np.float32)
    assert_array_equal(results(ARRAYS[form](images), y, model()), results(images, y, model()))


def test_booleans_broadcast_rows_and_sparse_targets(size):
    assert_array_equal(results(X > 1, y > 1), results((X > 1) * 1.0, (y > 1) * 1))
    same_rows = np.broadcast_to(X[:, :1], X.shape)
    assert_array_equal(results(same_rows, y), results(same_rows.copy(), y))
    one_hot = np.eye(3)[y]
    assert_array_equal(results(X, sparse.csr_array(one_hot)), results(X, one_hot))
    assert_allclose(results(X, one_hot), results(X, y), atol=1e-6)


def test_a_read_only_memmap(tmp_path, backend):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = results(X, y, classifier(backend=backend))
    assert_array_equal(results(mapped, y, classifier(backend=backend)), expected)


@pytest.mark.parametrize("first", [nn.ReLU, nn.BatchNorm, nn.Dropout, nn.Flatten])
def test_the_callers_arrays_are_neither_changed_nor_kept(first, backend):
    arrays = X - 2, y.astype(np.float32), np.arange(50, dtype=np.float32)
    copies, references = [a.copy() for a in arrays], list(map(sys.getrefcount, arrays))
    model = nn.Sequential([first(), nn.Dense(3)], backend=backend)
    results(arrays[0], arrays[1], model, sample_weight=arrays[2])
    assert list(map(sys.getrefcount, arrays)) == references
    assert all(map(np.array_equal, arrays, copies))


def peak_bytes(action):
    action()  # a process pays some costs once, such as imports, and they are no copies of the data
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_uint8_images_train_without_a_float_copy(rng):
    images, labels = rng.integers(0, 256, (16_000, 16, 16, 3), np.uint8), np.arange(16_000) % 3
    model = nn.Sequential([nn.Conv2D(2, 4, stride=4), nn.Flatten(), nn.Dense(3)])
    options = dict(epochs=1, validation_split=0.1, batch_size=64)
    assert peak_bytes(lambda: fitted(images, labels, model, **options)) < images.nbytes / 2


@pytest.mark.parametrize("form", ["f2", "fortran", "csr", "pandas", "pandas_mixed", "polars"])
def test_a_large_table_is_not_copied(form, rng):
    dense = (rng.uniform(size=(100_000, 40)) < 0.1).astype(np.float32)
    table, labels = (ARRAYS | TABLES | SPARSE)[form](dense), np.arange(100_000) % 3
    assert peak_bytes(lambda: fitted(table, labels, epochs=1, batch_size=1024)) < dense.nbytes / 4


def test_the_kernels_read_a_large_frame_of_one_dtype_themselves():
    frame = in_pandas(np.zeros((100_000, 40), np.float32))
    assert _data.as_rows("X", frame).bindings("inputs") is not None


def test_more_than_two_to_the_31_elements(tmp_path):
    """Only the rows that are written take space, or are read."""
    columns = 2**22 + 3
    mapped = np.memmap(tmp_path / "huge", np.uint8, "w+", shape=(1100, columns))
    view = mapped[::100, -5:]
    assert 10 * view.strides[0] > 2**31
    view[...] = X[:11]
    assert_array_equal(results(view, y[:11]), results(X[:11], y[:11]))


@pytest.mark.parametrize("value", [-(2**40), 3, 2**40])
def test_data_changed_during_training_cannot_crash_it(value):
    matrix, labels = with_long_indices(X), y.astype(np.int64)

    def spoil(model, history):
        labels[:] = matrix.indices[:] = matrix.indptr[1::2] = value

    model = fitted(matrix, labels, callbacks=[EachEpoch(spoil)])
    assert model.history.epochs == 2 and np.isfinite(state(model)).all()


def test_a_single_row_in_any_layout():
    X, y = labelled()
    model, X = fitted(X, y), X.astype(np.float32)
    for convert in (np.asfortranarray, unaligned, ARRAYS["reversed"], ARRAYS["strided"]):
        assert_array_equal(model.predict(convert(X)[7:8]), model.predict(X[7:8]))
