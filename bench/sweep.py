"""Shapes near the benchmark networks, to show cliffs that tuning on a few shapes would hide."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from bench import report
from bench.ceiling import limit_us, measure_ceiling
from bench.networks import NETWORKS, Network
from bench.race import PASSES, start_workers
from bench.report import number, span, table
from bench.sides import SIDES, installed
from bench.training import (
    Result,
    over_passes,
    require_same_loss,
    speedup,
    still_racing,
    time_training,
)

QUICK_SIDES = ["fastnn", "torch", "jax", "jax-eigen"]
CHANGES = {
    "tiny": {
        "odd": {"input_shape": (61,), "hidden": (33, 27), "outputs": 11, "batch": 31},
        "batch-8": {"batch": 8, "steps": 200},
        "float64": {"dtype": "float64"},
        "one-output": {"outputs": 1},
    },
    "narrow": {
        "odd": {"input_shape": (5,), "hidden": (35, 17), "outputs": 3, "batch": 9_999},
        "batch-500": {"batch": 500, "steps": 40},
        "tanh": {"activation": "tanh"},
        "one-output": {"outputs": 1},
    },
    "paper": {
        "odd": {"input_shape": (783,), "hidden": (97, 101, 113), "batch": 61, "steps": 30},
        "batch-16": {"batch": 16, "steps": 50},
    },
    "plain": {
        "batch-32": {"batch": 32},
        "few-inputs": {"input_shape": (30,), "outputs": 2},
        "float64": {"dtype": "float64", "steps": 20},
        "tanh": {"activation": "tanh", "steps": 20},
    },
    "tabular": {
        "odd": {"input_shape": (53,), "hidden": (257, 250, 129), "batch": 255, "steps": 8},
        "batch-32": {"batch": 32},
        "batch-2048": {"batch": 2048, "steps": 2},
        "float64": {"dtype": "float64", "steps": 5},
        "one-output": {"outputs": 1, "steps": 8},
    },
    "wide": {
        "odd": {"hidden": (1001, 1025), "batch": 333, "steps": 2},
        "batch-64": {"batch": 64, "steps": 4},
    },
}
SHAPES = {
    f"{base}/{label}": replace(NETWORKS[base], **fields)
    for base, changes in CHANGES.items()
    for label, fields in changes.items()
}


def _widths(network: Network) -> str:
    return "-".join(map(str, (*network.input_shape, *network.hidden, network.outputs)))


def _every_shape(results: dict[str, Result], ceiling: dict[str, float]) -> str:
    rows = []
    for name, result in results.items():
        network, us = SHAPES[name], result["fastnn"]["us"]
        share = limit_us(network, ceiling["2"]) / us["2"]
        rows.append(
            [name, _widths(network), f"{network.batch:,}", number(us["2"]), f"{share:.0%}"]
            + [number(speedup(result)), number(us["1"] / us["2"])]
        )
    header = ["Shape", "Widths", "Batch", "µs per step", "Of the ceiling", "Times faster"]
    return table([*header, "Gain on 1 thread"], rows)


def publish() -> None:
    """Prints every shape. The page gets the range of the gains around each network."""
    saved = report.load("sweep")
    results = {name: one for name, one in saved.get("shapes", {}).items() if "fastnn" in one}
    if results:
        print(_every_shape(results, saved["ceiling"]))
    gains: dict[str, list[float]] = {}
    for name, result in results.items():
        if gain := speedup(result):
            gains.setdefault(SHAPES[name].name, []).append(gain)
    if gains:
        ranges = ", ".join(f"`{name}` {span(values)}" for name, values in gains.items())
        report.publish("sweep", f"Times faster, around each network: {ranges}.")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=QUICK_SIDES)
    parser.add_argument("--passes", type=int, default=PASSES, help="over all the shapes")
    options = parser.parse_args(arguments)
    saved = report.load("sweep") | {"ceiling": measure_ceiling()}
    results = saved.setdefault("shapes", {})
    measured: dict[str, list[Result]] = {name: [] for name in options.shapes}
    with start_workers(installed(options.sides)) as workers:
        for _, name in product(range(options.passes), options.shapes):
            print(name, flush=True)
            entrants = still_racing(workers, measured[name])
            measured[name].append(time_training(SHAPES[name], entrants, seconds=0.05, rounds=7))
            results[name] = results.get(name, {}) | over_passes(measured[name])
            report.save("sweep", saved)
    report.save("sweep", saved | {"ceiling": measure_ceiling(saved["ceiling"])})
    publish()
    require_same_loss({name: results[name] for name in options.shapes})


if __name__ == "__main__":
    main()
