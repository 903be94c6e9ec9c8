"""What a module owns: sublayers, shared weights and state; and how they are frozen or penalized."""

import numpy as np
import pytest
from model_helpers import Scale, assert_gradients_match_differences, state
from numpy.testing import assert_allclose, assert_array_equal
from tensor_helpers import Formula, X, model_of, y

import fastnn as nn


def twice(self, x):
    return self.inner(np.tanh(self.inner(x * self.w)))


def once(self, x):
    return self.inner(x * self.w)


def step(model, **options):
    return model.fit(X, y, **{"loss": "mse", "optimizer": nn.SGD(0.1), "shuffle": False} | options)


class RunningMean(nn.Module):
    def build(self, input_shape):
        self.add_parameter("w", 1.0)
        self.add_state("mean", np.zeros(input_shape))
        self.add_state("calls", 0)

    def forward(self, x, training):
        centred = self.w * (x - self.mean)
        if training:
            self.mean = 0.5 * self.mean + 0.5 * x.mean(0)
            self.calls += 1
        return centred


def test_a_layer_that_is_called_twice_takes_one_step_along_both_gradients(backend, rng):
    model = model_of(twice, backend, inner=nn.Dense(4)).build(4)
    assert_gradients_match_differences(model, X, rng)
    model.backward(nn.MSE()(model.forward(X), y)[1])
    dense = model.layers[0].inner
    expected = dense.W - 0.1 * (dense.dW + 0.5 / len(X) * dense.W)  # penalized once
    step(model, regularizer=nn.L2(0.5))
    assert_allclose(dense.W, expected)


def test_two_modules_share_a_layer_and_so_do_their_copies(backend, rng):
    dense = nn.Dense(4)
    layers = [Formula(once, inner=dense), Formula(lambda self, x: x @ self.inner.W, inner=dense)]
    model = nn.Sequential(layers, dtype="float64", backend=backend).build(4)
    assert_gradients_match_differences(model, X, rng)
    copy, before = nn.Sequential(model.layers, dtype="float64"), state(model)
    assert copy.layers[0].inner is copy.layers[1].inner is not dense
    assert_allclose(copy.predict(X), model.predict(X))
    step(copy)
    assert_array_equal(state(model), before)


def test_a_module_that_is_listed_twice_is_copied():
    module = Formula(once, inner=nn.Dense(4))
    first, second = nn.Sequential([module, module]).build(4).layers
    assert (first.inner.W != second.inner.W).all()
    other = Formula(once, inner=(shared := nn.Dense(4)))
    with pytest.raises(ValueError, match="would no longer share"):
        nn.Sequential([other, other, Formula(once, inner=shared)])


def test_each_call_of_a_dropout_layer_has_its_own_mask(backend):
    both = lambda self, x: np.stack([self.inner(x), self.inner(x)], -1)  # noqa: E731
    out = model_of(both, backend, inner=nn.Dropout(0.5)).forward(np.ones((99, 9)), training=True)
    assert 0.4 < np.mean(out[..., 0] == out[..., 1]) < 0.6


def test_each_call_of_batch_norm_moves_its_statistics(backend):
    model = model_of(
        lambda self, x: self.inner(x) + self.inner(x + 1), backend, inner=nn.BatchNorm()
    )
    step(model)
    assert_allclose(model.layers[0].inner.running_mean, 0.09 * X.mean(0) + 0.1 * (X.mean(0) + 1))


def test_batch_norm_refuses_to_train_on_one_row_of_a_tensor(backend):
    model = model_of(lambda self, x: x + self.inner(x[:1]), backend, inner=nn.BatchNorm())
    with pytest.raises(ValueError, match="one row"):
        step(model)


def test_a_hand_written_layer_within_a_module(backend, rng):
    model = model_of(lambda self, x: np.sin(once(self, x)) + x, backend, inner=Scale()).build(4)
    assert_allclose(model.predict(X), np.sin(1.5 * X) + X)
    assert_gradients_match_differences(model, X, rng)
    written_out = model_of(lambda self, x: np.sin(x * self.w * self.a) + x, backend)
    written_out.layers[0].add_parameter("a", np.full(4, 1.5))
    step(model, batch_size=5), step(written_out, batch_size=5)
    assert_allclose(state(model), state(written_out))
    with pytest.raises((TypeError, ValueError), match="twice"):
        step(model_of(twice, inner=Scale()))


def test_state_follows_each_step_and_only_steps(backend):
    model = nn.Sequential([module := RunningMean()], dtype="float64", backend=backend)
    step(model, batch_size=5, validation_data=(X, y))
    mean = X[:5].mean(0) / 8 + X[5:10].mean(0) / 4 + X[10:].mean(0) / 2
    assert_allclose(model.predict(X), module.w * (X - mean))
    model.forward(X)
    assert module.calls == 3

    model.forward(X, training=True)
    model.backward(y)
    assert_allclose(module.dw, (y * (X - mean)).sum())  # from the state as forward read it
    assert module.calls == 4
    model.reset()
    assert module.calls == 0


def test_state_stays_while_frozen_and_can_be_set(backend):
    model = nn.Sequential([module := RunningMean(), nn.Dense(4)], backend=backend).build(4)
    module.mean, module.trainable = np.arange(4), False
    step(model, optimizer=nn.Adam(0.1, weight_decay=0.1))
    assert_array_equal([*module.mean, module.calls, module.w], [0, 1, 2, 3, 0, 1])


def test_freezing_reaches_inwards_and_gradients_pass_through(backend):
    model = nn.Sequential([nn.Dense(4), Formula(twice, inner=nn.Dense(4))], backend=backend).build(
        4
    )
    first, module = model.layers

    def moved():
        arrays = first.W, module.w, module.inner.W
        before = [array.copy() for array in arrays]
        step(model, regularizer=nn.L2(0.1))
        return [bool((a != b).any()) for a, b in zip(arrays, before, strict=True)]

    module.trainable = False
    assert moved() == [True, False, False]
    module.inner.trainable = True
    assert moved() == [True, False, True]
    module.trainable, module.inner.trainable = True, False
    assert moved() == [True, True, False]


@pytest.mark.parametrize("shape", [(), (3,), (5, 17), (2, 3, 5)])
def test_penalties_reach_only_what_asks_for_them(shape, backend, rng):
    model, start = model_of(lambda self, x: x, backend), rng.normal(size=shape)
    (module,) = model.layers
    module.add_parameter("idle", start, penalized=True)
    history = step(model, regularizer=nn.L1L2(0.6, 1.2))
    assert_allclose(history["penalty"], (0.6 * abs(start) + 0.6 * start**2).sum() / len(X))
    assert_allclose(module.idle, start - 0.1 * (0.6 * np.sign(start) + 1.2 * start) / len(X))
    assert module.w == 1


@pytest.mark.parametrize("shape", [(3,), (5, 17), (2, 3, 5)])
def test_max_norm_limits_each_row_as_it_does_for_dense(shape, backend):
    model = model_of(lambda self, x: x, backend, dense=nn.Dense(4), table=nn.Embedding(9, 17))
    module = model.layers[0]
    module.function = lambda self, x: self.dense(x)
    module.add_parameter("own", np.full(shape, 3.0), penalized=True)
    step(model, regularizer=nn.MaxNorm(0.1))
    for W in (module.dense.W, module.table.W, module.own):
        assert_allclose(np.linalg.norm(W.reshape(len(W), -1), axis=1), 0.1)
