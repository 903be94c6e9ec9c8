"""A dense layer on a small table of embeddings multiplies the table, to the same result."""

import numpy as np
import pytest
from model_helpers import state, threads
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn


class UsedTwice(nn.Module):
    def __init__(self):
        self.embed, self.dense = nn.Embedding(5, 3), nn.Dense(3)

    def forward(self, ids):
        h = self.embed(ids)
        return h * self.dense(h)


class Tied(UsedTwice):
    """The table and the weights each have gradients from several uses."""

    def forward(self, ids):
        h = self.dense(self.embed(ids)) * self.dense(self.embed(4 - ids))
        return np.tanh(self.dense(h)) @ self.embed.W.T


# The layers, and whether the rewrite applies.
NETWORKS = {
    "plain": (lambda: [nn.Embedding(37, 9), nn.Dense(21), nn.ReLU()], True),
    "no bias": (lambda: [nn.Embedding(5, 20), nn.Dense(1, bias=False)], True),
    "frozen table": (lambda: [nn.Embedding(5, 3, trainable=False), nn.Dense(4)], True),
    "frozen weights": (lambda: [nn.Embedding(5, 3), nn.Dense(4, trainable=False)], True),
    "recurrent": (lambda: [nn.Embedding(5, 3), nn.LSTM(6, return_sequences=True)], True),
    "tied": (lambda: [Tied()], True),
    "used twice": (lambda: [UsedTwice()], False),
    "large table": (lambda: [nn.Embedding(500, 3), nn.Dense(4)], False),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_fit_follows_steps_by_hand_which_rewrite_nothing(name, rng):
    (layers, applies), sgd = NETWORKS[name], nn.SGD(0.1)
    ids, y = rng.integers(5, size=(130, 6)), rng.normal(size=(130, 6, 2))

    def model(**options):
        return nn.Sequential([*layers(), nn.Dense(2)], seed=0, dtype="float64", **options)

    def fitted(count):
        with threads(count):
            (made := model()).fit(ids, y, loss="mse", optimizer=sgd, batch_size=80, shuffle=False)
        return made

    by_hand = model(backend="numpy")
    for rows in (slice(80), slice(80, None)):
        by_hand.backward(nn.MSE()(by_hand.forward(ids[rows], training=True), y[rows])[1])
        by_hand.step(sgd)
    alone = fitted(1)
    assert_allclose(state(alone), state(by_hand), atol=1e-12)
    assert_array_equal(state(fitted(-3)), state(alone))

    calls = (c for stage in alone._learner._trainer.runner.program.stages for c in stage.calls)
    assert any(c.op == "dense_forward" and not c.operands[0].batched for c in calls) == applies
