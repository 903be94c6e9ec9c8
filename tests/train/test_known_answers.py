"""Small cases with known answers, many of which other libraries once got wrong."""

import numpy as np
import pytest
from model_helpers import classifier, fitted, labelled, slope, state
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn

COLUMN = np.array([[1.0], [2.0], [3.0], [4.0]])


def one_weight(w, backend, dtype="float64"):
    model = nn.Sequential([nn.Dense(1, bias=False)], dtype=dtype, backend=backend).build((1,))
    model.layers[0].W = [[w]]
    return model


def test_batch_norm_of_one_to_four(backend):
    model = nn.Sequential([nn.BatchNorm()], backend=backend)
    out = model.forward(COLUMN, training=True)
    assert_allclose(out.ravel(), [-1.341635, -0.447212, 0.447212, 1.341635], atol=1e-6)
    assert_allclose(model.layers[0].running_mean, [0.25], atol=1e-6)
    assert_allclose(model.layers[0].running_var, [1.066667], atol=1e-6)


@pytest.mark.parametrize("repeats", [1, 1000])
def test_batch_norm_keeps_a_small_variance_beside_a_large_mean(repeats, backend):
    model = nn.Sequential([nn.BatchNorm(update_rate=1)], backend=backend)
    m = 4 * repeats
    model.forward(np.tile(9999 + COLUMN, (repeats, 1)), training=True)
    assert_allclose(model.layers[0].running_var * (m - 1) / m, [1.25], rtol=1e-6)


@pytest.mark.parametrize("value", [0.1, 7.0, 12345.678])
@pytest.mark.parametrize("rows", [3, 37, 5000])
def test_batch_norm_of_a_constant_column_is_beta(value, rows, backend):
    model = nn.Sequential([nn.BatchNorm()], backend=backend).build((1,))
    model.layers[0].beta = [0.3]
    assert_allclose(model.forward(np.full((rows, 1), value), training=True), 0.3, atol=1e-6)


def test_a_lone_last_row_joins_the_batch_before_it(backend):
    X, y = labelled(33)
    model = fitted(X, y, classifier(backend=backend), batch_size=32, shuffle=False)
    whole = fitted(X, y, classifier(backend=backend), batch_size=None)
    assert model.steps == 2
    assert_array_equal(state(model), state(whole))
    assert_allclose(model.predict(X[:1]), model.predict(X)[:1], atol=1e-6)
    assert fitted(X, y, nn.Sequential([nn.Dense(3)]), batch_size=32).steps == 4


def test_batch_norm_refuses_batches_of_one_row_but_not_of_one_image():
    X, y = labelled()
    for attempt in (
        lambda: fitted(X, y, batch_size=1),
        lambda: fitted(X[:1], y[:1]),
        lambda: classifier().forward(X[:1], training=True),
    ):
        with pytest.raises(ValueError, match="batch of one row"):
            attempt()
    images = nn.Sequential([nn.BatchNorm(), nn.Flatten(), nn.Dense(3)])
    assert fitted(*labelled(3, (2, 2, 1)), images, batch_size=1).steps == 6


def test_dropout_on_ones(backend):
    ones = np.ones((50, 20))
    model = nn.Sequential([nn.Dropout(0.25)], seed=0, dtype="float64", backend=backend)
    out = model.forward(ones, training=True)
    assert_allclose(np.unique(out), [0, 4 / 3], rtol=1e-15)
    assert_array_equal(model.backward(ones), out)
    assert_array_equal(model.predict(ones), ones)
    with pytest.raises(ValueError, match="less than 1"):
        nn.Dropout(1)


