"""Time `fit` beside the NumPy backend, PyTorch, JAX and scikit-learn."""

import argparse
import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from bench import inception, report
from bench.ceiling import limit_us, measure_ceiling
from bench.chart import draw_speed_chart
from bench.networks import NETWORKS, TARGETS
from bench.race import start_workers
from bench.report import at_least, number, table, verdict
from bench.sides import SIDES, installed
from bench.training import (
    LOSS_TOLERANCE,
    NO_SLOWER,
    Result,
    best_us,
    fastest_peer,
    loss_gap,
    over_passes,
    require_same_loss,
    speedup,
    still_racing,
    time_training,
)
from fastnn.kernels._builds import ISA

EVERY_NETWORK = (*NETWORKS, "inception")
THREAD_GAIN_TARGETS = {"narrow": 1.7, "tabular": 1.7, "wide": 1.7}
CEILING_AIMS = {"paper": 0.8, "plain": 0.8, "tabular": 0.8, "wide": 0.8}


def _processor() -> str:
    if (info := Path("/proc/cpuinfo")).exists():
        for line in info.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def _versions(sides: Sequence[str]) -> dict[str, str]:
    packages = ["numpy", *(package for side in sides for package in SIDES[side].packages)]
    names = [package.replace("sklearn", "scikit-learn") for package in packages]
    return {name: version(name) for name in names}


def _by_title(result: Result) -> dict[str, str]:
    """The faster variant of each library in a result."""
    slowest_first = sorted(result, key=lambda side: -best_us(result, side))
    return {SIDES[side].title: side for side in slowest_first}


def _machine(saved: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {release}" for name, release in saved["versions"].items())
    return (
        f"Measured on {saved['machine']}, with fastnn's `{saved['build']}` build, {versions}. "
        "The float32 FMA ceiling was "
        f"{number(saved['ceiling']['1'])} GFLOP/s on one core and "
        f"{number(saved['ceiling']['2'])} on two."
    )


def _against_fastest_peer(results: dict[str, Result]) -> list[str]:
    gains = {name: gain for name, result in results.items() if (gain := speedup(result))}
    if not gains:
        return ["No peer was measured."]
    rows = []
    for name, gain in gains.items():
        result, peer = results[name], fastest_peer(results[name])
        times = [number(result["fastnn"]["us"]["2"]), number(best_us(result, peer))]
        passes = result["fastnn"].get("gains", [gain])
        gain_cells = [number(gain), f"{number(min(passes))} to {number(max(passes))}"]
        rows.append([name, *times, SIDES[peer].title, *gain_cells, at_least(gain, TARGETS[name])])
    least = min(gains, key=gains.get)
    header = ["Network", "fastnn, µs per step", "Fastest peer, µs", "Which", "Times faster"]
    return [
        table([*header, "In single passes", "Target"], rows),
        f"fastnn does least well on `{least}`, at {number(gains[least])} times the speed of "
        f"{SIDES[fastest_peer(results[least])].title}.",
    ]


def _threads_and_ceiling(results: dict[str, Result], ceiling: dict[str, float]) -> str:
    rows = []
    for name, result in results.items():
        us = result["fastnn"]["us"]
        gain = us["1"] / us["2"]
        share = {k: limit_us(NETWORKS[name], ceiling[k]) / us[k] for k in us}
        aim = CEILING_AIMS.get(name)
        rows.append(
            [name, number(us["1"]), number(us["2"]), number(gain)]
            + [at_least(gain, THREAD_GAIN_TARGETS.get(name, NO_SLOWER))]
            + [f"{share['1']:.0%}", f"{share['2']:.0%}"]
            + [f"{aim:.0%}: {verdict(share['2'] >= aim)}" if aim else "-"]
        )
    header = ["Network", "1 thread, µs", "2 threads, µs", "Gain", "Target"]
    return table([*header, "Of one core's ceiling", "Of two cores'", "Aim"], rows)


def _every_side(results: dict[str, Result]) -> list[str]:
    titles = list(dict.fromkeys(side.title for side in SIDES.values()))
    times, losses = [], []
    for name, result in results.items():
        figures = {title: result[side] for title, side in _by_title(result).items()}
        time_cells, loss_cells = dict.fromkeys(titles, "-"), dict.fromkeys(titles, "-")
        for title, side in figures.items():
            threads = min(side["us"], key=side["us"].get)
            time_cells[title] = f"{number(side['us'][threads])} ({threads})"
            loss_cells[title] = f"{side['loss']:.3f} ({side['first_call']:.1f} s)"
        gap = loss_gap(result)
        agreement = f"{gap:.1%}: {verdict(gap <= LOSS_TOLERANCE)}"
        times.append([name, *time_cells.values()])
        losses.append([name, *loss_cells.values(), agreement])
    return [
        "Microseconds per step, with the better thread count in brackets:",
        table(["Network", *titles], times),
        "Training loss after the first fit, with that fit's compile and start-up time in brackets:",
        table(["Network", *titles, f"Gap, at most {LOSS_TOLERANCE:.0%}"], losses),
    ]


def publish() -> None:
    saved = report.load("compare")
    measured = saved.get("networks", {})
    results = {name: measured[name] for name in NETWORKS if "fastnn" in measured.get(name, {})}
    if not results:
        return
    report.publish("machine", _machine(saved))
    report.publish("speed", *_against_fastest_peer(results))
    report.publish("sides", *_every_side(results))
    report.publish("threads", _threads_and_ceiling(results, saved["ceiling"]))
    bars = {
        name: {title: best_us(result, side) for title, side in _by_title(result).items()}
        | {"fastnn": result["fastnn"]["us"]["2"]}
        for name, result in results.items()
    }
    draw_speed_chart(bars, report.PAGE.parent / "figures" / "speed.png")


def _compare(names: Sequence[str], sides: Sequence[str], rounds: int, passes: int) -> None:
    saved = report.load("compare")
    saved["machine"] = f"{min(2, os.cpu_count())} cores of {_processor()} ({platform.system()})"
    saved["build"] = ISA
    saved["versions"] = saved.get("versions", {}) | _versions(sides)
    saved["ceiling"] = measure_ceiling()
    results = saved.setdefault("networks", {})
    measured: dict[str, list[Result]] = {name: [] for name in names}
    with start_workers(sides) as workers:
        # A virtual machine can be in one state for a minute, so each network is visited again.
        for _, name in product(range(passes), names):
            if name == names[-1]:
                saved["ceiling"] = measure_ceiling(saved["ceiling"])
            entrants = still_racing(workers, measured[name])
            result = time_training(NETWORKS[name], entrants, seconds=0.15, rounds=rounds)
            measured[name].append(result)
            print(name, *(f"{side} {number(best_us(result, side))}" for side in result), flush=True)
            results[name] = results.get(name, {}) | over_passes(measured[name])
            report.save("compare", saved)
    publish()
    require_same_loss({name: results[name] for name in names})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=EVERY_NETWORK, default=EVERY_NETWORK)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--rounds", type=int, default=5, help="timed fits per side and pass")
    parser.add_argument("--passes", type=int, default=5, help="over all the networks")
    options = parser.parse_args(arguments)
    sides = installed(options.sides)
    if names := [name for name in options.networks if name in NETWORKS]:
        _compare(names, sides, options.rounds, options.passes)
    if "inception" in options.networks:
        inception.compare(sides)


if __name__ == "__main__":
    main()
