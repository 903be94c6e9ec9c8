"""Finds the fastest number of threads for a job by timing it. Results are the same on any number.

Shapes alone cannot say what pays: data passes several times as slowly between some cores as between
others, and threads that take turns with other programs, as in a classroom, wait at every barrier.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from . import threads

# In seconds of work. Threads that wake up may need ten milliseconds to get cores of their own.
ROUND, ROUND_ALONE = 0.015, 0.0015
ROUNDS = 2  # a number is judged by the best of its last few, since one may be cold or a hiccup
# Before a rival is tried. The wait doubles after each of its defeats.
SHORTEST_WAIT, LONGEST_WAIT = 0.03, 1.0
FEWEST_STEPS_BETWEEN_TRIALS = 100  # so that trials of a long step cost little too
CLEARLY = 1.05  # more threads have more to gain when their cores move, so they win a near tie

T = TypeVar("T")


class Pace:
    """The `leader` runs, and now and then a rival with half or twice its threads is tried."""

    def __init__(self, limit: int) -> None:
        self.limit = self.leader = limit
        self.seconds_a_step: dict[int, float] = {}
        self.wait, self.in_lead, self.trials = SHORTEST_WAIT, 0.0, 0
        self._change_to(limit)

    def _change_to(self, count: int) -> None:
        self.count = count
        self.rounds: list[float] = []
        self.seconds = self.steps = 0.0

    def most_steps(self) -> int | None:
        """A rival gets only enough to end its round."""
        if self.count == self.leader:
            return None
        seconds_left = (ROUND if self.count > 1 else ROUND_ALONE) - self.seconds
        expected = self.seconds_a_step.get(self.count, self.seconds_a_step[self.leader])
        return max(1, math.ceil(seconds_left / expected))

    def record(self, seconds: float, steps: float) -> None:
        self.seconds, self.steps = self.seconds + seconds, self.steps + steps
        self.in_lead += seconds
        if self.seconds < (ROUND if self.count > 1 else ROUND_ALONE):
            return
        self.rounds = [*self.rounds[1 - ROUNDS :], self.seconds / self.steps]
        self.seconds = self.steps = 0.0
        if len(self.rounds) == ROUNDS:
            self.seconds_a_step[self.count] = min(self.rounds)
            self._consider_a_trial() if self.count == self.leader else self._end_trial()

    def _consider_a_trial(self) -> None:
        rivals = sorted({self.leader // 2, min(2 * self.leader, self.limit)} - {0, self.leader})
        rival = rivals[self.trials % len(rivals)]
        wait = max(self.wait, FEWEST_STEPS_BETWEEN_TRIALS * self.seconds_a_step[self.leader])
        if self.in_lead >= wait or self._wins(rival):  # the leader may have slowed down
            self.trials += 1
            self._change_to(rival)

    def _end_trial(self) -> None:
        if self._wins(self.count):
            self.leader, self.wait = self.count, SHORTEST_WAIT
        else:
            self.wait = min(2 * self.wait, LONGEST_WAIT) if self.count > 1 else LONGEST_WAIT
        self.in_lead = 0.0
        self._change_to(self.leader)

    def _wins(self, rival: int) -> bool:
        handicap = CLEARLY if rival < self.leader else 1 / CLEARLY
        return (
            handicap * self.seconds_a_step.get(rival, math.inf) < self.seconds_a_step[self.leader]
        )


@lru_cache(256)
def _pace_of(job: Hashable, limit: int) -> Pace:
    """Kept for the process, so that many short fits of one shape learn from each other."""
    return Pace(limit)


def at_best_pace(useful: float, job: Hashable, run: Callable[[int, int | None], float]) -> None:
    """Calls `run(threads, most_steps)`, which returns the number of steps that it took.

    The work could keep `useful` threads busy, and runs with an equal `job` take equally long.
    """
    limit = threads.threads_for(useful)
    if limit == 1 or threads.forced:
        run(limit, None)
        return
    pace, started = _pace_of(job, limit), time.perf_counter()
    steps = run(pace.count, pace.most_steps())
    pace.record(time.perf_counter() - started, steps)


def call_at_best_pace(useful: float, job: Hashable, function: Callable[..., T], *given: Any) -> T:
    """Returns `function(*given, threads)`, for a job of a single step."""
    results = []

    def run(count: int, most_steps: int | None) -> float:
        results.append(function(*given, count))
        return 1.0

    at_best_pace(useful, job, run)
    return results[0]