@pytest.mark.parametrize("position", range(6))
def test_dropout_of_zero_shifts_no_other_randomness(position):
    layers = list(classifier().layers)
    layers.insert(position, nn.Dropout(0))
    X, y = labelled()
    assert_array_equal(state(fitted(X, y, nn.Sequential(layers, seed=0))), state(fitted(X, y)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_huge_logits(dtype, backend):
    value, gradient = nn.CrossEntropy()(np.array([[1000, 0]], dtype), [1])
    assert (value, gradient.tolist()) == (1000, [[1, -1]])
    for loss, y in (("cross_entropy", [1]), ("binary_cross_entropy", [[0, 1]])):
        model = nn.Sequential([nn.Dense(2, init="zeros")], dtype=dtype, backend=backend).build((1,))
        model.layers[0].b = [1000, 0] if loss == "cross_entropy" else [1000, -1000]
        before = model.layers[0].b.copy()
        assert_allclose(model.predict_proba([[0]]), [[1, 0]], atol=1e-30)
        assert model.fit([[0]], y, loss=loss, optimizer=nn.SGD(1))["loss"] == [1000]
        size = 1 if loss == "cross_entropy" else 0.5
        assert_allclose(before - model.layers[0].b, [size, -size])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "loss",
    [nn.MSE(), nn.MAE(), nn.Huber(0.5), nn.Poisson(), nn.BinaryCrossEntropy(), nn.CrossEntropy()],
    ids=repr,
)
def test_fit_descends_the_gradient_of_the_loss_it_reports(loss, weighted, backend, rng):
    X, y = rng.normal(size=(11, 4)), rng.dirichlet(np.ones(3), 11)
    data = dict(X=X, y=y, loss=loss, sample_weight=rng.uniform(0, 5, 11) if weighted else None)
    model = nn.Sequential([nn.Dense(3)], seed=0, dtype="float64", backend=backend).build((4,))
    W, direction = model.layers[0].W, rng.normal(size=(3, 4))
    before, value = W.copy(), model.evaluate(**data)["loss"]
    expected = slope(lambda: model.evaluate(**data)["loss"], W, direction)
    assert model.fit(**data, optimizer=nn.SGD(1))["loss"] == pytest.approx([value], rel=1e-12)
    assert ((before - W) * direction).sum() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("batch_size", [10, 60])
def test_the_penalty_does_not_depend_on_the_batch_size(batch_size, backend):
    model, zeros = one_weight(2, backend), np.zeros((60, 1))
    options = dict(loss="mse", optimizer=nn.SGD(0), regularizer=nn.L2(3), batch_size=batch_size)
    assert model.fit(zeros, zeros, **options) == {"loss": [0], "penalty": pytest.approx([0.1])}
    model.fit(zeros, zeros, **options | {"optimizer": nn.SGD(1)})
    assert model.layers[0].W.item() == pytest.approx(2 * (1 - 3 / 60) ** (60 // batch_size))


def test_a_penalty_is_not_weight_decay(backend):
    penalized, decayed = one_weight(1, backend), one_weight(1, backend)
    penalized.fit([[0]], [0], loss="mse", optimizer=nn.Adam(0.1), regularizer=nn.L2(0.01))
    decayed.fit([[0]], [0], loss="mse", optimizer=nn.Adam(0.1, weight_decay=0.01))
    assert penalized.layers[0].W.item() == pytest.approx(0.9000001, abs=1e-12)
    assert decayed.layers[0].W.item() == pytest.approx(0.999, abs=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rmsprop_adds_epsilon_outside_the_root(dtype, backend):
    model = one_weight(0, backend, dtype)
    model.forward([[1]])
    model.backward([[1e-4]])
    model.step(nn.RMSprop(1, beta=0.9, eps=1e-8))
    assert model.layers[0].W.item() == pytest.approx(-3.161, abs=5e-4)


@pytest.mark.parametrize("watched", [False, True])
def test_divergence_names_the_epoch_and_keeps_the_one_before(watched, backend):
    X, y = labelled()
    model, twin = (nn.Sequential([nn.Dense(1)], seed=0, backend=backend) for _ in range(2))
    options = dict(loss="mse", optimizer=nn.SGD(30), metrics=["mae"] * watched)
    with pytest.raises(nn.DivergenceError, match="lower learning rate") as caught:
        model.fit(X, y, epochs=100, **options)
    good = model.history.epochs
    assert good > 1 and f"epoch {good + 1}:" in str(caught.value)
    assert twin.fit(X, y, epochs=good, **options) == model.history
    assert_array_equal(state(model), state(twin))
    assert np.isfinite(state(model)).all() and model.steps == twin.steps


@pytest.mark.parametrize(
    "layer",
    [nn.ReLU, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU, nn.MaxPool2D, nn.AvgPool2D],
)
@pytest.mark.parametrize("pixel", range(4))
def test_no_layer_hides_a_nan(layer, pixel, backend):
    class Poison(nn.Layer):
        def forward(self, x, training):
            x.reshape(len(x), 4)[:, pixel] = np.nan
            return x

    model = nn.Sequential([Poison(), layer()], backend=backend)
    assert np.isnan(model.predict(np.ones((1, 2, 2, 1)))).any()


def test_weights_that_are_already_nan_are_not_blamed_on_the_rate(backend):
    X, y = labelled()
    model = classifier(backend=backend).build((5,))
    model.layers[0].W[0, 0] = np.nan
    with pytest.raises(ValueError, match="before training"):
        fitted(X, y, model)


def test_a_step_by_hand_that_would_diverge_is_not_taken(backend):
    model = one_weight(1, backend, "float32")
    model.forward([[1]])
    model.backward([[1e30]])
    with pytest.raises(nn.DivergenceError):
        model.step(nn.SGD(1e30))
    assert (model.layers[0].W.item(), model.steps) == (1, 0)


def test_moments_of_dead_units_never_become_subnormal():
    """Arithmetic on subnormal numbers is what makes such steps a hundred times slower."""
    model = one_weight(1, "native", "float32")
    model.fit([[1]], [0], loss="mse", optimizer=nn.Adam(1e-6))
    for _ in range(40):
        model.fit([[0]], [0], epochs=50)
        first = np.abs(model._network.store.moments[0])
        assert not np.any((first > 0) & (first < np.finfo("f4").tiny))
    assert not first.any()


def test_ridge_regression_is_one_dense_layer_with_l2(backend, rng):
    X, y = rng.normal(size=(30, 3)) + 0.5, rng.normal(size=30) + 2
    centred = X - X.mean(axis=0)
    w = np.linalg.solve(centred.T @ centred + 4 * np.eye(3), centred.T @ y)
    model = nn.Sequential([nn.Dense(1)], seed=0, dtype="float64", backend=backend)
    model.fit(X, y, loss="mse", optimizer=nn.SGD(0.2), regularizer=nn.L2(2 * 4), epochs=300)
    assert_allclose(state(model), [*w, y.mean() - X.mean(axis=0) @ w], atol=1e-9)
