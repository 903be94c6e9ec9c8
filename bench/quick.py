"""Print fastnn's microseconds per step, for tuning. Runs no peer and writes nothing."""

import argparse

from bench.networks import NETWORKS
from bench.race import start_workers
from bench.report import number
from bench.sweep import SHAPES
from bench.training import time_training


def main() -> None:
    choices = NETWORKS | SHAPES
    parser = argparse.ArgumentParser(prog="python -m bench.quick", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"sweep, or any of: {' '.join(choices)}")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    names = list(SHAPES) if options.names == ["sweep"] else options.names or list(NETWORKS)
    if unknown := [name for name in names if name not in choices]:
        parser.error(f"unknown networks: {' '.join(unknown)}")

    line = "{:<20}{:>14}{:>14}{:>7}{:>14}{:>14}{:>8}".format
    print(line("", "1 thread, µs", "2 threads, µs", "gain", "GFLOP/s on 1", "on 2", "loss"))
    with start_workers(["fastnn"]) as workers:
        for name in names:
            network = choices[name]
            result = time_training(network, workers, seconds=0.05, rounds=options.rounds)["fastnn"]
            one, two = result["us"].values()
            rates = [network.flops() / us / 1e3 for us in (one, two)]
            figures = map(number, [one, two, one / two, *rates, result["loss"]])
            print(line(name, *figures), flush=True)


if __name__ == "__main__":
    main()
