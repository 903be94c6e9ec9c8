"""What a student's own layer or optimizer gets right without asking, or is told about."""

import copy
import pickle

import numpy as np
import pytest
from model_helpers import EachEpoch, Scale, classifier, fitted, labelled, state
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn

X, y = labelled()


class Centring(nn.Layer):
    """Keeps a running mean, as batch norm does."""

    rate = 0.5

    def build(self, input_shape):
        self.mean, self.passes = np.zeros(input_shape), 0

    def forward(self, x, training):
        if not training:
            return x - self.mean
        self.mean += self.rate * (x.mean(axis=0) - self.mean)
        self.x, self.passes = x, self.passes + 1
        return x - x.mean(axis=0)

    def backward(self, dy):
        return dy - dy.mean(axis=0)


def test_early_stopping_restores_attributes(backend):
    model = classifier(nn.Dense(4), Centring(), backend=backend)
    options = dict(validation_data=(X, (y + 1) % 3), optimizer=nn.Adam(0.1), epochs=9)
    history = fitted(X, y, model, callbacks=[nn.EarlyStopping()], **options).history
    assert model.layers[5].passes == 4 * history.best_epoch < 36
    assert model.evaluate(X, (y + 1) % 3)["loss"] == min(history["val_loss"])


def test_divergence_restores_attributes():
    model = fitted(X, y, classifier(Centring()))
    before = model.predict(X)
    with pytest.raises(nn.DivergenceError):
        fitted(X, y, model, optimizer=nn.SGD(1e300))
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("stored", [False, True])
def test_reset_takes_back_what_training_did_but_not_settings(stored):
    model, fresh = fitted(X, y, classifier(Centring())), classifier(Centring())
    model.layers[4].rate = fresh.layers[4].rate = 0.01
    model = pickle.loads(pickle.dumps(model)) if stored else model
    model.reset()
    assert_array_equal(fitted(X, y, model).predict(X), fitted(X, y, fresh).predict(X))


class InTuple(Scale):
    def forward(self, x, training):
        self.cache = (x, x.mean())
        return x * self.a

    def backward(self, dy):
        self.da = (dy * self.cache[0]).sum(axis=0)
        return dy * self.a


class InDict(InTuple):
    def __init__(self):
        self.cache = {"total": np.zeros(5)}

    def forward(self, x, training):
        if training:
            self.cache[0], self.cache["total"] = x, self.cache["total"] + x.mean(axis=0)
        return x * self.a + self.cache["total"]


class InBuffer(Scale):
    def __init__(self):
        self.x = np.zeros((20, 5), np.float32)

    def forward(self, x, training):
        if training:
            self.x[...] = x
        return x * self.a


class InPart(nn.Layer):
    def build(self, input_shape):
        self.part = Centring()
        self.part.build(input_shape)

    def forward(self, x, training):
        return self.part.forward(x, training)


class LastMean(Scale):
    """Training only writes `mean`, but inference reads it, and only once there is one."""

    mean = None

    def forward(self, x, training):
        if training:
            self.mean = x.mean(axis=0)
        return super().forward(x, training) - (0 if training or self.mean is None else self.mean)


class Floor(nn.Layer):
    """Its state shows in no output for inputs of one sign, and is as long as a batch."""

    def build(self, input_shape):
        self.floor, self.ever, self._seed = np.zeros((4, 5)), np.zeros((4, 5), bool), 7

    def forward(self, x, training):
        if training:
            self.floor = np.tile(np.quantile(x, 0.3, axis=0), (4, 1))
            self.ever |= (x > 2).any(axis=0)
        return np.maximum(x, self.floor[0]) + self.ever[0] + self._seed


KEEPERS = [Scale, Centring, InTuple, InDict, InBuffer, InPart, LastMean, Floor]


