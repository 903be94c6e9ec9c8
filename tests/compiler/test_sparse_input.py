"""A first dense layer that reads a sparse matrix's entries gives the bits of the dense array."""

import tracemalloc

import numpy as np
import pytest
from model_helpers import EachEpoch, Scale, state, threads
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastnn as nn
from fastnn._data.reading import as_rows
from fastnn._data.sources import FewEntries
from fastnn._ops import sparse_input as ops


def scattered(rows, columns, each=12, dtype="f8"):
    """Entries in any order and some twice, some zeros among them, and a row with none."""
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 2 * each, rows)
    counts[rows // 2] = 0
    starts = np.r_[0, counts.cumsum()]
    values = rng.normal(size=starts[-1]) * (rng.random(starts[-1]) > 0.1)
    if np.dtype(dtype).kind != "f":
        values = (values * 1e10).astype("i8")  # wraps around, to fill the type's range
    places = rng.integers(columns, size=starts[-1])
    places[:4], places[-1] = 0, columns - 1
    return sparse.csr_array((values.astype(dtype), places, starts), (rows, columns))


def tidy(*arguments, **options):
    return sparse.csr_array(scattered(*arguments, **options).toarray())


def splits_of(runner):
    return {call.split for stage in runner.program.stages for call in stage.calls}


def trained(layers, X, dtype="float32", **options):
    """All that a model gives, and the ways its training step was shared out."""
    y = np.arange(X.shape[0]) % 3
    model = nn.Sequential([*layers(), nn.Dense(3)], seed=0, dtype=dtype)
    defaults = dict(optimizer=nn.Adam(0.01, clip_norm=0.1), regularizer=nn.L2(0.1), batch_size=50)
    history = model.fit(X, y, loss="cross_entropy", epochs=2, **defaults | options)
    outputs = model.predict(X), model.predict(X[:1]), model.predict_classes(X)
    results = state(model), *outputs, list(model.evaluate(X, y).values()), *history.values()
    return results, splits_of(model._learner._trainer.runner)


def compared(layers, X, count=1, **options):
    with threads(1):
        expected, _ = trained(layers, X.toarray(), **options)
    with threads(count):
        found, splits = trained(layers, X, **options)
    for one, other in zip(found, expected, strict=True):
        assert_array_equal(one, other)
    return splits


def hidden(units=20, **options):
    return lambda: [nn.Dense(units, **options), nn.ReLU()]


# The hidden layers, the matrix's rows, columns and entries a row, the batch size, and dW's split.
SHAPES = {
    "two partial sums": (hidden(), (130, 1001, 12), 50, ops.DW_BY_INPUTS),
    "eight partial sums": (hidden(70), (150, 5003, 40), 100, ops.DW_BY_INPUTS),
    "no partial sums": (hidden(), (130, 100, 3), 50, ops.DW_BY_INPUTS),
    "one unit": (lambda: [nn.Dense(1)], (130, 700, 12), 50, ops.DW_BY_INPUTS),
    "more units than rows": (hidden(300), (70, 400, 9), 32, ops.DW_BY_UNITS),
    "a tall batch": (hidden(), (2500, 100, 3), 1300, ops.DW_BY_SAMPLES),
    "a short last batch": (hidden(), (1303, 100, 3), 1300, ops.DW_BY_SAMPLES),
    "batch norm": (
        lambda: [nn.Dense(40, bias=False), nn.BatchNorm(), nn.Tanh(), nn.Dropout(0.2)],
        (130, 150, 4),
        50,
        ops.DW_BY_UNITS,
    ),
    "a layer in Python": (lambda: [nn.Dense(9), Scale()], (130, 700, 12), 50, ops.DW_BY_INPUTS),
    "frozen": (hidden(trainable=False), (130, 700, 12), 50, ops.FORWARD),
}


@pytest.mark.parametrize(("dtype", "count"), [("float32", 1), ("float32", -5), ("float64", 2)])
@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_gives_the_dense_bits(name, dtype, count):
    layers, size, batch_size, split = SHAPES[name]
    options = dict(dtype=dtype, batch_size=batch_size, shuffle=name != "a short last batch")
    assert {ops.FORWARD, split} <= compared(layers, tidy(*size), count, **options)


@pytest.mark.parametrize("make", [tidy, scattered])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "?"])
def test_every_type_and_order_of_entries(dtype, make):
    X = make(60, 300, 6, dtype=dtype)
    before = X.data.copy(), X.indices.copy()
    assert ops.FORWARD in compared(lambda: [nn.Dense(5), nn.LayerNorm()], X)
    assert_array_equal(X.data, before[0])
    assert_array_equal(X.indices, before[1])


def test_arrays_that_the_kernels_cannot_read_are_copied():
    X = tidy(60, 300, 6)
    X.data = np.repeat(X.data, 2)[::2]
    assert ops.FORWARD in compared(hidden(), X)
    assert ops.FORWARD in compared(hidden(), (abs(X) * 5).astype("u8"))


