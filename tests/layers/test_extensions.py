"""Users' own layers, losses and optimizers, mixed with native ones."""

import pickle

import numpy as np
import pytest
from model_helpers import Scale, classifier, fitted, labelled, state
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn

X, y = labelled()


class OwnDense(nn.Layer):
    def __init__(self, W):
        self.add_parameter("W", W, penalized=True)
        self.add_parameter("b", np.zeros(len(W)))

    def forward(self, x, training):
        self.x = x
        return x @ self.W.T + self.b

    def backward(self, dy):
        self.dW = dy.T @ self.x
        self.db += dy.sum(axis=0)  # gradients start each pass at zero
        return dy @ self.W


class OwnMSE(nn.Loss):
    def __call__(self, out, y, sample_weight=None):
        weights = 1 if sample_weight is None else sample_weight[:, None]
        return (weights * (out - y) ** 2).mean(), 2 * weights * (out - y) / out.size


class OwnAdam(nn.Optimizer):
    moments = 2

    def update(self, W, dW, moments, lr, step):
        m, v = moments
        m += 0.1 * (dW - m)
        v += 0.001 * (dW**2 - v)
        W -= lr * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)


@pytest.mark.parametrize("own", ["layer", "loss", "optimizer", "layer loss optimizer"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_own_parts_train_like_the_built_in_ones(own, outputs, backend, rng):
    W = rng.normal(size=(outputs, 6))

    def results(own):
        last = OwnDense(W) if "layer" in own else nn.Dense(outputs, init=lambda shape, rng: W)
        layers = [nn.Dense(6, bias=False), nn.BatchNorm(), nn.Tanh(), nn.Dropout(0.2), last]
        kind = OwnAdam if "optimizer" in own else nn.Adam
        model = fitted(
            X,
            X[:, :outputs].squeeze(),
            nn.Sequential(layers, seed=0, dtype="float64", backend=backend),
            loss=OwnMSE() if "loss" in own else "mse",
            optimizer=kind(nn.StepDecay(0.01, 3), weight_decay=0.1, clip_norm=1),
            regularizer=nn.L1L2(0.1, 0.2, proximal=True),
            sample_weight=np.arange(60),
            validation_split=0.2,
        )
        return np.concatenate([state(model), *model.history.values()])

    assert_allclose(results(own), results(""), 1e-11, 1e-11)


def test_own_parts_survive_pickling():
    model = fitted(X, X[:, :3], classifier(Scale()), loss=OwnMSE(), optimizer=OwnAdam(0.01))
    twin = pickle.loads(pickle.dumps(model))
    assert model.fit(X, X[:, :3]) == twin.fit(X, X[:, :3])
    assert_array_equal(state(model), state(twin))


def test_predictions_for_more_rows_than_the_first_time(backend):
    model, twin = (classifier(Scale(), backend=backend) for _ in range(2))
    model.predict(X[:1])
    assert_array_equal(model.predict(X), twin.predict(X))


def test_an_own_optimizer_may_hold_arrays():
    model = classifier()
    for _ in range(2):
        optimizer = OwnAdam()
        optimizer.table = np.arange(3)
        fitted(X, y, model, optimizer=optimizer)
    assert_allclose(state(model), state(fitted(X, y, epochs=4)), atol=1e-5)


def test_a_subclass_of_a_built_in_loss_or_optimizer_is_really_called():
    class Doubled(nn.CrossEntropy):
        def __call__(self, out, y):
            value, gradient = super().__call__(out, y)
            return 2 * value, 2 * gradient

    class Tripled(nn.SGD):
        def update(self, W, dW, moments, lr, step):
            super().update(W, dW, moments, 3 * lr, step)

    model = fitted(X, y, loss=Doubled(), optimizer=Tripled(0.01))
    assert_allclose(state(model), state(fitted(X, y, optimizer=nn.SGD(0.06))), atol=1e-5)
    with pytest.raises(TypeError, match="would never run"):
        type("Leaky", (nn.ReLU,), {"forward": lambda self, x, training: x})


def test_an_own_loss_can_take_images(backend):
    images, _ = labelled(10, (4, 4, 2))
    model = nn.Sequential([nn.Conv2D(2, 3)], seed=0, backend=backend)
    model.fit(images, images, loss=OwnMSE())
    scores = model.evaluate(images, images, metrics="mse")
    assert scores["mse"] == pytest.approx(scores["loss"], rel=1e-5)


def test_predicting_between_the_passes_leaves_the_gradients_alone(backend, rng):
    model, upstream = classifier(Scale(), backend=backend), rng.normal(size=(60, 3))
    model.forward(X, training=True)
    expected = model.backward(upstream), model.layers[4].da.copy()
    model.predict(X[::-1])
    assert_array_equal(model.backward(upstream), expected[0])
    assert_array_equal(model.layers[4].da, expected[1])


def test_an_own_layer_may_work_in_place_and_keep_its_arrays(backend):
    class OwnReLU(nn.Layer):
        def forward(self, x, training):
            x[x < 0] = 0
            self.out = x
            return x

        def backward(self, dy):
            dy *= self.out > 0
            return dy

    own, built_in = (
        fitted(X, y, classifier(nn.Dense(4), nn.Residual(kind()), backend=backend))
        for kind in (OwnReLU, nn.ReLU)
    )
    assert_allclose(state(own), state(built_in), atol=1e-6)


def spoiled(**methods):
    return {"model": classifier(type("Own", (Scale,), methods)())}


def returning(self, W, dW, moments, lr, step):
    return W - lr * dW


MISTAKES = {
    "a row for each input row": lambda: spoiled(forward=lambda self, x, training: x.sum()),
    r"Own.forward returned shape \(2, 8\)": lambda: spoiled(
        forward=lambda self, x, training: x[:2]
    ),
    "Own.backward returned None": lambda: spoiled(backward=lambda self, dy: None),
    r"Own.da has shape \(8,\)": lambda: spoiled(backward=lambda self, dy: setattr(self, "da", dy)),
    r"must return \(value, gradient\)": lambda: {"loss": lambda out, y: 0.0},
    "must take `sample_weight`": lambda: {"loss": lambda out, y: 0.0, "sample_weight": y},
    "in place": lambda: {"optimizer": type("Own", (nn.Optimizer,), {"update": returning})()},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_in_own_parts_are_named(message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(X, y, **MISTAKES[message]())


def test_a_gradient_under_another_name_is_refused():
    def misnamed(self, dy):
        self.grad_a = (dy * self.x).sum(axis=0)
        return dy * self.a

    with pytest.raises(ValueError, match=r"Own.backward did not set self.da"):
        fitted(X, y, **spoiled(backward=misnamed))


def test_a_gradient_that_is_really_zero_is_not():
    def zero(self, dy):
        self.da = np.zeros(8)
        return dy * self.a

    assert fitted(X, y, **spoiled(backward=zero)).layers[4].a.tolist() == [1.5] * 8
