"""Uses fewer threads while other programs compete for the cores, as in a classroom.

A team whose threads take turns with strangers spends its time waiting at barriers. Results do not
depend on the number of threads, so the number can follow the share of the machine that we get.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

ENOUGH_SECONDS = 0.03  # to judge by: the system counts other threads' time in ticks
FAIR_SHARE = 0.8
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 1.6  # seconds before the whole team is tried again


class Crowding:
    def __init__(self) -> None:
        self.elapsed = self.wanted = self.received = 0.0
        self.cores, self.until, self.pause = 1, 0.0, FIRST_PAUSE
        self.short = False

    def limit(self, threads: int) -> int:
        return min(threads, self.cores) if time.perf_counter() < self.until else threads

    def watch(self, threads: int, job: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a job that uses this many threads, and notes how much CPU time they got."""
        if threads == 1:
            return job(*arguments)
        started, cpu_started = time.perf_counter(), time.process_time()
        result = job(*arguments)
        self.observe(threads, time.perf_counter() - started, time.process_time() - cpu_started)
        return result

    def observe(self, threads: int, elapsed: float, cpu_seconds: float) -> None:
        self.elapsed += elapsed
        self.wanted += threads * elapsed
        self.received += cpu_seconds
        if self.elapsed < ENOUGH_SECONDS:
            return
        was_short, self.short = self.short, self.received < FAIR_SHARE * self.wanted
        if self.short and was_short:  # once may be a passing hiccup
            self.cores = max(1, int(self.received / self.elapsed))
            self.until = time.perf_counter() + self.pause
            self.pause = min(2 * self.pause, LONGEST_PAUSE)
        elif not self.short:
            self.pause = FIRST_PAUSE
        self.elapsed = self.wanted = self.received = 0.0


crowding = Crowding()  # one for the process, so that many short fits learn from each other