def test_a_tidy_matrix_is_read_in_place_but_its_flag_is_not_trusted():
    X = tidy(60, 300, 6)
    assert X.has_canonical_format and as_rows("X", X).array is X
    X.indices[:] = X.indices[::-1].copy()
    assert ops.FORWARD in compared(hidden(), X)


def test_a_matrix_without_entries():
    assert ops.FORWARD in compared(lambda: [nn.Dense(4), nn.Tanh()], sparse.csr_array((60, 300)))


def test_held_out_and_weighted_rows():
    X = tidy(130, 700)
    X.indices, X.indptr = X.indices.astype("i8"), X.indptr.astype("i8")
    options = dict(validation_split=0.3, metrics="accuracy", sample_weight=np.arange(130) % 4)
    assert ops.FORWARD in compared(hidden(), X, **options)


class Twice(nn.Module):
    def __init__(self):
        self.dense = nn.Dense(6)

    def forward(self, x):
        return self.dense(x) + x.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("layers", "each"),
    [(lambda: [nn.Dropout(0.1), nn.Dense(6)], 6), (lambda: [Twice()], 6), (hidden(), 90)],
    ids=["dropout first", "used twice", "many entries"],
)
def test_otherwise_the_batch_is_made_dense(layers, each):
    assert ops.FORWARD not in compared(layers, tidy(60, 300, each))


def test_one_model_takes_each_form_in_turn():
    X, y = tidy(60, 300, 6), np.arange(60.0)
    models = [nn.Sequential([nn.Dense(1)], seed=0) for _ in range(2)]
    for form in (X, X.toarray(), X):
        models[0].fit(form, y, loss="mse")
        models[1].fit(X.toarray(), y, loss="mse")
    assert_array_equal(*map(state, models))


def test_many_chunks_of_a_wide_matrix_are_never_dense():
    X = scattered(40_000, 2**18, 3, "f4")
    model = nn.Sequential([nn.Dense(2)], seed=0).build((2**18,))
    assert_allclose(model.predict(X), X @ model.layers[0].W.T, atol=1e-7)
    tracemalloc.start()
    model.evaluate(X[:100], np.zeros(100, int), loss="cross_entropy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**18 * 4 / 2  # half of a dense chunk


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_bad_entry_is_named_although_tanh_would_hide_it(value):
    X = tidy(60, 300, 6)
    model = nn.Sequential([nn.Dense(4), nn.Tanh()]).build((300,))
    X.data[X.indptr[7]] = value
    for call in (model.predict, model.predict_classes):
        with pytest.raises(ValueError, match=f"at row 7, column {X.indices[X.indptr[7]]}"):
            call(X)


def test_an_infinite_weight_is_refused_by_fit_and_where_an_entry_meets_it():
    X = tidy(60, 300, 6)
    model = nn.Sequential([nn.Dense(1)]).build((300,))
    others = X[X.toarray()[:, 0] == 0]
    expected = model.predict(others)
    model.layers[0].W[0, 0] = np.inf
    with pytest.raises(ValueError, match="row 0 .* the weights hold NaN or infinity"):
        model.predict(X)
    assert_array_equal(model.predict(others), expected)
    with pytest.raises(ValueError, match="weights held NaN or infinity before training"):
        model.fit(others, expected, loss="mse")


@pytest.mark.parametrize("name", ["eight partial sums", "more units than rows", "a tall batch"])
@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_indices_that_change_during_a_fit_reach_nothing_outside(name, part):
    layers, size, batch_size, _ = SHAPES[name]
    X, rng = tidy(*size), np.random.default_rng(0)
    assert isinstance(as_rows("X", X), FewEntries)

    def spoil(model, history):
        array = getattr(X, part)
        array[::3] = rng.choice([-(2**31), -1, 0, size[1], X.nnz + 1, 2**31 - 1], len(array[::3]))

    model = nn.Sequential([*layers(), nn.Dense(1)], seed=0)
    options = dict(batch_size=batch_size, callbacks=EachEpoch(spoil), metrics="mae")
    history = model.fit(X, np.ones(size[0]), loss="mse", epochs=3, **options)
    assert np.isfinite([*history["mae"], *state(model)]).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [nn.MLPClassifier, nn.MLPRegressor])
@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_the_estimators(kind, settings):
    X, y = scattered(90, 700), np.arange(90) % 3
    settings = dict(hidden_layer_sizes=(9,), max_iter=3, random_state=0, **settings)
    fits = [kind(**settings).fit(x, y) for x in (X, X.toarray())]
    assert_array_equal(*(state(fit.model_) for fit in fits))
    assert_array_equal(fits[0].predict(X), fits[1].predict(X.toarray()))
    (runner,) = fits[0].model_._learner.predictor().runners.idle_for_sparse
    assert ops.FORWARD in splits_of(runner)
