"""Time networks that are written as modules, beside PyTorch and JAX."""

import argparse
from collections.abc import Sequence
from itertools import product
from statistics import geometric_mean

from bench import report, training
from bench.first_step import in_a_new_process
from bench.module_cases import CASES, EXAMPLES, Case
from bench.race import start_workers
from bench.report import number, table
from bench.sides import MODULE_SIDES, installed, versions
from bench.sides.fastnn_modules import with_weights
from bench.sides.with_fastnn import instruction_set
from bench.training import Result, best_us, by_title, over_passes, time_training

PEERS = [side for side in MODULE_SIDES if side != "fastnn"]


def _first_steps(case: Case, result: Result) -> dict[str, float]:
    """Without compiled PyTorch, which would have to compile everything once more."""
    sides = by_title(result).items()
    return {title: in_a_new_process(side, case) for title, side in sides if side != "compiled"}


def _peer_times(result: Result) -> dict[str, float]:
    peers = by_title(result).items()
    return {title: best_us(result, side) for title, side in peers if side != "fastnn"}


def gains(result: Result) -> dict[str, float]:
    """Each other library at its best, over fastnn as it comes on two cores."""
    return {title: us / result["fastnn"]["us"]["2"] for title, us in _peer_times(result).items()}


def _mean_gain(peer: str, ratios: list[dict[str, float]]) -> float | None:
    ran_all = all(peer in one for one in ratios)
    return geometric_mean(one[peer] for one in ratios) if ran_all else None


def speeds(results: dict[str, Result]) -> str:
    peers, rows = list(max(map(gains, results.values()), key=len)), []
    for name, result in results.items():
        theirs = [*map(_peer_times(result).get, peers), *map(gains(result).get, peers)]
        rows.append([f"`{name}`", *map(number, [*result["fastnn"]["us"].values(), *theirs])])
    groups = {"the examples": EXAMPLES, "all": CASES}
    for group, names in groups.items():
        if ratios := [gains(results[name]) for name in names if name in results]:
            means = [number(_mean_gain(peer, ratios)) for peer in peers]
            rows.append([f"Geometric mean of {group}", *[""] * (2 + len(peers)), *means])
    header = ["Network", "fastnn, 1 thread", "fastnn", *peers]
    return table(header + [f"Times {peer}" for peer in peers], rows)


def _starts(seconds: dict[str, dict[str, float]]) -> str:
    rows = [
        [f"`{name}`", *(number(1e3 * s) for s in one.values())] for name, one in seconds.items()
    ]
    return table(["First step, ms", *next(iter(seconds.values()))], rows)


def _paragraphs(saved: dict) -> list[str]:
    results = saved["networks"]
    gap = max(map(training.loss_gap, results.values()))
    notes = f"Losses after the first fit were within {gap:.1%} of their median."
    return [speeds(results), _starts(saved["first_step"]), f"{report.measured_on(saved)} {notes}"]


def publish() -> None:
    if saved := report.load("modules"):
        report.publish("modules", *_paragraphs(saved))


def measure(names: Sequence[str], sides: Sequence[str], rounds: int, passes: int) -> dict:
    cases = {name: with_weights(CASES[name]) for name in names}
    measured: dict[str, list[Result]] = {name: [] for name in names}
    with start_workers(sides) as workers:
        for _, name in product(range(passes), names):
            # After a first pass, only the faster of JAX's two variants goes on.
            going_on = by_title(measured[name][0]).values() if measured[name] else sides
            entrants = {key: worker for key, worker in workers.items() if key[0] in going_on}
            timing = {"seconds": 0.1, "rounds": rounds, "drop_beaten": False}
            measured[name].append(result := time_training(cases[name], entrants, **timing))
            print(name, *(f"{side} {number(best_us(result, side))}" for side in result), flush=True)
    results = {}
    for name, (first, *later) in measured.items():
        kept = {side: first[side] for side in by_title(first).values()}
        results[name] = over_passes([kept, *later])
    training.require_same_loss(results)
    return {
        "machine": report.machine(),
        "build": instruction_set(),
        "versions": versions(sides),
        "networks": results,
        "first_step": {name: _first_steps(cases[name], results[name]) for name in names},
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.modules",
        description=__doc__,
        epilog="A run of only some networks or libraries prints its tables, and writes nothing.",
    )
    parser.add_argument("--networks", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, default=3, help="timed fits per side and pass")
    parser.add_argument("--passes", type=int, default=3, help="over all the networks")
    options = parser.parse_args(arguments)
    if min(options.rounds, options.passes) < 1:
        parser.error("--rounds and --passes must be at least 1")
    names = [name for name in CASES if name in options.networks]
    sides = installed(side for side in MODULE_SIDES if side in ("fastnn", *options.peers))
    saved = measure(names, sides, options.rounds, options.passes)
    if names == list(CASES) and sides == list(MODULE_SIDES):
        report.save("modules", saved)
        publish()
    else:
        print("", *_paragraphs(saved), sep="\n\n")


if __name__ == "__main__":
    main()
