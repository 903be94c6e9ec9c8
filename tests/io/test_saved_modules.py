"""Modules in files, pickles and copies."""

import copy
import pickle
from collections import namedtuple

import cloudpickle
import numpy as np
import pytest
from io_modules import (
    CUSTOM,
    IDS,
    LABELS,
    Centred,
    Ratings,
    Twice,
    for_sequences,
    nested,
    ratings,
    squared_error,
)
from io_networks import assert_same_future, data_for

import fastnn as nn

X, y = data_for((5,))


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(model, custom=CUSTOM):
        model.save(tmp_path / "model.safetensors")
        return nn.load(tmp_path / "model.safetensors", custom=custom)

    return reloaded


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def duplicate(request, reloaded):
    def pickled(model):
        return pickle.loads(pickle.dumps(model))

    return {"file": reloaded, "pickle": pickled, "deepcopy": copy.deepcopy}[request.param]


@pytest.mark.parametrize("stage", ["new", "built", "trained", "taken from a trained model"])
def test_nested_and_shared_layers_resume(duplicate, stage):
    model = nn.Sequential(nested(), seed=0)
    if stage != "new":
        model.build(5)
    if "trained" in stage:
        model.layers[2].steps[0].mix.trainable = False
        model.fit(X, y, loss="cross_entropy", epochs=2)
    if stage.startswith("taken"):
        model = nn.Sequential(model.layers, seed=1)
    twin = duplicate(model)
    _, first, nest, twice, again, later, *_ = twin.layers
    assert twice.layer is first and nest.named["shared"] is again.layer is later
    assert_same_future(model, twin, X, y, loss="cross_entropy", regularizer=nn.L2(1))
    np.testing.assert_array_equal(nest.unused[1].W, model.layers[2].unused[1].W)


def test_fastnns_own_modules_resume(duplicate):
    model = for_sequences()
    first = model.predict(IDS)
    model.fit(IDS, LABELS, loss="cross_entropy")
    model.layers[2].causal, model.layers[0].tokens.trainable = True, False
    assert_same_future(model, twin := duplicate(model), IDS, LABELS)
    assert_same_future(model, duplicate(model), IDS[:, :3], LABELS)
    twin.reset()
    twin.layers[2].causal = False
    np.testing.assert_array_equal(twin.predict(IDS), first)


def test_long_sequences_load(reloaded):
    model, X = nn.Sequential([nn.Conv1D(2, 3)], seed=0), data_for((300, 1))[0]
    model.fit(X, np.tile(X, 2), loss="mse")
    assert_same_future(model, reloaded(model, custom=()), X, np.tile(X, 2))


def test_reset_gives_the_first_weights(duplicate):
    model = nn.Sequential([Centred(), nn.Dense(3)], seed=0)
    first = model.predict(X)
    model.fit(X, y, loss="cross_entropy")
    twin = duplicate(model)
    assert twin.layers[0].mean.any() and list(twin.layers[0].parameters) == ["gain"]
    twin.reset()
    np.testing.assert_array_equal(twin.predict(X), first)


def test_dicts_keep_their_shapes_and_columns(duplicate):
    pd = pytest.importorskip("pandas")
    X, y = ratings()
    X["facts"] = pd.DataFrame(X["facts"], columns=["age", "year"])
    model = nn.Sequential([Ratings()], seed=0)
    model.fit(X, y, loss=nn.RowLoss(squared_error))
    twin = duplicate(model)
    assert twin.input_shape == {"user": (), "facts": (2,)}
    assert twin.output_shape == {"rating": (), "taste": (3,)}
    assert twin.fit(X, y) == model.fit(X, y)
    swapped = X | {"facts": X["facts"][["year", "age"]]}
    np.testing.assert_equal(twin.predict(swapped), model.predict(X))


def test_a_row_loss_is_asked_for_when_it_is_needed(reloaded):
    loss = nn.RowLoss(lambda out, y: (out[:, 0] - y) ** 2)
    model = nn.Sequential([nn.Dense(2)], seed=0)
    model.fit(X, y, loss=loss)
    bare = reloaded(model)
    np.testing.assert_array_equal(bare.predict(X), model.predict(X))
    for use in (bare.fit, bare.evaluate):
        with pytest.raises(ValueError, match=r"custom=\{'loss.function'"):
            use(X, y)
    assert_same_future(model, reloaded(bare, {"loss.function": loss.function}), X, y)


def test_local_classes_go_through_cloudpickle_and_files(reloaded):
    Pair = namedtuple("Pair", "left right")

    class Fours(nn.Module):
        def __init__(self):
            self.pair = Pair(nn.Dense(3), nn.Dense(3))
            self.add_parameter("w", lambda shape, rng: rng.normal(size=shape), shape=3)

        def forward(self, x):  # it works only for some sizes of batch
            x = x.reshape(len(x) // 4, 4, 5).reshape(len(x), 5)
            return self.pair.left(x) * self.pair.right(x) + self.w

    model = nn.Sequential([Fours()], seed=0)
    model.fit(X, y, loss="cross_entropy", batch_size=8)
    assert_same_future(model, reloaded(model, [Fours, Pair]), X, y)
    assert_same_future(model, cloudpickle.loads(cloudpickle.dumps(model)), X, y)


def test_a_checkpoint_keeps_the_best_of_a_model_with_modules(tmp_path):
    model, path = nn.Sequential([Twice(nn.Dense(5))], seed=0), tmp_path / "best.safetensors"
    for rate in (0.01, 30.0):
        best = nn.Checkpoint(path, monitor="loss")
        model.fit(X, X, loss="mse", optimizer=nn.Adam(rate), batch_size=8, callbacks=[best])
    assert nn.load(path, custom=[Twice]).steps == 3
