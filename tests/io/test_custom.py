"""Users' own layers, losses, optimizers and functions in files, pickles and copies."""

import copy
import pickle
import threading
from functools import partial

import numpy as np
import pytest
from io_networks import Noisy, assert_same_future, data_for

import fastnn as nn

X, y = data_for((5,))


class Centre(nn.Layer):
    """No parameters, but a running mean that calling `build` again would wipe."""

    def build(self, input_shape):
        self.mean = np.zeros(input_shape)

    def forward(self, x, training):
        if training:
            self.mean = 0.5 * self.mean + 0.5 * x.mean(axis=0)
        return x - self.mean

    def backward(self, dy):
        return dy


class Block(nn.Residual):
    def __init__(self, width):
        super().__init__([nn.Dense(width), Centre()])


class Scaled(nn.Loss):
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, out, y):
        value, gradient = nn.CrossEntropy()(out, y)
        return self.factor * value, self.factor * gradient


class Signed(nn.Optimizer):
    moments = 1

    def update(self, W, dW, moments, lr, step):
        moments[0] += dW
        W -= lr * np.sign(moments[0]) / step


def rate(step):
    return 0.1 / (1 + step)


def largest(y, out):
    return out.max()


def through_file(model, tmp_path, custom=()):
    model.save(tmp_path / "model.safetensors")
    return nn.load(tmp_path / "model.safetensors", custom=custom)


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def duplicate(request, tmp_path):
    custom = [Noisy, Centre, Block, Scaled, Signed, rate, largest]
    return {
        "file": partial(through_file, tmp_path=tmp_path, custom=custom),
        "pickle": lambda model: pickle.loads(pickle.dumps(model)),
        "deepcopy": copy.deepcopy,
    }[request.param]


def own_model():
    return nn.Sequential([nn.Dense(4), Noisy(0.3), Block(4), nn.Dense(3)], seed=0)


@pytest.mark.parametrize("epochs", [0, 2])
def test_everything_of_a_users_own_resumes(duplicate, epochs):
    model, recipe = own_model(), dict(loss=Scaled(2), optimizer=Signed(rate), metrics=[largest])
    if epochs:
        model.fit(X, y, epochs=epochs, **recipe)
    twin = duplicate(model)
    if epochs:
        assert twin.evaluate(X, y) == model.evaluate(X, y)
    assert_same_future(model, twin, X, y, regularizer=nn.L2(1), **({} if epochs else recipe))
    twin.reset()
    assert twin.layers[1].shift == 0.5 and (twin.layers[1].w == 2).all()


def test_attributes_keep_their_types_and_what_they_share(duplicate):
    model = own_model().build(5)
    layer, centre = model.layers[1], model.layers[2].branches[0][1]
    values = [(1, "a"), {2: [None]}, float("inf"), np.float32(2), np.dtype("int8"), nn.He(), 2**80]
    values += [slice(1, None, -2), np.mean, np.tanh, np.float32, nn.functional.relu]
    layer.values, layer.tied, centre.rng = values, model.layers[3], layer.rng
    twin = duplicate(model)
    assert repr(twin.layers[1].values) == repr(values)
    assert twin.layers[1].tied is twin.layers[3]
    assert twin.layers[2].branches[0][1].rng is twin.layers[1].rng is not layer.rng


def test_missing_classes_are_all_named(tmp_path):
    model = own_model()
    model.fit(X, y, loss=Scaled(2))
    with pytest.raises(ValueError, match=r"custom=\[Block, Centre, Scaled\]"):
        through_file(model, tmp_path, [Noisy])
    with pytest.raises(ValueError, match="Noisy must be a subclass of Layer"):
        through_file(model, tmp_path, dict(Noisy=dict, Block=Block, Centre=Centre, Scaled=Scaled))
    with pytest.raises(TypeError, match="Give a lambda in a dict"):
        through_file(model, tmp_path, [lambda step: 0.1])


