"""Whole networks: native against NumPy, one thread against many, gradients against differences."""

import numpy as np
import pytest
from model_helpers import (
    Scale,
    assert_gradients_match_differences,
    fitted,
    jiggle,
    labelled,
    state,
    threads,
)
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn


def normalized(units, activation):
    return [nn.Dense(units, bias=False), nn.BatchNorm(), activation, nn.Dropout(0.2)]


# Hidden layers, the shape of a row, rows, batch size. Each ends on a short batch.
NETWORKS = {
    "small": (lambda: normalized(17, nn.ReLU()) + normalized(33, nn.Sigmoid()), (19,), 75, 32),
    "wide": (
        lambda: [nn.Dense(290), nn.LayerNorm(), nn.GELU(), nn.Dense(70), nn.Tanh()],
        (300,),
        45,
        20,
    ),
    # Sums over 1,100 rows are kept in parts, and the last batch leaves most parts empty.
    "tall": (lambda: [*normalized(9, nn.SiLU()), nn.Dense(5), nn.LayerNorm()], (3,), 1103, 1100),
    "two_rows": (lambda: [nn.Dense(40), nn.LeakyReLU(0.1), nn.Dropout(0.5)], (4,), 5, 2),
    "one_column": (lambda: [nn.Dense(1), nn.BatchNorm(), nn.Tanh(), nn.Dense(1)], (1,), 20, 8),
    "branches": (
        lambda: [
            nn.Dense(9),
            Scale(),
            nn.Residual([nn.Dense(9), nn.Tanh()]),
            nn.Residual(normalized(20, nn.ReLU()), shortcut=nn.Dense(20)),
            nn.Concat([[nn.Dense(3)], [], nn.Residual([]), nn.ReLU()]),
        ],
        (3,),
        40,
        16,
    ),
    "images": (
        lambda: [
            nn.Conv2D(7, 3, bias=False),
            nn.BatchNorm(),
            nn.ReLU(),
            nn.MaxPool2D(2),
            nn.Dropout(0.1),
            nn.Conv2D(18, (3, 2), stride=2),
            nn.LayerNorm(),
            nn.AvgPool2D(2, stride=1),
            nn.Flatten(),
        ],
        (13, 12, 2),
        19,
        16,
    ),
    "winograd": (
        lambda: [nn.Conv2D(17, 3), nn.Tanh(), nn.Conv2D(20, 3, padding="valid"), nn.Flatten()],
        (9, 8, 16),
        19,
        16,
    ),
    "inception": (
        lambda: [
            nn.Inception(4, (3, 18), (2, 6), 3),
            nn.Inception(0, (3, 4), (2, 3), 0, pool="max", stride=2),
            nn.GlobalAvgPool2D(),
        ],
        (7, 6, 3),
        9,
        7,
    ),
}
RECIPES = {
    "adam": dict(optimizer=nn.Adam(1e-2, eps=1e-3, weight_decay=0.1), regularizer=nn.L1L2(0.1, 1)),
    "clipped": dict(optimizer=nn.SGD(0.05, momentum=0.9, clip_norm=0.5), regularizer=nn.MaxNorm(1)),
}
each_network = pytest.mark.parametrize("name", NETWORKS)


def model_of(name, **options):
    return nn.Sequential([*NETWORKS[name][0](), nn.Dense(3)], seed=1, **options)


def results(name, recipe, **options):
    _, shape, rows, batch_size = NETWORKS[name]
    X, y = labelled(rows, shape)
    weights = 1 + np.arange(rows) % 3
    model = model_of(name, **options)
    fitted(X, y, model, batch_size=batch_size, sample_weight=weights, **RECIPES[recipe])
    history = model.history
    return np.r_[state(model), history["loss"], history["penalty"], model.predict(X).ravel()]


@each_network
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-11), ("float32", 3e-4)])
def test_native_training_follows_numpy(name, recipe, dtype, tolerance):
    expected = results(name, recipe, dtype=dtype, backend="numpy")
    assert_allclose(results(name, recipe, dtype=dtype), expected, tolerance, tolerance)


@each_network
@pytest.mark.parametrize("recipe, dtype", [("adam", "float32"), ("clipped", "float64")])
def test_any_number_of_threads_gives_the_same_bits(name, recipe, dtype):
    expected = results(name, recipe, dtype=dtype)
    for count in (1, 2, 3, 7) if name != "inception" else (1, 3):
        with threads(count):
            assert_array_equal(results(name, recipe, dtype=dtype), expected)


@each_network
@pytest.mark.parametrize("training", [True, False])
def test_gradients_match_finite_differences(name, training, backend, rng):
    _, shape, _, batch_size = NETWORKS[name]
    model = jiggle(model_of(name, dtype="float64", backend=backend).build(shape), rng)
    X = rng.normal(size=(batch_size if len(shape) == 1 else 2, *shape))
    assert_gradients_match_differences(model, X, rng, training, directions=1)


