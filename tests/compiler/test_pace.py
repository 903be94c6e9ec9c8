"""The choice of the number of threads, on machines that exist only as a clock."""

from collections import Counter
from types import SimpleNamespace

import pytest

from fastnn._compiler import pace, threads

STEPS_A_CALL = 50
# Milliseconds a step, by the number of threads.
IDLE = {1: 0.8, 2: 0.4, 4: 0.22, 8: 0.12}
FAR_APART = {1: 0.8, 2: 0.4, 4: 0.3, 8: 0.5}
CROWDED = {1: 0.8, 2: 3.0, 4: 6.0, 8: 12.0}


class Machine:
    """It has eight cores, and its time passes only while it runs steps."""

    def __init__(self):
        self.now, self.job = 0.0, object()

    def work(self, milliseconds, seconds):
        """Returns the number of steps that each number of threads took."""
        taken, end = Counter(), self.now + seconds

        def run(count, most_steps):
            steps = min(most_steps or STEPS_A_CALL, STEPS_A_CALL)
            self.now += steps * milliseconds[count] / 1000
            taken[count] += steps
            return steps

        while self.now < end:
            pace.at_best_pace(8, self.job, run)
        return taken


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(pace, "time", SimpleNamespace(perf_counter=lambda: machine.now))
    monkeypatch.setattr(threads, "threads_for", lambda useful: useful)
    return machine


def usual(taken):
    return taken.most_common(1)[0][0]


@pytest.mark.parametrize("times", [IDLE, FAR_APART, CROWDED])
def test_it_settles_on_the_fastest_and_spends_little_on_trials(machine, times):
    fastest = min(times, key=times.get)
    machine.work(times, 5)
    taken = machine.work(times, 60)
    assert usual(taken) == fastest
    assert len(taken) > 1, "rivals are still tried"
    assert taken.total() > 0.95 * 60_000 / times[fastest]


def test_it_follows_a_change_and_the_change_back(machine):
    for times, fastest in [(IDLE, 8), (FAR_APART, 4), (IDLE, 8), (CROWDED, 1), (IDLE, 8)]:
        machine.work(times, 5)
        assert usual(machine.work(times, 5)) == fastest


def test_on_a_crowded_machine_it_halves_down_to_one(machine):
    assert list(machine.work(CROWDED, 5)) == [8, 4, 2, 1]


def test_more_threads_win_a_near_tie(machine):
    assert usual(machine.work(IDLE | {4: 0.118}, 10)) == 8


def test_one_slow_call_starts_no_retreat(machine):
    machine.work(IDLE, 5)
    machine.work(CROWDED, 0.001)
    taken = machine.work(IDLE, 0.5)
    assert taken[8] > 0.9 * taken.total()
