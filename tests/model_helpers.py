"""What the tests of whole models share."""

import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
from numpy.testing import assert_allclose

import fastnn as nn
from fastnn._compiler import threads as _threads
from fastnn.layers.chain import walk


class Scale(nn.Layer):
    """A user's layer, written the usual way: it reads back what it keeps on `self`."""

    def build(self, input_shape):
        self.add_parameter("a", np.full(input_shape[-1], 1.5))

    def forward(self, x, training):
        self.x = x
        return self.x * self.a

    def backward(self, dy):
        self.da = (dy * self.x).reshape(-1, len(self.a)).sum(axis=0)
        return dy * self.a


class EachEpoch(nn.Callback):
    def __init__(self, action):
        self.action = action

    def on_epoch_end(self, model, history):
        self.action(model, history)


def classifier(*extra, seed=0, **options):
    hidden = [nn.Dense(8, bias=False), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential([*hidden, *extra, nn.Dense(3)], seed=seed, **options)


def labelled(rows=60, shape=(5,), classes=3):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, *shape))
    return X, (X.reshape(rows, -1) @ rng.normal(size=(X[0].size, classes))).argmax(axis=1)


def fitted(X, y, model=None, **options):
    model = model or classifier()
    model.fit(X, y, **{"loss": "cross_entropy", "epochs": 2, "batch_size": 16, **options})
    return model


def state(model):
    """Every weight and running statistic, as one vector."""
    arrays = [np.zeros(0)]
    for layer in walk(model.layers):
        arrays += layer.parameters.values()
        if isinstance(layer, nn.BatchNorm):
            arrays += [layer.running_mean, layer.running_var]
    return np.concatenate([array.ravel() for array in arrays])


def jiggle(model, rng):
    """Moves weights off their starting values, whose ones and zeros would hide mistakes."""
    for layer in walk(model.layers):
        for array in layer.parameters.values():
            array += rng.normal(0, 0.2, array.shape)
        if isinstance(layer, nn.BatchNorm):
            layer.running_mean += rng.normal(0, 0.2, layer.running_mean.shape)
            layer.running_var *= rng.uniform(0.5, 2, layer.running_var.shape)
    return model


@contextmanager
def threads(count):
    """Runs even the smallest job on exactly this many threads."""
    _threads.forced = count
    try:
        yield
    finally:
        _threads.forced = None


def slope(value, array, direction, h=1e-6):
    """The central difference of `value()` as `array` moves along `direction`."""
    start = array.copy()
    array[...] = start + h * direction
    up = value()
    array[...] = start - h * direction
    down = value()
    array[...] = start
    return (up - down) / (2 * h)


def assert_gradients_match_differences(model, X, rng, training=True, directions=2, h=1e-6):
    """Checks X and every parameter along random directions, for a random upstream gradient."""
    X = X.copy()

    def forward():
        model._network.store.progress.draws = 0  # the same dropout masks each time
        return model.forward(X, training=training)

    upstream = rng.normal(size=forward().shape)
    checks = [("X", X, model.backward(upstream))]
    for layer in walk(model.layers):
        for name, array in layer.parameters.items():
            checks.append((f"{layer!r}.{name}", array, layer.gradients[name].copy()))
    for name, array, gradient in checks * directions:
        direction = rng.normal(size=array.shape)
        expected = slope(lambda: (forward() * upstream).sum(), array, direction, h)
        assert_allclose((gradient * direction).sum(), expected, 1e-5, 1e-6, err_msg=name)


def run_python(code, **options):
    """What a fresh interpreter prints. A hang or a crash fails the test."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def block(units):
    return [nn.Dense(units), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.3)]


def is_bundled(model):
    """Whether the last `fit` ran on bundles of samples."""
    return any(m.bundle for m in model._learner._trainer.runner.program.plan.temporaries)
