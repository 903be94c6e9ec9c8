"""`fit_many` gives every model what its own `fit` would, whichever plans and threads they share."""

import gc
import signal
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import fastnn as nn
from fastnn._compiler import native, threads
from fastnn._train import sharing

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 6))
y = X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=80)


@pytest.fixture(autouse=True)
def three_threads_and_no_plans(monkeypatch):
    monkeypatch.setattr(threads, "get_num_threads", lambda: 3)
    sharing._known.clear()


def network(seed, width=8, p=0.2, activation=nn.ReLU, eps=1e-5, dtype="float32", **dense):
    hidden = [nn.Dense(width, **dense), nn.BatchNorm(eps=eps), activation(), nn.Dropout(p)]
    return nn.Sequential([*hidden, nn.Dense(1)], seed=seed, dtype=dtype)


def everything(model):
    snapshot, history = model.take_snapshot(), model.history
    vectors = [vector.tobytes() for vector in (snapshot.values, *snapshot.moments)]
    return vectors, snapshot.progress, dict(history), history.best_epoch, history.stopped_epoch


def assert_like_own_fits(make, each=None, **common):
    common = dict(X=X, y=y, loss="mse", epochs=4, validation_split=0.25) | common
    together, apart = make(), make()
    histories = nn.fit_many(together, each=each, **common)
    for model, own in zip(apart, each or [{}] * len(apart), strict=True):
        model.fit(**common | own)
    assert list(map(everything, together)) == list(map(everything, apart))
    assert all(h is model.history for h, model in zip(histories, together, strict=True))
    return together


def test_models_stop_on_their_own():
    stopping = nn.EarlyStopping(patience=3)
    options = dict(epochs=200, optimizer=nn.Adam(0.02), callbacks=[stopping])
    models = assert_like_own_fits(lambda: [network(seed) for seed in range(8)], **options)
    assert len({model.history.stopped_epoch for model in models}) > 2


def test_models_that_differ_in_one_setting_do_not_share_a_plan():
    changes = [{}, {"width": 9}, {"p": 0.3}, {"p": 0.0}, {"activation": nn.Tanh}, {"eps": 0.1}]
    changes += [{"dtype": "float64"}, {"bias": False}, {"regularizer": nn.L2(1.0)}, {"init": "he"}]

    def make():
        models = [network(seed, **change) for seed, change in enumerate([*changes, {}] * 2)]
        models[-1].layers[0].trainable = False
        return models

    assert_like_own_fits(make)


def test_options_that_differ_do_not_share_a_plan():
    optimizers = nn.Adam(0.1), nn.Adam(eps=0.1), nn.Adam(clip_norm=0.1), nn.SGD(0.01), nn.RMSprop()
    each = [{}, {"loss": "mae"}, {"loss": nn.Huber(0.1)}, {"loss": nn.Huber(0.2)}]
    each += [{"optimizer": optimizer} for optimizer in (*optimizers, nn.Adam(weight_decay=1.0))]
    each += [{"regularizer": r} for r in (nn.L2(1.0), nn.L2(2.0), nn.MaxNorm(0.5))]
    each += [{"batch_size": 7}, {"batch_size": None}, {"shuffle": False}, {"validation_split": 0.3}]
    each += [{"sample_weight": abs(y)}, {"X": X[:50], "y": y[:50]}, {"X": X[:, :4]}]
    each += [{"X": (3 * X).astype(int)}, {"X": X.tolist()}, {"metrics": ["mae"]}]
    assert_like_own_fits(lambda: [network(seed) for seed in range(2 * len(each))], each * 2)


class Scaled(nn.Module):
    def __init__(self, factor):
        self.dense, self.factor = nn.Dense(1), factor

    def forward(self, x):
        return self.factor * self.dense(x)


def test_images_branches_lookups_and_modules():
    def layers():
        yield [nn.Reshape((3, 2, 1)), nn.Conv2D(4, 2), nn.Flatten(), nn.Dense(1)]
        yield [nn.Concat([[nn.Dense(6), nn.Tanh()], [nn.Dropout(0.5)]]), nn.Dense(1)]
        yield [nn.Concat([[nn.Dense(6)], [nn.Tanh(), nn.Dropout(0.5)]]), nn.Dense(1)]
        yield [nn.Embedding(9, 3), nn.Flatten(), nn.Dense(1)]
        yield from ([Scaled(factor)] for factor in (1.0, 2.0))

    def make():
        return [nn.Sequential(listed, seed=seed) for seed in range(4) for listed in layers()]

    assert_like_own_fits(make, X=rng.integers(9, size=X.shape))


