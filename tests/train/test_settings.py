"""Schedules, regularizers, initializers, frozen layers and ready-made networks."""

import numpy as np
import pytest
from model_helpers import classifier, fitted, labelled, state
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn
from fastnn.layers.chain import walk

X, y = labelled()


@pytest.mark.parametrize(
    "schedule, expected",
    [
        (nn.StepDecay(1, 2, 0.5), [1, 1, 0.5, 0.5, 0.25, 0.25]),
        (nn.ExponentialDecay(1, 0.25, every=2), [1, 0.5, 0.25, 0.125]),
        (nn.InverseTimeDecay(1, 1, power=2), [1, 1 / 4, 1 / 9, 1 / 16]),
        (nn.CosineDecay(1, 5, warmup=2), [0.5, 1, 1, 0.75, 0.25, 0, 0]),
        (nn.CosineDecay(1, 2, final=0.2), [1, 0.6, 0.2, 0.2]),
        (nn.OneCycle(1, 6, rise=0.5, start_divisor=5), [0.2, 0.6, 1, 0.750005, 0.250015, 2e-5]),
        (lambda step: 1 if step < 3 else 2, [1, 1, 1, 2, 2]),
    ],
)
def test_each_step_takes_its_schedules_rate(schedule, expected, backend):
    assert [schedule(step) for step in range(len(expected))] == pytest.approx(expected)
    model = nn.Sequential([nn.Dense(1)], dtype="float64", backend=backend)
    for epochs in (2, len(expected) - 2):  # the gradient of b is always -1
        model.fit([[0]], [99], loss="mae", optimizer=nn.SGD(schedule), epochs=epochs)
        assert model.layers[0].b.item() == pytest.approx(sum(expected[: model.steps]))


def one_idle_step(regularizer, backend, layer=None, optimizer=None):
    """W after a step of 0.1 on two rows that give it no gradient."""
    dense = nn.Dense(2, regularizer=layer)
    model = nn.Sequential([dense], dtype="float64", backend=backend).build((2,))
    dense.W, dense.b = [[3, -4], [0, 0.05]], [1, 1]
    optimizer = optimizer or nn.SGD(0.1)
    model.fit(
        np.zeros((2, 2)), np.ones((2, 2)), loss="mse", optimizer=optimizer, regularizer=regularizer
    )
    assert_array_equal(dense.b, 1)
    return [*dense.W.ravel(), *model.history["penalty"]]


@pytest.mark.parametrize(
    "regularizer, W_and_penalty",
    [
        (nn.L2(2), [2.7, -3.6, 0, 0.045, 12.50125]),
        (nn.L1(2), [2.9, -3.9, 0, -0.05, 7.05]),
        (nn.L1(2, proximal=True), [2.9, -3.9, 0, 0, 7.05]),
        (nn.L1L2(2, 2), [2.6, -3.5, 0, -0.055, 19.55125]),
        (nn.L1L2(2, 2, proximal=True), [2.6, -3.5, 0, 0, 19.55125]),
        (nn.MaxNorm(1), [0.6, -0.8, 0, 0.05, 0]),
        (nn.L2(0), [3, -4, 0, 0.05, 0]),
    ],
    ids=repr,
)
def test_regularizers_and_a_layers_own_overriding_fits(regularizer, W_and_penalty, backend):
    assert_allclose(one_idle_step(regularizer, backend), W_and_penalty, atol=1e-12)
    assert_allclose(one_idle_step(nn.L2(50), backend, regularizer), W_and_penalty, atol=1e-12)


@pytest.mark.parametrize("kind", [nn.SGD, nn.AdaGrad, nn.RMSprop, nn.Adam])
def test_weight_decay_shrinks_w_alone(kind, backend):
    W = one_idle_step(None, backend, optimizer=kind(0.1, weight_decay=2))
    assert_allclose(W, [2.4, -3.2, 0, 0.04, 0], atol=1e-12)


def test_proximal_l1_solves_the_lasso(rng):
    from sklearn.linear_model import Lasso

    targets = X @ [2, 0, -1, 0, 0] + rng.normal(0, 0.1, 60)
    expected = Lasso(alpha=0.1, tol=1e-12).fit(X, targets).coef_
    model, l1 = nn.Sequential([nn.Dense(1)], dtype="float64"), nn.L1(2 * 60 * 0.1, proximal=True)
    model.fit(
        X, targets, loss="mse", optimizer=nn.SGD(0.2), regularizer=l1, epochs=300, batch_size=60
    )
    assert (expected == 0).sum() == 3
    assert_allclose(model.layers[0].W[0], expected, rtol=1e-8)


