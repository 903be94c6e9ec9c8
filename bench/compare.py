"""Time `fit` beside the NumPy backend, PyTorch, JAX and scikit-learn."""

import argparse
from collections.abc import Sequence
from itertools import product

from bench import inception, report
from bench.ceiling import limit_us, measure_ceiling
from bench.chart import draw_speed_chart
from bench.networks import NETWORKS
from bench.race import start_workers
from bench.report import number, span, table
from bench.sides import SIDES, installed, versions
from bench.sides.with_fastnn import instruction_set
from bench.training import (
    Result,
    best_us,
    by_title,
    loss_gap,
    over_passes,
    require_same_loss,
    speedup,
    still_racing,
    time_training,
)

EVERY_NETWORK = (*NETWORKS, "inception")
USUAL_SIDES = [side for side in SIDES if side != "release"]


def _others(results: dict[str, Result]) -> list[str]:
    """The titles of the libraries that were measured beside fastnn."""
    measured = [side for side in SIDES if any(side in result for result in results.values())]
    return list(dict.fromkeys(SIDES[side].title for side in measured if side != "fastnn"))


def _speeds(results: dict[str, Result], ceiling: dict[str, float]) -> str:
    others, rows = _others(results), []
    for name, result in results.items():
        us, gain = result["fastnn"]["us"], speedup(result)
        theirs = {title: best_us(result, side) for title, side in by_title(result).items()}
        times = [us["1"], us["2"], *map(theirs.get, others)]
        gains = f"{number(gain)} ({span(result['fastnn'].get('gains', [gain]))})" if gain else "-"
        share = limit_us(NETWORKS[name], ceiling["2"]) / us["2"]
        rows.append([name, *map(number, times), gains, f"{share:.0%}"])
    header = ["Network", "fastnn, 1 thread", "fastnn", *others, "Times faster", "Of the ceiling"]
    return table(header, rows)


def _notes(results: dict[str, Result], ceiling: dict[str, float]) -> str:
    start_up: dict[str, float] = {}
    for result in results.values():
        for title, side in by_title(result).items():
            start_up[title] = max(start_up.get(title, 0), result[side]["first_call"])
    longest = ", ".join(f"{title} {seconds:.1f} s" for title, seconds in start_up.items())
    return (
        f"The ceiling was {number(ceiling['2'])} GFLOP/s on two cores. Losses after the first fit "
        f"were within {max(map(loss_gap, results.values())):.1%} of their median. "
        f"The longest compile and start-up times, not counted above: {longest}."
    )


def publish() -> None:
    saved = report.load("compare")
    measured = saved.get("networks", {})
    results = {name: measured[name] for name in NETWORKS if "fastnn" in measured.get(name, {})}
    if not results:
        return
    report.publish("machine", report.measured_on(saved))
    ceiling = saved["ceiling"]
    report.publish("speed", _speeds(results, ceiling), _notes(results, ceiling))
    bars = {
        name: {title: best_us(result, side) for title, side in by_title(result).items()}
        | {"fastnn": result["fastnn"]["us"]["2"]}
        for name, result in results.items()
    }
    draw_speed_chart(bars, report.PAGE.parent / "figures" / "speed.png")


def _compare(names: Sequence[str], sides: Sequence[str], rounds: int, passes: int) -> None:
    saved = report.load("compare")
    saved["machine"], saved["build"] = report.machine(), instruction_set()
    saved["versions"] = saved.get("versions", {}) | versions(sides)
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
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=USUAL_SIDES)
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
