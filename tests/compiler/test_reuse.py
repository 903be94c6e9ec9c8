"""Repeated work is merged, and a shared weight's gradient summed in place, to the same result."""

from collections import Counter

import numpy as np
import pytest
from model_helpers import state, threads
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn
from fastnn.functional import sigmoid


class Looped(nn.Module):
    """A layer and a plain matrix, each used four times; the matrix both ways round."""

    def __init__(self, width):
        self.dense = nn.Dense(width)
        self.add_parameter("U", nn.Normal(0.3), (width, width), penalized=True)
        self.add_parameter("c", nn.Normal(0.3), width)

    def forward(self, x):
        for _ in range(4):
            x = sigmoid(self.dense(x) @ self.U + self.c) @ self.U.T
        return (x - x.mean(axis=0)) * x.var(axis=0) + x.sum(axis=-1, keepdims=True)


def data(shape):
    return np.random.default_rng(0).normal(size=(2, *shape))


def trained(shape, count=1):
    model = nn.Sequential([Looped(shape[-1])], seed=0, dtype="float64")
    with threads(count):
        options = dict(optimizer=nn.Adam(0.01), regularizer=nn.L2(1.0), batch_size=None)
        model.fit(*data(shape), loss="mse", epochs=3, **options)
    return model


@pytest.mark.parametrize("shape", [(5, 1), (9, 3), (40, 17), (33, 70), (700, 17), (50, 11, 3)])
def test_fit_follows_steps_by_hand_which_rewrite_nothing(shape):
    (X, y), optimizer = data(shape), nn.Adam(0.01)
    model = nn.Sequential([Looped(shape[-1])], seed=0, dtype="float64", backend="numpy")
    for _ in range(3):
        model.backward(nn.MSE()(model.forward(X, training=True), y)[1])
        model.step(optimizer, regularizer=nn.L2(1.0))
    fitted = trained(shape)
    assert_allclose(state(fitted), state(model), atol=1e-11)
    assert_array_equal(state(trained(shape, -3)), state(fitted))


def test_the_rewrites_take_place():
    program = trained((40, 17))._learner._trainer.runner.program
    calls = Counter((call.op, call.split.kernel) for s in program.stages for call in s.calls)
    assert calls["summed_sums", "outer_products"] == 4 + 8
    assert calls["relay", "transpose_matrix"] == calls["transpose", "transpose_matrix"] == 1
    assert calls["subtract", "subtract_each"] == 1  # which `var` states again
    assert not calls["broadcast", "read_view"]


@pytest.mark.parametrize("width", [3, 16])
def test_a_frozen_layer_used_again_and_again_in_a_narrow_network(width):
    class Residual(nn.Module):
        def __init__(self):
            self.dense = nn.Dense(width, trainable=False)

        def forward(self, x):
            for _ in range(3):
                x = x + np.tanh(self.dense(x))
            return x

    def fitted(backend):
        layers = [nn.Dense(width), Residual()]
        model = nn.Sequential(layers, seed=0, dtype="float64", backend=backend)
        model.fit(*data((400, width)), loss="mse", optimizer=nn.SGD(0.1), batch_size=None)
        return state(model)

    assert_allclose(fitted("native"), fitted("numpy"), atol=1e-12)
