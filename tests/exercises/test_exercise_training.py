"""Answers that pass train among the compiled layers, and end where the built-in ones do."""

import numpy as np
import pytest
from exercise_answers import answer

import fastnn as nn

rng = np.random.default_rng(0)
X = rng.normal(size=(96, 6))
y = (X[:, 0] * X[:, 1] > 0).astype(int)
FIT = dict(loss="cross_entropy", epochs=5, batch_size=16, verbose=False)


def network(dense=nn.Dense, norm=nn.BatchNorm):
    layers = [nn.Dense(8), nn.Tanh(), dense(7), nn.Tanh(), norm(), nn.Dense(2)]
    model = nn.Sequential(layers, seed=0, dtype="float64").build((6,))
    for layer in model.layers[0], model.layers[2], model.layers[5]:
        layer.W = np.random.default_rng(1).normal(size=layer.W.shape) / 3
    return model


def assert_same_and_trained(own, built_in):
    np.testing.assert_allclose(own.predict(X), built_in.predict(X), atol=1e-9)
    assert abs(own.predict(X) - network().predict(X)).max() > 0.1


@pytest.mark.parametrize("module", [False, True])
def test_dense_batch_norm_and_adam_match_the_built_in_ones(module):
    own = network(answer("dense", module=module), answer("batch_norm", module=module))
    built_in = network()
    own.fit(X, y, optimizer=answer("adam")(0.01), regularizer=nn.L2(0.5), **FIT)
    built_in.fit(X, y, optimizer=nn.Adam(0.01), regularizer=nn.L2(0.5), **FIT)
    assert_same_and_trained(own, built_in)


def test_l2_in_a_step_by_hand_matches_the_built_in_one():
    own, built_in, l2 = network(), network(), answer("l2")
    for _ in range(10):
        for model in own, built_in:
            model.backward(nn.CrossEntropy()(model.forward(X, training=True), y)[1])
        for layer in own.layers[0], own.layers[2], own.layers[5]:
            layer.dW += l2(layer.W, layer.b, 5.0, len(X))[1]
        own.step(nn.SGD(0.1))
        built_in.step(nn.SGD(0.1), regularizer=nn.L2(5.0), n=len(X))
    assert_same_and_trained(own, built_in)


def test_dropout_shrinks_weights_as_the_built_in_one_does():
    """The masks differ, but dropout before a linear layer is a ridge penalty on average."""
    p, target = 0.3, X @ np.arange(6.0)
    gram = X.T @ X
    ridge = np.linalg.solve(gram + p / (1 - p) * np.diag(np.diag(gram)), X.T @ target)
    for dropout in answer("dropout"), nn.Dropout:
        model = nn.Sequential([dropout(p), nn.Dense(1, bias=False)], seed=0)
        optimizer = nn.SGD(nn.InverseTimeDecay(0.2, 0.2))
        model.fit(
            X, target, loss="mse", optimizer=optimizer, epochs=500, batch_size=96, verbose=False
        )
        np.testing.assert_allclose(model.layers[1].W[0], ridge, atol=0.1)


@pytest.mark.parametrize("module", [False, True])
def test_attention_trains_as_pytorchs_does(module):
    torch = pytest.importorskip("torch")
    x, wanted = np.split(np.random.default_rng(0).normal(size=(8, 5, 6)), 2, axis=-1)
    layers = [nn.Dense(9), answer("attention", module=module)(causal=True), nn.Flatten()]
    model = nn.Sequential(layers, seed=0, dtype="float64").build((5, 3))
    W, b = (torch.tensor(p.copy(), requires_grad=True) for p in layers[0].parameters.values())
    optimizer = torch.optim.SGD([W, b], lr=0.5)
    for _ in range(10):
        optimizer.zero_grad()
        QKV = (torch.tensor(x) @ W.T + b).chunk(3, dim=-1)
        out = torch.nn.functional.scaled_dot_product_attention(*QKV, is_causal=True)
        (out - torch.tensor(wanted)).square().mean().backward()
        optimizer.step()
    model.fit(x, wanted.reshape(8, -1), loss="mse", optimizer=nn.SGD(0.5), epochs=10, verbose=False)
    np.testing.assert_allclose(layers[0].W, W.detach(), atol=1e-10)
