"""What a layer costs as a user's module: two networks with batch norm built in, and written out."""

from contextlib import ExitStack
from itertools import product

from bench import report
from bench.networks import NETWORKS
from bench.race import PASSES, THREADS, median_of, race
from bench.report import number, table
from bench.worker import Worker

NAMES = ("tiny", "tabular")
TRAINERS = {"built in": "with_fastnn:trainer", "module": "with_written_norm:trainer"}


def publish() -> None:
    rows = []
    for (name, us), threads in product(report.load("written_norm").items(), map(str, THREADS)):
        built_in, module = (us[side][threads] for side in TRAINERS)
        figures = number(built_in), number(module), f"{built_in / module:.0%}"
        rows.append([f"`{name}`", threads, *figures])
    if rows:
        header = ["Network", "Threads", "Built in", "As a module", "Of the built-in speed"]
        report.publish("written_norm", table(header, rows))


def measure(name: str, workers: dict[tuple[str, int], Worker]) -> dict[str, dict[str, float]]:
    """Microseconds per step, by side and thread count."""
    network = NETWORKS[name]
    for (side, _), worker in workers.items():
        worker.load(f"bench.sides.{TRAINERS[side]}", network)
        worker.time(1)
    passes = [race(workers, seconds=0.1, rounds=3, drop_beaten=False) for _ in range(PASSES)]
    return {
        side: {threads: 1e6 * seconds / network.steps for threads, seconds in epoch.items()}
        for side, epoch in median_of(passes).items()
    }


def main() -> None:
    with ExitStack() as stack:
        workers = {key: stack.enter_context(Worker(key[1])) for key in product(TRAINERS, THREADS)}
        report.save("written_norm", {name: measure(name, workers) for name in NAMES})
    publish()


if __name__ == "__main__":
    main()
