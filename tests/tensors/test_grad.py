"""`grad` and `value_and_grad`, against closed forms."""

from collections import namedtuple

import numpy as np
import pytest
from model_helpers import Scale, assert_gradients_match_differences
from numpy.testing import assert_allclose, assert_array_equal
from tensor_helpers import X, model_of, y

import fastnn as nn
from fastnn import functional as F


def test_any_order_of_a_number():
    function, x = np.sin, 0.3
    for expected in (np.cos(x), -np.sin(x), -np.cos(x), np.sin(x)):
        function = nn.grad(function)
        assert function(x) == pytest.approx(expected, 1e-14)


def test_the_value_and_several_arguments():
    def loss(W, b, X, scale=1):
        return scale * ((X @ W + b - y) ** 2).sum()

    W, b = np.eye(4) / 2, [1, 2, 3, 4]
    value, (db, dW) = nn.value_and_grad(loss, argnums=(1, 0))(W, b, X, scale=3)
    assert value == pytest.approx(loss(W, b, X, 3))
    assert_allclose(dW, 6 * X.T @ (X @ W + b - y))
    assert_allclose(db, 6 * (X @ W + b - y).sum(0))


def test_containers_keep_their_form_and_what_is_unused_gets_zeros():
    Pair = namedtuple("Pair", "a b")
    given = {"pair": Pair(X, y), "rest": [X[0], 2.0]}
    found = nn.grad(lambda p: (p["pair"].a * p["pair"].b).sum() * p["rest"][1])(given)
    assert_allclose(found["pair"], Pair(2 * y, 2 * X))
    assert_array_equal(found["rest"][0], np.zeros(4))
    assert found["rest"][1] == pytest.approx((X * y).sum())


@pytest.mark.parametrize(("given", "used"), [("f4", "f4"), ("f8", "f8"), ("i4", "f8"), ("?", "f8")])
def test_the_precision_is_that_of_the_argument(given, used):
    slope = nn.grad(lambda x: (x + x * x).sum())(np.ones(3, given))
    assert_array_equal(slope, np.full(3, 3, used), strict=True)


def test_only_the_use_as_that_argument_counts():
    assert nn.grad(lambda a, b: a * b**2, (0, 1))(3.0, 3.0) == (9, 18)
    assert nn.grad(lambda x: x * nn.grad(lambda z: x + z)(x))(1.0) == 1
    assert nn.grad(lambda x: x * F.stop_gradient(x))(3.0) == 3


def test_the_argument_is_left_as_it_was():
    def doubled(x):
        x *= 2
        return (x * x).sum()

    given = X.copy()
    assert_allclose(nn.grad(doubled)(given), 8 * X)
    assert_array_equal(given, X)


def test_a_trained_layer_is_a_fixed_function():
    dense = nn.Sequential([nn.Dense(3)], dtype="float64").build(4).layers[0]
    assert_allclose(nn.grad(lambda x: dense(x).sum())(X), np.ones((12, 3)) @ dense.W)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.grad(np.sin)(X), "one number, not shape"),
        (lambda: nn.grad(np.sin(X)), "takes a function"),
        (lambda: nn.grad(np.sum, 1)(X), "argnums is 1"),
        (lambda: nn.grad(lambda x: x if x > 0 else -x)(1.0), "np.where"),
        (lambda: nn.grad(lambda x: (x.sum(), x))(X), "one number"),
        (lambda: nn.grad(lambda x: None)(X), "one number"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_a_second_derivative_through_layers_trains(backend, rng):
    def curvature(self, x):
        slope = nn.grad(lambda x: self.last(np.tanh(self.first(x))).sum())
        return nn.grad(lambda x: slope(x)[:, 0].sum())(x)

    model = model_of(curvature, backend, first=nn.Dense(5), last=nn.Dense(1)).build(4)
    W, v = model.layers[0].first.W, model.layers[0].last.W
    h = np.tanh(X @ W.T)
    assert_allclose(model.predict(X), (-2 * h * (1 - h**2) * v * W[:, 0]) @ W)
    assert_gradients_match_differences(model, X, rng)


@pytest.mark.parametrize(("layer", "name"), [(nn.LayerNorm, "layernorm"), (Scale, "Scale")])
def test_a_layer_with_only_one_derivative_is_named(layer, name):
    def slope(self, x):
        return nn.grad(lambda x: np.sin(self.inner(x * self.w)).sum())(x)

    with pytest.raises(TypeError, match=name):
        model_of(slope, inner=layer()).fit(X, y, loss="mse")


def test_a_branch_is_refused_without_a_word_of_forward():
    with pytest.raises(TypeError, match="np.where") as error:
        nn.grad(lambda x: x if x > 0 else -x)(1.0)
    assert "forward" not in str(error.value)
