"""Users' functions that name the model's own layers follow them into a copy, or raise."""

import copy
from functools import partial
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
from io_networks import assert_same_future, data_for

import fastnn as nn

X, y = data_for((5,))
named_globally = None


def penalized(layer, out, y):
    return (out[:, 0] - y) ** 2 + (layer.W**2).sum()


def by_a_global(out, y):
    return penalized(named_globally.layers[0], out, y)


@pytest.fixture(params=["file", "cloudpickle", "deepcopy"])
def duplicate(request, tmp_path):
    def duplicate(model, custom):
        if request.param == "file":
            model.save(tmp_path / "model.safetensors")
            return nn.load(tmp_path / "model.safetensors", custom=custom)
        if request.param == "deepcopy":
            return copy.deepcopy(model)
        return cloudpickle.loads(cloudpickle.dumps(model))

    return duplicate


@pytest.mark.parametrize("naming", ["layer", "list", "model"])
def test_a_closure_follows_its_layer(duplicate, naming):
    model = nn.Sequential(layers := [first := nn.Dense(3), nn.Dense(1)], seed=0)
    function = {
        "layer": lambda out, y: penalized(first, out, y),
        "list": lambda out, y: penalized(layers[0], out, y),
        "model": lambda out, y: penalized(model.layers[0], out, y),
    }[naming]
    model.fit(X, y, loss=nn.RowLoss(function))
    custom = {"loss.function": function}
    twin = duplicate(duplicate(model, custom), custom)
    assert_same_future(model, twin, X, y)
    expected = twin.evaluate(X, y)
    first.W = 0 * first.W
    assert twin.evaluate(X, y) == expected


def test_another_models_layer_stays_a_constant():
    teacher = nn.Sequential([nn.Dense(1)], seed=1).build(5)
    model = nn.Sequential([nn.Dense(1)], seed=0)
    model.fit(X, y, loss=nn.RowLoss(lambda out, y: penalized(teacher.layers[0], out, y)))
    assert_same_future(model, copy.deepcopy(model), X, y)


def test_a_global_must_name_the_model_that_trains(duplicate, monkeypatch):
    model = nn.Sequential([nn.Dense(1)], seed=0)
    monkeypatch.setitem(globals(), "named_globally", model)
    model.fit(X, y, loss=nn.RowLoss(by_a_global))
    twin = duplicate(model, [by_a_global])
    with pytest.raises(ValueError, match="names none of this one's"):
        twin.fit(X, y)
    expected = model.fit(X, y)
    monkeypatch.setitem(globals(), "named_globally", twin)
    assert twin.fit(X, y) == expected


class Parts:
    def __init__(self, layer):
        self.layer = layer


class Indirect(nn.Module):
    def __init__(self):
        self.dense = nn.Dense(5)
        self.steps = [self.squash, lambda x: self.dense(x), self.dense.forward]
        self.parts = Parts(self.dense)

    def squash(self, x):
        return np.tanh(self.parts.layer(x))

    def forward(self, x):
        for step in self.steps:
            x = step(x)
        return x


def test_a_modules_methods_closures_and_objects_follow_it(duplicate, monkeypatch):
    model = nn.Sequential([Indirect()], seed=0)
    monkeypatch.setitem(globals(), "steps", model.layers)  # only a namesake of an attribute
    model.fit(X, X, loss="mse")
    custom = {"Indirect": Indirect, "Parts": Parts}
    custom["layers.0.attributes.steps.1"] = Indirect().steps[1]
    assert_same_future(model, duplicate(model, custom), X, X)


@pytest.mark.parametrize("holder", [partial, lambda layer: SimpleNamespace(layer=layer)])
def test_what_cannot_follow_is_refused(duplicate, holder):
    model = nn.Sequential([module := Indirect()])
    module.parts = holder(module.dense)
    with pytest.raises(TypeError, match="layers.0.attributes.parts: it names a layer"):
        duplicate(model, ())


def test_a_forward_that_names_a_layer_from_outside_is_refused(duplicate):
    first = nn.Dense(3)

    class Decoder(nn.Module):
        def forward(self, x):
            return x @ first.W

    with pytest.raises(TypeError, match="Decoder.forward: .* Keep that layer in an attribute"):
        duplicate(nn.Sequential([first, Decoder()]).build(5), [Decoder])
