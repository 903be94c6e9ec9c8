"""Whatever a module or a RowLoss reads may change, and the change takes effect."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from model_helpers import EachEpoch
from numpy.testing import assert_allclose
from tensor_helpers import X, model_of, y

import fastnn as nn

FACTOR = 1.0


# Each gives a function that reads a value, one that sets it, and is 1 at first.


def a_global():
    def change(value):
        sys.modules[__name__].__dict__["FACTOR"] = value

    change(1.0)
    return lambda: FACTOR, change


def a_closure():
    factor = 1

    def change(value):
        nonlocal factor
        factor = value

    return lambda: factor, change


def an_array_in_place():
    factors = np.ones(4)
    return lambda: factors, factors.fill


def deep_in_an_object():
    settings = SimpleNamespace(nested={"factors": [1.0]})
    factors = settings.nested["factors"]
    return lambda: settings.nested["factors"][0], lambda value: factors.__setitem__(0, value)


def a_weight_of_another_model():
    layer = nn.Sequential([nn.Dense(4)], dtype="float64").build(1).layers[0]
    layer.W[...] = 1
    return lambda: layer(np.ones((1, 1))), layer.W.fill


SOURCES = [a_global, a_closure, an_array_in_place, deep_in_an_object, a_weight_of_another_model]
STILL = nn.SGD(1e-30)  # the weights stay, so only the change shows in the loss


def squares(out, y):
    return ((out - y) ** 2).mean(1)


@pytest.fixture(params=["any batch", "a pinned batch", "an attribute", "a branch", *SOURCES])
def changing(request, backend):
    """A model that multiplies by a factor, and the function that sets it."""
    if request.param in SOURCES:
        read, change = request.param()
        return model_of(lambda self, x: x * self.w * read(), backend), change
    formula = {
        "any batch": lambda self, x: x * self.w * self.factor,
        "a pinned batch": lambda self, x: (x.T * self.w * self.factor).T,
        "an attribute": lambda self, x: self.w * sum([x] * int(self.factor)),
        "a branch": lambda self, x: self.w * (x if self.factor == 1 else x * self.factor),
    }[request.param]
    model = model_of(formula, backend, factor=1)
    return model, lambda value: setattr(model.layers[0], "factor", value)


def test_between_calls(changing):
    model, change = changing
    for factor in (1, 2, 3, 1):
        change(factor)
        error = squares(factor * X, y).mean()
        assert_allclose(model.predict(X), factor * X)
        assert_allclose(model.predict(X[:1]), factor * X[:1])
        assert_allclose(model.evaluate(X, y, loss="mse")["loss"], error)
        assert_allclose(model.fit(X, y, loss="mse", optimizer=STILL, batch_size=5)["loss"], error)
        assert_allclose(model.forward(X, training=True), factor * X)
        assert_allclose(model.backward(y), factor * y)


def test_in_a_callback(changing):
    model, change = changing
    raising = EachEpoch(lambda model, history: change(history.epochs + 1))
    options = dict(optimizer=STILL, epochs=3, batch_size=5, validation_data=(X, y))
    history = model.fit(X, y, loss="mse", callbacks=[raising], **options)
    expected = [squares(factor * X, y).mean() for factor in (1, 2, 3)]
    assert_allclose([history["loss"], history["val_loss"]], [expected, expected])
    assert_allclose(model.predict(X), 4 * X)


def test_before_the_first_epoch(changing):
    model, change = changing
    callback = nn.Callback()
    callback.on_fit_start = lambda model, history: change(2)
    history = model.fit(X, y, loss="mse", optimizer=STILL, callbacks=[callback])
    assert_allclose(history["loss"], squares(2 * X, y).mean())


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("has_module", [False, True])
def test_in_a_row_loss(source, has_module, backend):
    read, change = source()
    loss = nn.RowLoss(lambda out, y: squares(out * read(), y))
    layers = model_of(lambda self, x: x).layers if has_module else [nn.Dense(4)]
    model = nn.Sequential(layers, dtype="float64", backend=backend)
    expected = [squares(factor * model.predict(X), y).mean() for factor in (1, 2, 3, 4)]

    raising = EachEpoch(lambda model, history: change(history.epochs + 1))
    options = dict(optimizer=STILL, epochs=3, batch_size=5, validation_data=(X, y))
    history = model.fit(X, y, loss=loss, callbacks=[raising], **options)
    assert_allclose([history["loss"], history["val_loss"]], [expected[:3], expected[:3]])
    for factor in (4, 2):
        change(factor)
        found = model.fit(X, y, **options)["loss"][0], model.evaluate(X, y)["loss"]
        assert_allclose([*found, loss(model.predict(X), y)[0]], expected[factor - 1])


def test_a_switch_between_layers():
    model = model_of(lambda self, x: self.heads[self.task](x), heads=[nn.Dense(4), nn.Dense(4)])
    module = model.layers[0]
    module.task = 0
    model.build(4)
    module.task = 1
    with pytest.raises(ValueError, match="was not used when the model was built"):
        model.predict(X)
    module.task = 0
    assert_allclose(model.predict(X), module.heads[0](X))