@pytest.mark.parametrize(
    "init, variance",
    [
        ("zeros", lambda inputs, outputs: 0),
        (nn.Normal(0.3), lambda inputs, outputs: 0.09),
        ("xavier", lambda inputs, outputs: 2 / (inputs + outputs)),
        (nn.Xavier(uniform=True), lambda inputs, outputs: 2 / (inputs + outputs)),
        ("he", lambda inputs, outputs: 2 / inputs),
        ("lecun", lambda inputs, outputs: 1 / inputs),
        (lambda shape, rng: rng.choice([-2, 2], shape), lambda inputs, outputs: 4),
    ],
)
def test_initializers(init, variance):
    dense, convolution = nn.Dense(100, init=init), nn.Conv2D(100, (3, 2), init=init)
    nn.Sequential([convolution, nn.Flatten(), dense], seed=0).build((3, 2, 50))
    for layer, fans in ((dense, (600, 100)), (convolution, (300, 600))):
        assert layer.W.var() == pytest.approx(variance(*fans), rel=0.03)
        assert abs(layer.W.mean()) <= 0.03 * layer.W.std() and not layer.b.any()


def test_layers_start_from_unrelated_weights_that_other_layers_do_not_shift():
    plain = nn.Sequential([nn.Dense(50), nn.Dense(50)], seed=0).build((50,)).layers
    mixed = [nn.Dense(50, bias=False), nn.BatchNorm(), nn.Dropout(), nn.Dense(50)]
    nn.Sequential(mixed, seed=0).build((50,))
    assert abs(np.corrcoef(plain[0].W.ravel(), plain[1].W.ravel())[0, 1]) < 0.08
    assert_array_equal([mixed[0].W, mixed[3].W], [plain[0].W, plain[1].W])


@pytest.mark.parametrize("position", [0, 1, 4, 5])
def test_a_frozen_layer_does_not_change_until_it_thaws(position, backend):
    def values(layer):
        return state(nn.Sequential([layer]).build(layer.input_shape))

    model = classifier(nn.Residual([nn.Dense(8), nn.BatchNorm()]), backend=backend)
    fitted(X, y, model, optimizer=nn.Adam(0.01, weight_decay=1), regularizer=nn.L2(1))
    layers = [model.layers[i] for i in (0, 1, 4, 5)]
    for trainable in (False, True):
        model.layers[position].trainable = trainable
        before = list(map(values, layers))
        fitted(X, y, model)
        moved = [not np.array_equal(values(a), b) for a, b in zip(layers, before, strict=True)]
        assert moved == [trainable or i != position for i in (0, 1, 4, 5)]


def test_a_whole_model_can_be_frozen():
    model = fitted(X, y)
    before, model.trainable = state(model), False
    assert not model.trainable and np.array_equal(state(fitted(X, y, model)), before)


def test_frozen_batch_norm_uses_its_running_statistics(backend):
    model = nn.Sequential([nn.BatchNorm(trainable=False)], dtype="float64", backend=backend)
    assert_allclose(model.forward(X[:1], training=True), X[:1] / np.sqrt(1 + 1e-5))


def test_mlp():
    model = nn.models.mlp([8, 4], 2, activation="tanh", batch_norm=True, dropout=[0.1, 0])
    assert repr(list(model.layers)) == (
        "[Dense(8, bias=False), BatchNorm(), Tanh(), Dropout(p=0.1), "
        "Dense(4, bias=False), BatchNorm(), Tanh(), Dense(2)]"
    )
    assert repr(nn.models.mlp([], 1).layers) == "(Dense(1),)"


def test_bn_inception_has_the_papers_size_and_overfits_four_images(rng):
    model = nn.models.bn_inception(1000, seed=0)
    convolutions = [layer for layer in walk(model.layers) if isinstance(layer, nn.Conv2D)]
    assert (len(convolutions), sum(layer.W.size for layer in convolutions)) == (69, 10_150_080)
    assert model.layers[-3].output_shape == (7, 7, 1024)

    images, labels = rng.integers(0, 256, (4, 224, 224, 3), np.uint8), [3, 141, 592, 653]
    history = model.fit(images, labels, loss="cross_entropy", optimizer=nn.Adam(1e-3), epochs=6)
    assert history["loss"][0] > 5 and history["loss"][-1] < 0.1
    assert model.forward(images, training=True).argmax(axis=1).tolist() == labels


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3), (8, 8, 1)])
def test_small_inception_learns(shape):
    model = fitted(*labelled(8, shape), nn.models.small_inception(3, seed=0), epochs=10)
    assert model.history["loss"][-1] < model.history["loss"][0] / 2
