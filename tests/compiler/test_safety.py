"""Nothing done from Python may crash a model, or quietly spoil it."""

import copy
import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_helpers import EachEpoch, Scale, classifier, fitted, labelled, state, threads
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn

X, y = labelled()


def failing(base, method, error, calls):
    """An object whose method raises on one call, and otherwise works."""
    count = iter(range(10**9))

    def sometimes_fail(self, *arguments):
        if next(count) == calls:
            raise error
        return getattr(base, method)(self, *arguments)

    return type("Failing", (base,), {method: sometimes_fail})()


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("where", ["forward", "backward", "loss", "optimizer", "callback"])
def test_an_exception_keeps_its_traceback_and_the_last_whole_step(where, error, backend):
    def parts(fail):
        calls = {"forward": 3, "backward": 2, "loss": 2, "optimizer": 15, "callback": 1}
        at = {name: count if fail and name == where else -1 for name, count in calls.items()}
        method = "backward" if where == "backward" else "forward"
        return dict(
            model=classifier(failing(Scale, method, error, at[method]), backend=backend),
            loss=failing(nn.CrossEntropy, "__call__", error, at["loss"]),
            optimizer=failing(nn.Adam, "update", error, at["optimizer"]),
            callbacks=[failing(nn.Callback, "on_epoch_end", error, at["callback"])],
            batch_size=None,
        )

    broken, sound = parts(True), parts(False)
    with pytest.raises(error) as caught:
        fitted(X, y, epochs=5, **broken)
    assert caught.traceback[-1].name == "sometimes_fail"
    assert broken["model"].history.epochs == broken["model"].steps == 2
    assert_array_equal(state(broken["model"]), state(fitted(X, y, **sound)))
    assert_array_equal(state(fitted(X, y, **broken)), state(fitted(X, y, **sound)))


def test_an_exception_that_hides_a_divergence_leaves_finite_weights():
    class Fussy(Scale):
        def forward(self, x, training):
            return super().forward(np.asarray_chkfinite(x), training)

    model = classifier(Fussy())
    with pytest.raises(ValueError, match="infs or NaNs"):
        fitted(X, y, model, optimizer=nn.SGD(1e300))
    assert np.isfinite(state(model)).all()


class Dawdling(Scale):
    def forward(self, x, training):
        self.x = x
        time.sleep(0.001)  # lets another thread in
        return self.x * self.a


@pytest.mark.parametrize("extra", [nn.Tanh, Dawdling])
def test_many_threads_predict_at_once_even_on_first_use(extra, backend):
    model, twin = (classifier(extra(), backend=backend) for _ in range(2))
    batches = [X[first : first + 1 + first % 7].astype(np.float32) for first in range(50)] * 2
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(model.predict, batches))
    assert_array_equal(np.concatenate(outputs), np.concatenate(list(map(twin.predict, batches))))


def test_threads_train_models_of_their_own_with_teams_of_their_own():
    with threads(2), ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: state(fitted(X, y)), range(3)))
    assert_array_equal(results, [state(fitted(X, y))] * 3)


def test_predicting_from_another_thread_does_not_disturb_training():
    model, done = classifier(Dawdling()).build((5,)), threading.Event()

    def pester():
        while not done.is_set():
            model.predict(X[:16])

    with ThreadPoolExecutor(1) as pool:
        pestering = pool.submit(pester)
        try:
            fitted(X, y, model)
        finally:
            done.set()
    pestering.result()
    assert_array_equal(state(model), state(fitted(X, y, classifier(Dawdling()))))


@pytest.mark.parametrize(
    "intrude",
    [
        lambda model: model.fit(X, y),
        lambda model: model.reset(),
        lambda model: model.forward(X, training=True),
        lambda model: model.step(),
        lambda model: setattr(model.layers[3], "p", 0.5),
        lambda model: setattr(model.layers[4], "b", np.ones(3)),
    ],
)
def test_a_busy_model_refuses_other_threads(intrude):
    def from_another_thread(model, history):
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="train"):
            pool.submit(intrude, model).result()

    model = fitted(X, y, callbacks=[EachEpoch(from_another_thread)])
    assert_array_equal(state(model), state(fitted(X, y)))


def test_a_callback_cannot_start_a_second_fit():
    with pytest.raises(RuntimeError, match="busy"):
        fitted(X, y, callbacks=[EachEpoch(lambda model, history: model.fit(X, y))])


