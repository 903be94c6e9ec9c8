"""What goes into a module and comes out: dicts, ids and other shapes, from any thread."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_helpers import state
from numpy.testing import assert_allclose, assert_array_equal
from tensor_helpers import X, model_of, y

import fastnn as nn

IDS = np.arange(12) % 5


def two_heads(self, x):
    h = self.dense(x["values"]) + self.table(x["ids"])
    return {"wide": h, "single": h.sum(1)}


def both_errors(out, y):
    return ((out["wide"] - y["wide"]) ** 2).sum(1) + abs(out["single"] - y["single"])


@pytest.fixture
def model(backend):
    return model_of(two_heads, backend, dense=nn.Dense(4), table=nn.Embedding(5, 4))


def test_dicts_go_by_their_keys(model):
    out, module = model.predict({"values": X, "ids": IDS}), model.layers[0]
    assert_allclose(out["wide"], X @ module.dense.W.T + module.table.W[IDS])
    assert_array_equal(model.predict({"ids": list(IDS), "values": X})["single"], out["single"])

    targets, weights = {"single": y[:, 0], "wide": y}, np.linspace(0.5, 1.5, 12)
    options = dict(loss=nn.RowLoss(both_errors), sample_weight=weights)
    inputs, expected = {"ids": IDS, "values": X}, np.mean(weights * both_errors(out, targets))
    assert_allclose(model.evaluate(inputs, targets, **options)["loss"], expected)
    history = model.fit(inputs, targets, optimizer=nn.SGD(1e-30), batch_size=5, **options)
    assert_allclose(history["loss"], expected)  # so shuffling kept the parts of a row together


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"values": X}, "ids"),
        ({"values": X, "ids": IDS[:5]}, "rows"),
        ({"values": X * np.nan, "ids": IDS}, "values.*NaN"),
        (X, "ids"),
    ],
)
def test_a_dict_that_does_not_fit(model, inputs, words):
    model.predict({"values": X, "ids": IDS})
    with pytest.raises(ValueError, match=words):
        model.predict(inputs)


@pytest.mark.parametrize("shape", [(12, 1), (4, 3), (2, 2, 3)])
def test_embedding_adds_up_the_gradients_of_a_repeated_id(shape, backend, rng):
    model = nn.Sequential([table := nn.Embedding(7, 17)], dtype="float64", backend=backend)
    out = model.forward(ids := IDS.reshape(shape))
    assert_array_equal(out.reshape(12, 17), table.W[IDS])
    model.backward(upstream := rng.normal(size=out.shape))
    assert_allclose(table.dW, np.eye(7)[ids.ravel()].T @ upstream.reshape(12, 17))


@pytest.mark.parametrize("bad", [5, -1, 0.5, 1e30])
def test_an_id_out_of_range_changes_nothing(bad, backend):
    layers = [nn.Embedding(5, 4), nn.Flatten(), nn.BatchNorm()]
    model, ids = nn.Sequential(layers, backend=backend), IDS[:, None]
    model.fit(ids, y, loss="mse")
    before, wrong = state(model), np.vstack([ids[1:], [bad]])
    for use in (
        lambda: model.fit(wrong, y, batch_size=4),
        lambda: model.predict(wrong),
        lambda: model.forward(wrong, training=True),
    ):
        with pytest.raises(IndexError, match="whole numbers from 0 to 4"):
            use()
        assert_array_equal(state(model), before)
    assert np.isfinite(model.fit(ids, y)["loss"]).all()


def test_reshape(backend):
    model = nn.Sequential([nn.Reshape((-1, 2)), nn.Reshape(4)], dtype="float64", backend=backend)
    assert_array_equal(model.forward(X), X)
    assert_array_equal(model.backward(y), y)
    assert model.layers[0].output_shape == (2, 2)
    with pytest.raises(ValueError, match=r"\(4,\) cannot take the shape"):
        nn.Sequential([nn.Reshape((3, -1))]).predict(X)


@pytest.mark.parametrize(
    "function",
    [lambda x: x - x.mean(0), lambda x: x / x.max(), lambda x: x[::-1], lambda x: x / len(x)],
)
def test_rows_that_depend_on_each_other_are_predicted_together(function, backend, rng):
    many = rng.normal(size=(40_000, 2))
    assert_allclose(model_of(lambda self, x: function(x), backend).predict(many), function(many))


@pytest.mark.parametrize("function", [np.sin, lambda x: x - x.mean(0), lambda x: np.sin(x.T).T])
def test_threads_predict_at_once(function, backend):
    model = model_of(lambda self, x: function(self.dense(x)), backend, dense=nn.Dense(3)).build(4)
    dense, sizes = model.layers[0].dense, [1 + i % 12 for i in range(100)]

    def error(rows):
        return abs(model.predict(X[:rows]) - function(X[:rows] @ dense.W.T)).max()

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error, sizes)) < 1e-14