@pytest.mark.parametrize("kind", KEEPERS)
def test_early_stopping_restores_state_wherever_it_is_kept(kind):
    model, options = nn.Sequential([kind(), nn.Dense(3)], seed=0), dict(batch_size=20, epochs=6)
    options |= dict(validation_data=(X, (y + 1) % 3), optimizer=nn.Adam(0.1))
    history = fitted(X, y, model, callbacks=[nn.EarlyStopping()], **options).history
    assert model.evaluate(X, (y + 1) % 3)["loss"] == min(history["val_loss"])
    assert history.best_epoch < 6


def test_what_a_layer_only_refers_to_is_left_alone():
    layer, other, rng = Centring(), classifier(), np.random.default_rng(0)
    model = classifier(layer)
    layer.other, layer.model, layer.rng, layer.settings = other, model, rng, {"epochs": 0}
    layer.table = table = np.zeros(3)

    def change(model, history):
        layer.settings["epochs"] += 1
        table[0] = rng.random()

    callbacks = [nn.EarlyStopping(monitor="penalty"), EachEpoch(change)]
    fitted(X, y, model, callbacks=callbacks).reset()
    assert (layer.other, layer.settings, layer.passes) == (other, {"epochs": 2}, 0)
    assert layer.table is table and table[0] == np.random.default_rng(0).random(2)[1]
    assert rng.random() == np.random.default_rng(0).random(3)[2]


def test_an_own_loss_is_stored_without_its_last_batch():
    class Keeping(nn.Loss):
        def __call__(self, out, y):
            self.y, self.error = y, out - y
            return (self.error**2).mean(), 2 * self.error / out.size

    model = fitted(X, X[:, :3], loss=Keeping())
    assert vars(copy.deepcopy(model).loss) == {"y": None, "error": None}
    assert model.loss.y.shape == (12, 3)


@pytest.mark.parametrize("kind", KEEPERS)
def test_a_file_holds_state_and_no_training_rows(kind, tmp_path):
    rows, options = X.astype(np.float32), dict(batch_size=20)
    model = fitted(rows, y, nn.Sequential([kind(), nn.Dense(3)], seed=0), **options)
    model.save(path := tmp_path / "model")
    for data in (path.read_bytes(), pickle.dumps(model)):
        assert not [row for row in rows if row.tobytes() in data]
    twins = nn.load(path, custom=[kind, Centring]), pickle.loads(pickle.dumps(model))
    for _ in range(2):
        assert_array_equal([twin.predict(X) for twin in twins], [model.predict(X)] * 2)
        for each in (model, *twins):
            fitted(rows, y, each, **options)


def test_saving_disturbs_neither_the_layer_nor_shared_generators(tmp_path):
    class Jitter(Scale):
        def forward(self, x, training):
            return super().forward(x + np.random.rand() * training, training)

    model = fitted(X, y, classifier(Jitter()))
    kept, stream = model.layers[4].x, np.random.get_state()
    model.save(tmp_path / "model")
    assert model.layers[4].x is kept and np.random.get_state()[2] == stream[2]
    assert not hasattr(nn.load(tmp_path / "model", custom=[Jitter]).layers[4], "x")


class Undeclared(nn.Layer):
    def build(self, input_shape):
        self.W = np.ones(input_shape)

    def forward(self, x, training):
        self.x = x
        return x * self.W

    def backward(self, dy):
        self.dW, self.dx = (dy * self.x).sum(axis=0), dy * self.W
        return self.dx


class InDicts(nn.Layer):
    def build(self, input_shape):
        self.params, self.grads = {"W": np.ones(input_shape)}, {}

    def forward(self, x, training):
        self.x = x
        return x * self.params["W"]

    def backward(self, dy):
        self.grads["W"] = (dy * self.x).sum(axis=0)
        return dy * self.params["W"]


class Composite(nn.Layer):
    def build(self, input_shape):
        self.part = Scale()
        self.part.build(input_shape)

    def forward(self, x, training):
        return self.part.forward(x, training)

    def backward(self, dy):
        return self.part.backward(dy)


