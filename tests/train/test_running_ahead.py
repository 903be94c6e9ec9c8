"""Epochs that run ahead of the callbacks give the bits of epochs that wait for them."""

import numpy as np
import pytest

import fastnn as nn
from fastnn._train.ahead import Ahead

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 5))
SCORES = X[:, :3] + rng.normal(size=(90, 3))
LABELS = SCORES.argmax(axis=1)
WEIGHTS = rng.integers(0, 4, 90)


class Waits(nn.Callback):
    """A user's callback might change anything, so no epoch runs ahead of it."""


@pytest.fixture
def handed_over(monkeypatch):
    answers, take_epoch = [], Ahead.take_epoch

    def noting(*given):
        answers.append(take_epoch(*given))
        return answers[-1]

    monkeypatch.setattr(Ahead, "take_epoch", noting)
    return answers


def network(outputs=3, dtype="float32", norm=False):
    middle = [nn.BatchNorm(), nn.Dropout(0.2)] if norm else []
    return nn.Sequential([nn.Dense(8), *middle, nn.ReLU(), nn.Dense(outputs)], seed=1, dtype=dtype)


def everything(model):
    snapshot, history = model.take_snapshot(), model.history
    vectors = [vector.tobytes() for vector in (snapshot.values, *snapshot.moments)]
    return vectors, snapshot.progress, dict(history), history.best_epoch, history.stopped_epoch


def assert_as_if_waiting(make, X, y, callbacks=(), **options):
    options = dict(optimizer=nn.Adam(0.03), epochs=70, validation_split=0.3) | options
    ahead, waiting = make(), make()
    ahead.fit(X, y, callbacks=callbacks, **options)
    waiting.fit(X, y, callbacks=[*callbacks, Waits()], **options)
    assert everything(ahead) == everything(waiting)
    np.testing.assert_array_equal(ahead.layers[-1].dW, waiting.layers[-1].dW)
    return ahead


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("mse", SCORES),
        ("mae", SCORES),
        (nn.Huber(0.5), SCORES),
        ("poisson", abs(SCORES)),
        ("binary_cross_entropy", SCORES > 0),
        ("cross_entropy", LABELS),
        (nn.CrossEntropy(label_smoothing=0.1), np.eye(3)[LABELS]),
    ],
)
def test_every_loss(loss, y, weights, dtype, handed_over):
    options = dict(loss=loss, sample_weight=weights, callbacks=[nn.EarlyStopping(patience=4)])
    model = assert_as_if_waiting(lambda: network(dtype=dtype), X, y, **options)
    assert handed_over == [True] * model.history.epochs


@pytest.mark.parametrize(
    "options",
    [
        dict(metrics=["accuracy"], regularizer=nn.L2(0.1)),
        dict(metrics=["accuracy"], validation_split=None),
        dict(validation_split=None, validation_data=(X[:3], LABELS[:3])),
        dict(callbacks=[nn.EarlyStopping(patience=3, restore_best=False)]),
        dict(callbacks=[nn.ReduceLROnPlateau(patience=2, factor=0.7), nn.EarlyStopping()]),
        dict(optimizer=nn.SGD(nn.CosineDecay(0.1, 100)), batch_size=7),
    ],
)
def test_metrics_callbacks_and_schedules(options, handed_over):
    assert_as_if_waiting(lambda: network(norm=True), X, LABELS, loss="cross_entropy", **options)
    assert handed_over and all(handed_over)


def test_statistics_that_must_be_measured_are_left_to_the_ordinary_loop(handed_over):
    model = assert_as_if_waiting(lambda: network(norm=True), X + 2000, SCORES, loss="mse", epochs=9)
    assert model.get_state().set_aside and not handed_over[-1]


def test_divergence_is_found_in_the_same_epoch():
    outcomes = []
    for callbacks in ([], [Waits()]):
        model = nn.Sequential([nn.Dense(3)], seed=0)
        optimizer = nn.SGD(nn.CosineDecay(50.0, 2000, warmup=1000))
        options = dict(loss="mse", optimizer=optimizer, epochs=300, validation_split=0.3)
        with pytest.raises(nn.DivergenceError) as caught:
            model.fit(X, SCORES, callbacks=callbacks, **options)
        outcomes.append((str(caught.value), everything(model)))
    assert outcomes[0] == outcomes[1] and model.history.epochs > 32


@pytest.mark.parametrize("calls", [1, 2, 7, 34])
def test_ctrl_c_leaves_a_whole_epoch(calls, monkeypatch):
    go_to, count = Ahead._go_to, iter(range(1, 1000))

    def interrupted(self, epoch):
        if next(count) == calls:
            self.vectors[0][...] = self.copies[epoch, 0]  # only the weights have moved so far
            raise KeyboardInterrupt
        go_to(self, epoch)

    monkeypatch.setattr(Ahead, "_go_to", interrupted)
    model, whole, options = network(), network(), dict(loss="mse", validation_split=0.3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, SCORES, epochs=50, **options)
    model.fit(X, SCORES, epochs=50 - model.history.epochs, **options)
    whole.fit(X, SCORES, epochs=50, **options)
    assert everything(model)[:2] == everything(whole)[:2]