def test_finite_differences_notice_a_wrong_gradient(rng):
    class Wrong(Scale):
        def backward(self, dy):
            return super().backward(dy) * 1.001

    model = nn.Sequential([Wrong()], dtype="float64").build((4,))
    with pytest.raises(AssertionError):
        assert_gradients_match_differences(model, rng.normal(size=(5, 4)), rng)


@each_network
def test_a_step_by_hand_equals_a_step_of_fit(name, backend):
    _, shape, _, batch_size = NETWORKS[name]
    X, y = labelled(2 * batch_size, shape)
    recipe, options = RECIPES["adam"], dict(dtype="float64", backend=backend)
    expected = fitted(
        X, y, model_of(name, **options), batch_size=batch_size, shuffle=False, epochs=1, **recipe
    )
    model, losses = model_of(name, **options), []
    for rows in np.split(np.arange(len(X)), 2):
        value, dout = nn.CrossEntropy()(model.forward(X[rows], training=True), y[rows])
        model.backward(dout)
        model.step(**recipe, n=len(X))
        losses.append(value)
    assert_allclose(state(model), state(expected), 1e-11, 1e-11)
    assert_allclose([np.mean(losses)], expected.history["loss"], 1e-12)
    assert model.steps == expected.steps == 2


@each_network
def test_a_prediction_does_not_depend_on_the_other_rows(name, rng):
    shape = NETWORKS[name][1]
    model, X = jiggle(model_of(name).build(shape), rng), rng.normal(size=(29, *shape))
    together = model.predict(X)
    assert_allclose(np.concatenate([model.predict(row[None]) for row in X]), together, 1e-5, 1e-5)
    assert_allclose(model.forward(X), together, 1e-5, 1e-5)


def test_predictions_and_scores_span_many_chunks(backend, rng):
    X, y = rng.normal(size=(40_001, 2)), rng.normal(size=40_001)
    model = nn.Sequential([nn.Dense(1)], seed=0, dtype="float64", backend=backend)
    out = model.predict(X)
    assert_allclose(out, X @ model.layers[0].W.T, atol=1e-14)
    assert model.evaluate(X, y, loss="mse")["loss"] == pytest.approx(np.mean((out[:, 0] - y) ** 2))


def test_epochs_in_one_call_equal_epochs_in_several():
    X, y = labelled(50, (19,))
    recipe = dict(optimizer=nn.Adam(nn.CosineDecay(1e-2, 20)), validation_split=0.2)
    at_once = fitted(X, y, model_of("small"), epochs=4, **recipe)
    in_turn = model_of("small")
    for _ in range(4):
        fitted(X, y, in_turn, epochs=1, **recipe)
    assert_array_equal(state(in_turn), state(at_once))


def test_a_program_is_reused_only_for_data_that_it_fits(rng):
    """80 rows each time: a subset, a sparse matrix, weighted, one-hot and plain."""
    from scipy.sparse import csr_array

    X, y = labelled(100, (19,))
    native, reference = (model_of("small", dtype="float64", backend=b) for b in ("native", "numpy"))
    for model in (native, reference):
        fitted(X, y, model, validation_split=0.2)
        fitted(csr_array(X[:80]), y[:80], model)
        fitted(X[:80], y[:80], model, sample_weight=np.arange(80))
        fitted(X[:80], np.eye(3)[y[:80]], model)
        fitted(X[20:].astype("f4"), y[20:], model)
    assert_allclose(state(native), state(reference), 1e-10, 1e-10)


def test_changing_optimizers_back_and_forth_uses_the_current_moments():
    X, y = labelled(16, (19,))
    native, reference = (model_of("small", dtype="float64", backend=b) for b in ("native", "numpy"))
    for model in (native, reference) * 10:
        model.backward(model.forward(X, training=True))
        model.step(nn.RMSprop(eps=1e-3))
        fitted(X, y, model, optimizer=nn.SGD(0.01))
        fitted(X, y, model, optimizer=nn.RMSprop(eps=1e-3))
    assert_allclose(state(native), state(reference), 1e-10, 1e-10)


def test_a_model_with_nothing_to_learn_still_reports_its_loss(backend):
    X, _ = labelled()
    model = nn.Sequential([nn.ReLU()], dtype="float64", backend=backend)
    history = model.fit(X, X, loss="mse", optimizer=nn.Adam(clip_norm=1))
    assert history["loss"] == pytest.approx([np.mean(np.minimum(X, 0) ** 2)])
    identity = nn.Sequential([nn.Dropout(0)], dtype="float64", backend=backend)
    assert_array_equal(identity.predict(X), X)
    assert_array_equal(identity.backward(identity.forward(X, training=True)), X)
