"""An op needs no lowering: the native backend then runs its reference, and gives the same model."""

from dataclasses import replace

import numpy as np
import pytest
from tensor_helpers import Formula

import fastnn as nn
from fastnn import functional as F
from fastnn._ops import OPS, PRIMITIVES
from fastnn.kernels._calling import call

IMAGES = np.random.default_rng(0).standard_normal((260, 4, 4, 2))
y = np.arange(260) % 3


def of_all_kinds():
    images = [nn.Conv2D(3, 3), nn.BatchNorm(), nn.Tanh(), nn.MaxPool2D(), nn.Flatten()]
    residual = nn.Residual([nn.Dense(7), nn.GELU(), nn.Dropout()])
    joined = nn.Concat([[nn.SiLU()], [nn.Dense(2)]])
    return [*images, nn.Dense(7), nn.LayerNorm(), residual, joined, nn.Dense(3)], IMAGES


def narrow():
    """Its batches are stored in bundles."""
    return [nn.Dense(5), nn.Tanh(), nn.Dense(3)], IMAGES[:, 0, 0]


def with_a_module():
    def formula(self, x):
        h = F.softmax(x @ x.mT) @ x * self.w + F.normal_like(x)
        h = np.concatenate([h[:, [1, 0, 1]].max(1), np.exp(h - h.mean(0)).sum(1)[:, ::2]], 1)
        return np.where(h > 0, h, F.stop_gradient(h) / 2)

    return [nn.Dense(5), Formula(formula), nn.Dense(3)], IMAGES[:, 0]


def predictions(network):
    layers, X = network()
    model = nn.Sequential(layers, seed=0, dtype="float64")
    options = dict(loss="cross_entropy", optimizer=nn.SGD(0.1), batch_size=140, verbose=False)
    model.fit(X, y, epochs=2, **options)
    return np.concatenate([model.predict(X), model.predict(X[:1]), model.trace(X, y).output])


FAMILIES = ["tanh", "dense", "batchnorm", "layernorm", "dropout", "convolve", "max_pool", "add"]


@pytest.mark.parametrize(
    ("network", "family"), [(narrow, "tanh"), *((of_all_kinds, name) for name in FAMILIES)]
)
def test_training_and_prediction(network, family, monkeypatch):
    compiled = predictions(network)
    for name, op in OPS.items():
        if name.startswith(family):
            monkeypatch.setattr(op, "lower", None)
    np.testing.assert_allclose(predictions(network), compiled, rtol=0, atol=1e-10)


@pytest.mark.parametrize("first", range(3))
def test_primitives(first, monkeypatch):
    compiled = predictions(with_a_module)
    for op in list(PRIMITIVES.values())[first::3]:
        monkeypatch.setattr(op, "lower", None)
    np.testing.assert_allclose(predictions(with_a_module), compiled, rtol=0, atol=1e-10)


def test_a_direct_call_is_refused():
    op = replace(OPS["layernorm_forward"], lower=None)
    with pytest.raises(NotImplementedError, match="layernorm_forward has no lowering"):
        call(op, (np.ones((2, 3)), np.ones(3), np.ones(3)), None, eps=0.1)