def test_functions_may_be_left_out_until_they_are_needed(tmp_path):
    ones, halving = lambda shape, rng: np.ones(shape), lambda step: 0.5**step
    model = nn.Sequential([nn.Dense(3, init=ones)])
    model.fit(X, y, loss="cross_entropy", optimizer=nn.Adam(halving), metrics=[largest])
    bare = through_file(model, tmp_path)
    np.testing.assert_array_equal(bare.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"custom=\{'optimizer.lr'"):
        bare.fit(X, y)
    with pytest.raises(ValueError, match=r"custom=\{'layers.0.init'"):
        copy.deepcopy(bare).reset()
    assert_same_future(model, through_file(bare, tmp_path, {"optimizer.lr": halving}), X, y)
    with pytest.raises(ValueError, match="your function 'largest'"):
        model.fit(X, y, metrics=[largest])
        through_file(model, tmp_path).evaluate(X, y)


def test_lambdas_and_local_classes_can_be_copied():
    class Local(Noisy):
        pass

    model = nn.Sequential([nn.Dense(3, init=lambda shape, rng: rng.normal(size=shape)), Local()])
    model.fit(X, y, loss=lambda out, y: (0.0, out), optimizer=nn.SGD(lambda step: 0.001))
    assert_same_future(model, copy.deepcopy(model), X, y)


class Decay:
    def __call__(self, step):
        return 0.9**step

    def slowly(self, step):
        return 0.99**step


@pytest.mark.parametrize("lr", [Decay(), Decay().slowly, partial(pow, 0.9), np.tanh])
def test_any_callable_can_be_the_rate(lr, tmp_path):
    model = nn.Sequential([nn.Dense(3)])
    model.fit(X, y, loss="cross_entropy", optimizer=nn.SGD(lr))
    custom = {"Decay": Decay, "slowly": lr, "optimizer.lr": lr, "tanh": lr}
    assert_same_future(model, copy.deepcopy(model), X, y)
    assert_same_future(model, through_file(model, tmp_path, custom), X, y)


def test_what_a_callback_added_to_the_history_is_kept(duplicate):
    model = nn.Sequential([nn.Dense(3)])
    model.fit(X, y, loss="cross_entropy", epochs=2)["note"] = ["warm", np.float32(np.inf)]
    assert duplicate(model).history == model.history


def test_two_classes_of_one_name_are_told_apart(tmp_path):
    Other = type("Centre", (Centre,), {})
    model = nn.Sequential([Centre(), Other()])
    with pytest.raises(ValueError, match="your own layers.1"):
        through_file(model, tmp_path, [Centre])
    loaded = through_file(model, tmp_path, {"Centre": Centre, "layers.1": Other})
    assert list(map(type, loaded.layers)) == [Centre, Other]


def test_what_cannot_be_stored_is_refused_by_name(tmp_path):
    model = nn.Sequential([Centre()])
    model.layers[0].seen = {1, 2}
    with pytest.raises(TypeError, match=r"layers\.0\.attributes\.seen: .* type set"):
        through_file(model, tmp_path)
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(model)).layers[0].seen == {1, 2}


def test_getstate_and_setstate_are_honoured(tmp_path):
    class Locked(Centre):
        def __init__(self):
            self.lock = threading.Lock()

        def __getstate__(self):
            return {name: v for name, v in super().__getstate__().items() if name != "lock"}

        def __setstate__(self, state):
            vars(self).update(state, lock=threading.Lock())

    loaded = through_file(nn.Sequential([Locked()]).build(5), tmp_path, [Locked])
    assert not loaded.layers[0].lock.locked()


def test_a_class_edited_since_saving_is_noticed(tmp_path):
    class Edited(Centre):
        def forward(self, x, training):
            return x * self.gain

    with pytest.raises(ValueError, match="Edited does not work with .* no attribute 'gain'"):
        through_file(nn.Sequential([Centre()]).build(5), tmp_path, {"Centre": Edited})