@pytest.mark.parametrize(
    "position, name, value",
    [
        (0, "regularizer", nn.L2(50)),
        (0, "trainable", False),
        (0, "W", np.ones((8, 5))),
        (1, "eps", 0.5),
        (1, "update_rate", 0.9),
        (1, "running_var", np.full(8, 9)),
        (3, "p", 0.7),
        (3, "p", 0),
        (5, "slope", 0.5),
    ],
)
def test_a_change_between_or_during_fits_takes_effect(position, name, value, backend):
    def change(model, history=None):
        if model.steps == 4:
            setattr(model.layers[position], name, value)

    def model():
        return classifier(nn.Dense(4), nn.LeakyReLU(), backend=backend)

    between = fitted(X, y, model(), epochs=1)
    between.predict(X)
    change(between)
    fresh = copy.deepcopy(between)  # has recorded nothing yet
    assert_array_equal(between.predict(X), fresh.predict(X))
    expected = state(fitted(X, y, fresh, epochs=1))
    assert not np.array_equal(expected, state(fitted(X, y, model())))
    assert_array_equal(state(fitted(X, y, between, epochs=1)), expected)
    assert_array_equal(state(fitted(X, y, model(), callbacks=[EachEpoch(change)])), expected)


@pytest.mark.parametrize(
    "target, name, value",
    [
        (0, "units", 9),
        (0, "bias", True),
        (0, "init", "he"),
        (0, "W", np.ones((5, 8))),
        (0, "W", 0.0),
        (0, "W", np.full((8, 5), np.nan)),
        (0, "W", np.full((8, 5), 1e300)),
        (0, "b", np.ones(8)),
        (0, "output_shape", (10**6,)),
        (1, "momentum", 0.9),
        (3, "p", 1),
        (3, "rate", 0.5),
        (4, "output_shape", (1,)),
        (4, "branches", []),
        ("optimizer", "lr", 1.0),
        ("regularizer", "lam", 1.0),
        ("model", "layers", []),
        ("model", "dtype", "float64"),
        ("model", "learning_rate", 1.0),
    ],
)
def test_a_change_that_cannot_take_effect_raises(target, name, value):
    model = fitted(X, y, classifier(nn.Concat([[], []])), regularizer=nn.L2(1))
    owner = model.layers[target] if isinstance(target, int) else getattr(model, target, model)
    before = model.predict(X)
    with pytest.raises((AttributeError, ValueError)):
        setattr(owner, name, value)
    assert_array_equal(model.predict(X), before)


def test_backward_refuses_a_forward_pass_that_is_out_of_date():
    model = classifier()
    for outdate in (lambda: setattr(model.layers[3], "p", 0.5), lambda: fitted(X, y, model)):
        out = model.forward(X, training=True)
        outdate()
        with pytest.raises(RuntimeError, match="call forward first"):
            model.backward(out)


def test_weights_are_live_views_that_outlive_their_model(backend):
    model = fitted(X, y, classifier(backend=backend))
    W, b = model.layers[-1].W, model.layers[-1].b
    model.predict(X)
    W[...], b[...] = 0, [1, 2, 3]
    assert_array_equal(model.predict(X[:1]), [[1, 2, 3]])
    expected = fitted(X, y, model).layers[-1].W.copy()
    del model
    gc.collect()
    fitted(X, y)
    assert W.any() and np.array_equal(W, expected)


@pytest.mark.parametrize("trained", [False, True])
def test_a_layer_shared_between_models_spoils_neither(trained):
    first = classifier(nn.Residual([nn.Dense(8), Scale()]))
    if trained:
        fitted(X, y, first)
    untouched, second = copy.deepcopy(first), nn.Sequential(first.layers, seed=1, dtype="float64")
    if trained:
        assert_allclose(second.predict(X), first.predict(X), atol=1e-5)
    expected = state(fitted(X, y, second))
    assert_array_equal(state(fitted(X, y, first)), state(fitted(X, y, untouched)))
    assert_array_equal(state(second), expected)


def test_a_layer_listed_twice_becomes_two():
    twice = nn.Sequential([nn.Dense(3), nn.ReLU()] * 2, seed=0)
    apart = nn.Sequential([nn.Dense(3), nn.ReLU(), nn.Dense(3), nn.ReLU()], seed=0)
    assert_array_equal(state(fitted(X, y, twice)), state(fitted(X, y, apart)))


def test_a_network_too_large_for_memory_says_what_it_needs():
    with pytest.raises(MemoryError, match=r"weights.*would need [\d,.]+ GiB"):
        nn.Sequential([nn.Dense(10**7)]).build((10**7,))
    with pytest.raises(MemoryError, match="GiB"):
        nn.Sequential([nn.Dense(10**30)]).build((1,))


def test_a_batch_too_large_for_memory_leaves_the_model_usable(backend):
    model = nn.Sequential([nn.Dense(10**5), nn.BatchNorm(), nn.Dense(1)], backend=backend)
    many = np.broadcast_to(np.uint8(1), (10**7, 1))
    with pytest.raises(MemoryError, match="GiB|TiB"):
        model.fit(many, many, loss="mse", batch_size=None)
    assert model.fit(X[:4, :1], y[:4], loss="mse").epochs == 1


def test_the_floating_point_mode_is_put_back():
    with threads(2):
        fitted(X, y).predict(X)
    assert sys.float_info.min / 2 > 0 and np.float32(1e-38) * np.float32(0.01) > 0
