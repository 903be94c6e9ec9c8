"""`model.explain` shows the plan of a step, and leaves the model as it was."""

import numpy as np
import pytest
from model_helpers import state

import fastnn as nn

X = np.random.default_rng(0).standard_normal((60, 5))
y = np.arange(60) % 3


def network(**options):
    layers = [nn.Dense(70), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.2), nn.Dense(3)]
    return nn.Sequential(layers, seed=0, **options)


def explained(model, capsys, **options):
    model.explain(X, y, loss="cross_entropy", **options)
    return capsys.readouterr().out


def test_it_names_the_ops_and_their_shares_add_up(capsys):
    plan, by_op = explained(network(), capsys, batch_size=20).split("By op:")
    assert "on 20 rows" in plan and "Nothing runs in Python" in plan
    shares = {op: float(share[:-1]) for op, share in map(str.split, by_op.strip().splitlines())}
    assert {"dense_forward", "batchnorm_backward", "cross_entropy_loss"} <= set(shares)
    assert sum(shares.values()) == pytest.approx(100, abs=0.06 * len(shares))


def test_it_shows_what_runs_in_python(capsys):
    class Double(nn.Layer):
        def forward(self, x):
            return 2 * x

        def backward(self, dy):
            return 2 * dy

    mixed = explained(nn.Sequential([nn.Dense(4), Double(), nn.Dense(3)]), capsys)
    assert mixed.count("in Python:") == 2 and "stage 1" in mixed
    assert "Stages: 0." in explained(network(backend="numpy"), capsys)


def test_training_goes_on_as_if_it_had_not_been_called(capsys):
    models = network(), network()
    for model in models:
        model.fit(X, y, loss="cross_entropy", epochs=1, verbose=False)
    explained(models[0], capsys)
    for model in models:
        model.fit(X, y, epochs=1, verbose=False)
    np.testing.assert_array_equal(*map(state, models))


def test_a_loss_may_hold_what_cannot_be_copied(capsys, tmp_path):
    class Logged:
        def __init__(self, log):
            self.log, self.calls = log, 0

        def __call__(self, out, y):
            self.calls += 1
            return (out**2).mean(), 2 * out / out.size

    with open(tmp_path / "log", "w") as log:
        network().explain(X, y, loss=(loss := Logged(log)))
    assert "in Python: Logged" in capsys.readouterr().out and loss.calls == 0