@pytest.mark.parametrize("kind", [Undeclared, InDicts, Composite])
def test_weights_that_nothing_would_update_are_refused(kind):
    for model in (nn.Sequential([kind(), nn.Dense(3)]), classifier(kind())):
        with pytest.raises(ValueError, match=rf"{kind.__name__}.*add_parameter\('[Wa]'"):
            fitted(X, y, model)
    with pytest.raises(ValueError, match="add_parameter"):
        nn.check_gradients(kind(), input_shape=(3,))
    model.backward(model.forward(X, training=True))
    with pytest.raises(ValueError, match="add_parameter"):
        model.step(nn.SGD(0.1))
    assert model.steps == 0
    fitted(X, y, classifier(kind(trainable=False)))


def test_a_layer_may_update_itself_or_skip_some_gradients():
    class Updating(Undeclared):
        def backward(self, dy):
            dx = super().backward(dy)
            self.W -= 0.1 * self.dW
            return dx

    class Skipping(Scale):
        count = 0

        def __init__(self):
            self.t = np.arange(3.0)
            self.dt = np.gradient(self.t)

        def backward(self, dy):
            self.count += 1
            return super().backward(dy) if self.count % 3 == 0 else dy * self.a

    model = fitted(X, y, classifier(Updating(), Skipping()))
    assert np.ptp(model.layers[4].W) > 0 and np.ptp(model.layers[5].a) > 0


def test_placeholders_for_a_parameter_and_its_gradient_do_not_hide_them():
    class Announcing(Scale):
        def __init__(self):
            self.a, self.da = None, np.zeros(8)

    expected = state(fitted(X, y, classifier(Scale())))
    assert_array_equal(state(fitted(X, y, classifier(Announcing()))), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"regularizer": nn.L2(1000)},
        {"regularizer": nn.MaxNorm(1)},
        {"optimizer": nn.SGD(0.1, weight_decay=0.1)},
    ],
)
def test_a_penalty_that_reaches_nothing_is_refused(options):
    model = nn.Sequential([Scale()])
    with pytest.raises(ValueError, match="penalized=True"):
        fitted(X, y, model, **options)
    fitted(X, y, model, regularizer=nn.L2(0))
    fitted(X, y, classifier(Scale()), **options)


def optimizer_with(update, moments=1):
    return type("Own", (nn.Optimizer,), {"update": update, "moments": moments})(0.01)


def test_an_optimizer_that_rebinds_its_arrays_is_refused():
    def rebinds_moment(self, W, dW, moments, lr, step):
        m, v = moments
        m += dW
        v = 0.9 * v + dW**2
        W -= lr * m / (1 + v)

    def rebinds_weights(self, W, dW, moments, lr, step):
        W = W - lr * dW

    with pytest.raises(TypeError, match=r"moments\[1\] but never changes it"):
        fitted(X, y, optimizer=optimizer_with(rebinds_moment, 2))
    with pytest.raises(TypeError, match="never changes W"):
        fitted(X, y, optimizer=optimizer_with(rebinds_weights, 0))


def test_an_optimizer_may_replace_its_moments_or_act_rarely():
    def replacing(self, W, dW, moments, lr, step):
        moments[0] = 0.9 * moments[0] + dW
        W -= lr * moments[0]

    def accumulating(self, W, dW, moments, lr, step):
        moments[0] += dW
        if step % 4 == 0 and W.ndim == 2:
            W -= lr * moments[0]
            moments[0][...] = 0

    expected = state(fitted(X, y, optimizer=nn.SGD(0.01, momentum=0.9)))
    assert_allclose(
        state(fitted(X, y, optimizer=optimizer_with(replacing, 2))), expected, atol=1e-6
    )
    assert fitted(X, y, optimizer=optimizer_with(accumulating)).steps == 8


class Random(nn.Layer):
    def build(self, input_shape):
        self.add_parameter("w", self.rng.normal(size=input_shape))

    def forward(self, x, training):
        self.x, self.mask = x, self.rng.random(x.shape) < 0.8
        return x * self.w * self.mask

    def backward(self, dy):
        self.dw = (dy * self.x * self.mask).sum(axis=0)
        return dy * self.w * self.mask


