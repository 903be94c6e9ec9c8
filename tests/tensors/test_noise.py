"""`uniform_like` and `normal_like`."""

import numpy as np
import pytest
from model_helpers import threads
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from tensor_helpers import X, model_of

import fastnn as nn
from fastnn import functional as F

LAWS = {F.uniform_like: "uniform", F.normal_like: "norm"}


@pytest.fixture(params=LAWS, ids=LAWS.values())
def draw(request):
    return request.param


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_it_follows_its_law_and_nothing_else(draw, dtype):
    model = model_of(lambda self, x: np.stack([draw(x), draw(x)], 1), dtype=dtype)
    noise = np.array([model.forward(np.zeros((500, 17)), training=True) for _ in range(4)])
    assert stats.kstest(noise.ravel(), LAWS[draw]).pvalue > 0.001
    for axis in range(4):  # steps, rows, calls and columns
        one, following = np.delete(noise, 0, axis).ravel(), np.delete(noise, -1, axis).ravel()
        assert abs(np.corrcoef(one, following)[0, 1]) < 4 / np.sqrt(one.size)


@pytest.mark.parametrize("shape", [(1,), (3,), (17,), (2, 3, 5)])
def test_backends_and_threads_draw_alike(draw, shape):
    def formula(self, x):
        return draw(x) + draw(x.sum(0)) + draw(self.w) + draw(x.reshape(x.shape[0], -1)[:, 0]).sum()

    def drawn(backend):
        return model_of(formula, backend).forward(np.zeros((300, *shape)), training=True)

    assert_allclose(drawn("native"), drawn("numpy"), 0, 1e-12)
    with threads(-3):
        played = drawn("native")
    assert_array_equal(played, drawn("native"))


def test_each_step_of_fit_draws_anew(draw, backend):
    model = model_of(lambda self, x: draw(x) + 0 * self.w, backend)
    losses = model.fit(X, X, loss="mse", epochs=20)["loss"] + model.fit(X, X, epochs=20)["loss"]
    assert len(set(losses)) == 40


def test_a_loss_draws_other_noise_than_the_model(draw):
    loss = nn.RowLoss(lambda out, y: abs(out - draw(out)).mean(1))
    assert model_of(lambda self, x: draw(x) * self.w).fit(X, loss=loss)["loss"][0] > 0.1


def test_no_two_rows_of_a_long_prediction_share_their_noise(backend):
    out = model_of(lambda self, x: F.uniform_like(x), backend).predict(np.zeros((40_000, 4)))
    assert len(np.unique(out, axis=0)) == len(out)


def test_the_seed_decides(draw):
    layers = model_of(lambda self, x: draw(x)).layers
    one, same, other = (nn.Sequential(layers, seed=seed).predict(X) for seed in (1, 1, 2))
    assert_array_equal(one, same)
    assert (one != other).all()


def test_on_plain_arrays_each_call_draws_anew(draw):
    assert draw(X).shape == X.shape
    assert (draw(X) != draw(X)).all()
