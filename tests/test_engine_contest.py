"""The choice between a team and one thread, on a simulated clock and in real training."""

from itertools import count

import numpy as np
import pytest
from model_helpers import labelled, state, threads

import fastnn as nn
from fastnn._engine import contest, native

BATCH, ALONE_SECONDS = 200, 1e-4


def steps_taken(team_seconds, seconds=20.0, burst=0.05):
    """Over those of one thread. `team_seconds` gives a team's step time at each moment."""
    choice, now, steps = contest.Contest(), 0.0, 0
    while now < seconds:
        step = ALONE_SECONDS if choice.side == contest.ALONE else team_seconds(now)
        taken = min(max(1, int(burst / step)), choice.most_steps(BATCH) or np.inf)
        choice.record(taken * step, taken * BATCH)
        now, steps = now + taken * step, steps + taken
    return steps * ALONE_SECONDS / now


@pytest.mark.parametrize("burst", [0.05, 0.001, 0])
@pytest.mark.parametrize("gain", [0.1, 0.5, 0.9, 1.1, 1.9, 12])
def test_training_runs_at_nearly_the_faster_pace(gain, burst):
    assert steps_taken(lambda now: ALONE_SECONDS / gain, burst=burst) > 0.95 * max(gain, 1)


def test_the_choice_follows_the_cores():
    def near_then_far_then_near(now):
        return ALONE_SECONDS * (2 if 10 < now < 20 else 0.5)

    assert steps_taken(near_then_far_then_near, 30) > 0.95 * (2 + 1 + 2) / 3


def test_a_team_that_starts_slowly_soon_gets_another_turn():
    assert steps_taken(lambda now: ALONE_SECONDS * (8 if now < 0.04 else 0.5), 1) > 1.7


def test_a_clock_that_has_not_ticked_is_no_error():
    choice = contest.Contest()
    choice.record(0.0, BATCH)
    assert choice.most_steps(BATCH) is None


@pytest.mark.skipif(nn.get_num_threads() < 2, reason="needs two threads")
def test_changing_sides_in_a_fit_changes_no_bit_and_skips_no_step(monkeypatch):
    X, y = labelled(2100, (30,))

    def trained():
        layers = [nn.Dense(160), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.2), nn.Dense(160)]
        model = nn.Sequential([*layers, nn.ReLU(), nn.Dense(3)], seed=0)
        history = model.fit(X, y, loss="cross_entropy", batch_size=BATCH, epochs=6)
        return np.r_[state(model), history["loss"]]

    with threads(1):
        expected = trained()
    used, replay, ticks = [], native.NativeRunner._replay, count()

    def noting_threads(runner, segment, table, team):
        used.append(team)
        replay(runner, segment, table, team)

    monkeypatch.setattr(native.NativeRunner, "_replay", noting_threads)
    monkeypatch.setattr(native, "threads_for", lambda useful: 2)  # even on a crowded machine
    monkeypatch.setattr(native, "perf_counter", lambda: 0.01 * next(ticks))
    monkeypatch.setattr("fastnn._training.MOST_STEPS", 7)
    np.testing.assert_array_equal(trained(), expected)
    assert np.count_nonzero(np.diff(used)) >= 2