def test_a_layers_generator_follows_the_seed():
    def make(seed=0):
        return classifier(Random(), Random(), seed=seed)

    model, refused = make().build((5,)), make()
    with pytest.raises(ValueError):
        fitted(X, y + 9, refused)
    assert_array_equal(state(refused.build((5,))), state(model))
    weights = [layer.w for m in (model, make(1).build((5,))) for layer in m.layers[4:6]]
    assert len({w.tobytes() for w in weights}) == 4
    assert not np.array_equal(model.predict(X), model.predict(X))
    masks = [fitted(X, y, model, epochs=1).layers[4].mask for _ in range(2)]
    assert not np.array_equal(*masks)
    resumed = fitted(X, y, copy.deepcopy(model), validation_data=(X, y))
    assert_array_equal(state(resumed), state(fitted(X, y, make(), epochs=4)))
    assert nn.check_gradients(Random(), input_shape=(3,))


def test_an_own_layer_runs_outside_a_model_and_may_leave_out_training():
    class Brief(Scale):
        def forward(self, x):
            return super().forward(x, True)

    layer = Brief()
    layer.build((5,))
    assert_array_equal(layer.backward(layer.forward(X)), X * 1.5 * 1.5)
    assert_array_equal(layer.da, (X * 1.5 * X).sum(axis=0))
    expected = state(fitted(X, y, nn.Sequential([Scale(), nn.Dense(3)], seed=0)))
    assert_array_equal(state(fitted(X, y, nn.Sequential([layer, nn.Dense(3)], seed=0))), expected)


def training(**methods):
    return lambda: fitted(X, y, classifier(type("Own", (Scale,), methods)()))


HABITS = {
    "Own.forward returned a tuple.*on self": training(forward=lambda s, x, training: (x, x)),
    "Own.backward returned a tuple": training(backward=lambda s, dy: (Scale.backward(s, dy), dy)),
    r"Own.backward must take \(self, dy\)": training(backward=lambda s, dy, cache: dy),
    "Own.forward gave NaN": training(
        forward=lambda s, x, t: Scale.forward(s, x, t) + np.log(x - 1)
    ),
    "Own.backward gave NaN": training(backward=lambda s, dy: Scale.backward(s, dy) * np.nan),
    "the loss <lambda> gave NaN": lambda: fitted(X, y, loss=lambda out, y: (0, np.log(out))),
    "Outside a model, assign": lambda: Random().build((3,)),
    r"Sequential\(\[Dense\(3\)\]\).build": lambda: nn.Dense(3).build((4,)),
    r"Sequential\(\[Dense\(3\)\]\).predict": lambda: nn.Dense(3)(X),
    r"model.predict\(X\)": lambda: classifier()(X),
    r"model.layers\[0\]": lambda: classifier()[0],
    "compile.*give fit": lambda: classifier().compile(loss="mse"),
    "Dense: too many.*learns the size.*Dense.units": lambda: nn.Dense(64, 10),
    "BatchNorm: too many": lambda: nn.BatchNorm(64),
    r"activation.*\[Dense\(10\), ReLU\(\)\]": lambda: nn.Dense(10, activation="relu"),
    "ReLU: there is no argument 'inplace'": lambda: nn.ReLU(inplace=True),
    r"Linear.*Dense\(units\)": lambda: nn.Linear,
    r"learning_rate.*Adam\(lr=": lambda: nn.Adam(learning_rate=0.1),
    r"fit: there is no argument 'lr'": lambda: fitted(X, y, lr=0.1),
    "in one list": lambda: nn.Sequential(nn.Dense(3), nn.ReLU()),
}


@pytest.mark.parametrize("message", HABITS)
def test_a_habit_from_elsewhere_is_answered_with_the_way_here(message):
    with np.errstate(all="ignore"), pytest.raises(Exception, match=message):
        HABITS[message]()
