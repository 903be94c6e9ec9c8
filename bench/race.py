"""Time several sides in turn, so that a slow moment of the machine falls on all of them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from math import ceil
from pathlib import Path
from statistics import median

from bench import checkout
from bench.sides import OURS, SIDES
from bench.worker import KEEP_FREED_MEMORY, ROOT, Worker

THREADS = (1, 2)
CLEARLY_SLOWER = 1.4
PASSES = 3  # a virtual machine can be in one state for a minute, so each case is visited again

Entrant = tuple[str, int]  # a side and its thread count
Times = dict[str, dict[str, float]]  # by side and thread count


@contextmanager
def start_workers(
    sides: Iterable[str], release: Path | None = None
) -> Iterator[dict[Entrant, Worker]]:
    """One process for each side and thread count. `release` is a folder to use as that side."""
    with ExitStack() as stack:
        workers = {}
        for side, threads in product(sides, THREADS):
            environment = KEEP_FREED_MEMORY | (SIDES[side].environment or {})
            tree = (release or checkout.release()) if side == "release" else ROOT
            workers[side, threads] = stack.enter_context(Worker(threads, environment, tree))
        yield workers


def repeats_to_fill(worker: Worker, seconds: float) -> int:
    """How often the worker's job must repeat to last `seconds`."""
    count = 1
    while (taken := worker.time(count)[0]) < seconds / 10:
        count = ceil(count * seconds / 5 / taken)
    return ceil(count * seconds / taken)


def race(
    workers: dict[Entrant, Worker],
    *,
    seconds: float,
    rounds: int,
    least: int = 1,
    drop_beaten: bool = True,
) -> Times:
    """Median seconds per repeat of each worker's loaded job, by side and thread count.

    Each timing lasts about `seconds` and covers at least `least` repeats. With `drop_beaten`,
    only those that decide the result go past two rounds: fastnn, and rivals near the fastest one.
    """
    counts = {key: max(least, repeats_to_fill(worker, seconds)) for key, worker in workers.items()}
    times: dict[Entrant, list[float]] = {key: [] for key in workers}

    def is_beaten(side: str, threads: int) -> bool:
        if side in OURS or not drop_beaten:
            return False
        best = min(min(taken) for (name, _), taken in times.items() if name not in OURS)
        return min(times[side, threads]) > CLEARLY_SLOWER * best

    for finished_rounds in range(rounds):
        for key, worker in workers.items():
            if finished_rounds < 2 or not is_beaten(*key):
                times[key].append(worker.time(counts[key])[0] / counts[key])

    medians: Times = {}
    for (side, threads), taken in times.items():
        medians.setdefault(side, {})[str(threads)] = median(taken)
    return medians


def median_of(passes: list[Times]) -> Times:
    """A side may be missing from the passes after the first."""
    return {
        side: {k: median(one[side][k] for one in passes if side in one) for k in times}
        for side, times in passes[0].items()
    }