def test_each_shape_is_compiled_once_and_no_model_is_kept(monkeypatch):
    compiled, compile_step = [], native.compile_step
    monkeypatch.setattr(native, "compile_step", lambda g: compiled.append(1) or compile_step(g))
    monkeypatch.setattr(threads, "get_num_threads", lambda: 1)
    models = [network(seed, width=4 + seed % 2) for seed in range(10)]
    each = [{"optimizer": nn.Adam(rate, clip_norm=1.0)} for rate in np.linspace(0.01, 0.1, 10)]
    nn.fit_many(models, X, y, loss="mse", each=each, epochs=3, validation_split=0.25)
    assert len(compiled) == 2 * 2  # one plan to train and one to validate
    weights = [weakref.ref(model._network.store.values.base) for model in models]
    del models
    gc.collect()
    assert not any(reference() is not None for reference in weights)


def test_a_finished_model_holds_little_more_than_its_weights():
    many_rows = np.tile(X, (50, 1)), np.tile(y, 50)
    options = dict(loss="mse", batch_size=None, epochs=3, validation_split=0.25)
    nn.fit_many([network(0, 64)], *many_rows, **options)
    models = [network(seed, 64) for seed in range(10)]
    tracemalloc.start()
    nn.fit_many(models, *many_rows, **options)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept / len(models) < 60_000  # one layer's output for a batch has 768,000 bytes


def test_one_diverges_and_the_rest_finish():
    models = [nn.Sequential([nn.Dense(1)], seed=seed) for seed in range(3)]
    each = [{"optimizer": nn.SGD(rate)} for rate in (0.01, 100.0, 0.01)]
    with pytest.warns(RuntimeWarning, match=r"1 of 3 models diverged, at positions \[1\]"):
        histories = nn.fit_many(models, X, y, loss="mse", epochs=30, each=each)
    assert [history.epochs == 30 for history in histories] == [True, False, True]
    assert histories[0].divergence is None and "diverged in epoch" in histories[1].divergence
    assert np.isfinite(models[1].layers[0].W).all()


class Counts(nn.Callback):
    epochs = 0

    def on_epoch_end(self, model, history):
        self.epochs += 1
        return self.epochs == 3


def test_shared_callbacks_are_copied_and_own_ones_are_not():
    shared, own, models = Counts(), Counts(), [network(seed) for seed in range(3)]
    each = [{}, {}, {"callbacks": [own]}]
    histories = nn.fit_many(models, X, y, loss="mse", epochs=9, callbacks=[shared], each=each)
    assert [history.epochs for history in histories] == [3, 3, 3]
    assert (shared.epochs, own.epochs) == (0, 3)


def test_a_users_loss_stays_in_the_callers_thread():
    seen = set()

    def loss(out, y):
        seen.add(threading.get_ident())
        return nn.MSE()(out, y)

    assert_like_own_fits(lambda: [network(seed) for seed in range(3)], loss=loss)
    assert seen == {threading.get_ident()}


@pytest.fixture
def ctrl_c_is_heard():
    """A shell starts a job in the background with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_every_fit(ctrl_c_is_heard):
    class PressesCtrlC(nn.Callback):
        def on_epoch_end(self, model, history):
            if history.epochs == 50:
                signal.raise_signal(signal.SIGINT)  # as on Windows, it wakes no other thread

    models, before = [network(seed) for seed in range(6)], threading.active_count()
    each = [{"callbacks": [PressesCtrlC()]}, {"validation_split": 0.25}, {}, {}, {}, {}]
    with pytest.raises(KeyboardInterrupt):
        nn.fit_many(models, X, y, loss="mse", epochs=10**9, each=each)
    assert threading.active_count() == before
    assert models[0].steps > 0 and models[-1].steps == 0
    models[0].fit(X, y)


def test_an_error_names_its_model_and_ends_the_others():
    with pytest.raises(ValueError, match="rows") as caught:
        nn.fit_many(
            [network(0), network(1)], X, y, loss="mse", epochs=10**9, each=[{}, {"y": y[1:]}]
        )
    assert "models[1]" in caught.value.__notes__[-1]


def test_mistakes_are_refused_before_any_training(tmp_path):
    one, other = network(0), network(1)
    for models, options, message in [
        (one, {}, "a list of Sequential"),
        ([one, one], {}, "listed twice"),
        ([one, other], {"each": [{}]}, "each of the 2 models"),
        ([one, other], {"each": {"epochs": [1, 2]}}, "list of dicts"),
        ([one, other], {"each": [{}, {"X": None}]}, "X is missing"),
        ([one, other], {"callbacks": [nn.Checkpoint(tmp_path / "m.npz")]}, "overwrite"),
        ([one, other], {"epoch": 3}, "no argument 'epoch'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            nn.fit_many(models, X, y, loss="mse", **options)
    assert one.steps == other.steps == 0
    assert nn.fit_many([], X, y) == []
