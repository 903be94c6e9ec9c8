"""A team's second step always goes through outboxes and memory, and must change no bit."""

import numpy as np
import pytest
from model_helpers import block

import fastnn as nn
from fastnn._engine import native, sending, teams
from fastnn.kernels import _threads

CASES = {
    "by units": (lambda: block(100) + block(37), (20,), 33),
    "several blocks for a thread": (lambda: block(530) + block(40), (9,), 20),
    "partial sums of a wide input": (lambda: [nn.Dense(50), nn.BatchNorm()], (1100,), 30),
    "partial sums over several blocks of rows": (lambda: block(17) + block(8), (4,), 11_000),
    "bundles": (lambda: [nn.Dense(9), nn.Tanh()], (3,), 700),
    "in place": (lambda: [nn.Dense(70), nn.Tanh(), nn.Dropout(0.2), nn.Dense(70)], (70,), 20),
    "a branch": (lambda: [*block(64), nn.Residual(block(64)), nn.LayerNorm()], (5,), 40),
    "joined branches": (
        lambda: [nn.Inception(40, (3, 40), (2, 6), 3), nn.BatchNorm(), nn.Flatten()],
        (1, 1, 50),
        9,
    ),
}
SETTINGS = {
    "SGD": lambda: dict(optimizer=nn.SGD(0.01, momentum=0.5)),
    "Adam and L1": lambda: dict(optimizer=nn.Adam(0.01), regularizer=nn.L1(0.01)),
}


@pytest.fixture
def senders(monkeypatch):
    made = []
    monkeypatch.setattr(
        native, "Sender", lambda *a, **k: made.append(sending.Sender(*a, **k)) or made[-1]
    )
    return made


@pytest.fixture(autouse=True)
def spoiled_outboxes(monkeypatch):
    """Whatever is sent without having been written is NaN."""
    allocate = native.allocate

    def filled(*arguments, **options):
        arena = allocate(*arguments, **options)
        arena[:] = 0xFF
        return arena

    monkeypatch.setattr(native, "allocate", filled)


def outcome(case, settings, dtype, threads, monkeypatch):
    layers, shape, batch_size = CASES[case]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * batch_size + 3, *shape))
    monkeypatch.setattr(_threads, "forced", threads)
    model = nn.Sequential([*layers(), nn.Dense(5)], seed=0, dtype=dtype)
    y, options = rng.integers(5, size=len(X)), SETTINGS[settings]()
    history = model.fit(X, y, loss="cross_entropy", batch_size=batch_size, epochs=2, **options)
    return np.r_[model.predict(X[:50]).ravel(), history["loss"]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize("case", CASES)
def test_sending_changes_no_bit(case, threads, settings, dtype, senders, monkeypatch):
    expected = outcome(case, settings, dtype, 1, monkeypatch)
    assert not senders
    np.testing.assert_array_equal(outcome(case, settings, dtype, threads, monkeypatch), expected)
    assert any(call.kernel == "send" for stage in senders[0].stages for call in stage.calls)


@pytest.mark.parametrize("case", CASES)
def test_sending_between_phases_on_fewer_threads(case, monkeypatch):
    expected = outcome(case, "SGD", "float32", 1, monkeypatch)
    monkeypatch.setattr(teams, "most_threads", lambda useful: 1 + int(useful) % 4)
    np.testing.assert_array_equal(outcome(case, "SGD", "float32", 4, monkeypatch), expected)


def test_the_second_version_really_runs(monkeypatch):
    """Without the old weights in their outboxes, the update has nothing to start from."""
    monkeypatch.setattr(sending, "_needs_old_values", lambda *_: False)
    with pytest.raises(FloatingPointError):
        outcome("by units", "SGD", "float32", 2, monkeypatch)
