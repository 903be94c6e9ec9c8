"""A shared machine: two processes that both ask for both cores, against two with one each."""

from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

from bench import report
from bench.networks import NETWORKS
from bench.race import THREADS, repeats_to_fill
from bench.report import number
from bench.sides import SIDES
from bench.worker import Worker

NAMES = ("narrow", "paper", "tabular", "wide")
ROUNDS = 5


def _time_together(workers: Sequence[Worker], epochs: int) -> float:
    """Seconds until the last of the workers has finished."""
    for worker in workers:
        worker.send("time", epochs)
    return max(worker.receive()[0] for worker in workers)


def publish() -> None:
    ratios = [f"`{name}` {number(us['2'] / us['1'])}" for name, us in report.load("shared").items()]
    if ratios:
        text = f"Time with two threads each, over that with one each: {', '.join(ratios)}."
        report.publish("shared", text)


def main() -> None:
    results = {}
    with ExitStack() as stack:
        pairs = {k: [stack.enter_context(Worker(k)) for _ in range(2)] for k in THREADS}
        for name in NAMES:
            network = NETWORKS[name]
            for pair in pairs.values():
                for worker in pair:
                    worker.load(SIDES["fastnn"].trainer, network)
                    worker.time(1)
            epochs = repeats_to_fill(pairs[1][0], 0.4)
            rounds = [[_time_together(pairs[k], epochs) for k in THREADS] for _ in range(ROUNDS)]
            results[name] = {
                str(threads): 1e6 * median(seconds) / (epochs * network.steps)
                for threads, seconds in zip(THREADS, zip(*rounds, strict=True), strict=True)
            }
    report.save("shared", results)
    publish()


if __name__ == "__main__":
    main()
