"""Time the working tree against release 0.1. Ratios above 1 mean that the tree is slower.

The release is compiled once, under build/release, unless FASTNN_RELEASE names a folder where that
has been done. Only a whole run against the release is written into docs/performance.md.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean, median

from bench import checkout, report
from bench.kernels import KERNELS, OTHER_KERNELS
from bench.networks import NETWORKS
from bench.race import PASSES, THREADS, Entrant, Times, median_of, race, start_workers
from bench.report import number, table
from bench.sides import OURS, SIDES
from bench.training import LEAST_EPOCHS
from bench.worker import Worker

# By group and case: the job that a worker loads, with its arguments.
CASES = {
    "training": {name: (SIDES["fastnn"].trainer, network) for name, network in NETWORKS.items()},
    "kernels": {
        f"{kernel} {'×'.join(map(str, shape))}": ("bench.kernels:job", "fastnn", kernel, shape)
        for kernel, (shapes, _) in (KERNELS | OTHER_KERNELS).items()
        for shape in shapes
    },
    "prediction": {
        name: ("bench.inference:predictor", "fastnn", network, 1)
        for name, network in NETWORKS.items()
    },
    "import": {"import": ()},
}

Results = dict[str, dict[str, Times]]  # seconds, by group and case


def select(names: Sequence[str]) -> list[tuple[str, str]]:
    """The groups and cases that `names` ask for. Networks narrow the groups that have them."""
    networks = [name for name in names if name in NETWORKS]
    groups = [name for name in names if name in CASES]
    if networks and not {"training", "prediction"} & set(groups):
        groups += ["training", "prediction"]
    return [
        (group, case)
        for group in CASES
        for case in CASES[group]
        if group in (groups or CASES) and (case not in NETWORKS or case in (networks or NETWORKS))
    ]


def _time_import(workers: dict[Entrant, Worker], rounds: int) -> Times:
    taken = defaultdict(list)
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(1 + rounds):  # the first fills the cache
            for key, worker in workers.items():
                taken[key].append(worker.call("bench.classroom:import_seconds", cache))
    return {side: {str(k): median(taken[side, k][1:]) for k in THREADS} for side in OURS}


def _time(workers: dict[Entrant, Worker], group: str, case: str, rounds: int) -> Times:
    if group == "import":
        return _time_import(workers, rounds)
    for worker in workers.values():
        worker.load(*CASES[group][case])
        worker.time(1)  # the first call plans and allocates
    if group == "training":
        return race(workers, seconds=0.1, rounds=rounds, least=LEAST_EPOCHS)
    return race(workers, seconds=0.02, rounds=rounds)


def _instruction_set(workers: dict[Entrant, Worker]) -> str:
    used = {side: workers[side, 1].call("bench.sides.with_fastnn:instruction_set") for side in OURS}
    if used["fastnn"] != used["release"]:
        raise SystemExit(f"The builds differ: {used}. Choose one for both with FASTNN_ISA.")
    return used["fastnn"]


def _ratio(times: Times, threads: int) -> float:
    return times["fastnn"][str(threads)] / times["release"][str(threads)]


def every_case(results: Results) -> str:
    lines = [
        " " * 44 + f"{'1 thread':>29}{'2 threads':>29}",
        f"{'µs per epoch or call':<44}" + f"{'tree':>11}{'release':>11}{'ratio':>7}" * 2,
    ]
    for group, cases in results.items():
        for case, times in cases.items():
            line = f"{group:<12}{case:<32}"
            for k in THREADS:
                line += "".join(f"{number(1e6 * times[side][str(k)]):>11}" for side in OURS)
                line += f"{_ratio(times, k):>7.2f}"
            lines.append(line)
    return "\n".join(lines)


def summary(results: Results) -> str:
    """Each group's geometric mean and highest ratio, then the mean with every case counted once."""
    rows = []
    for group, cases in results.items():
        rows.append([group, str(len(cases))])
        for k in THREADS:
            ratios = {case: _ratio(times, k) for case, times in cases.items()}
            worst = max(ratios, key=ratios.get)
            rows[-1] += [f"{geometric_mean(ratios.values()):.2f}", f"{ratios[worst]:.2f} ({worst})"]
    every = [times for cases in results.values() for times in cases.values()]
    rows.append(["all", str(len(every))])
    for k in THREADS:
        rows[-1] += [f"{geometric_mean(_ratio(times, k) for times in every):.2f}", ""]
    return table(["Group", "Cases", "Mean, 1 thread", "Highest", "Mean, 2", "Highest"], rows)


def publish() -> None:
    if saved := report.load("release"):
        machine = f"Measured on {saved['machine']}, with the `{saved['build']}` builds."
        report.publish("release", summary(saved["seconds"]), machine)


def main(arguments: Sequence[str] | None = None) -> None:
    choices = [*CASES, *NETWORKS]
    parser = argparse.ArgumentParser(prog="python -m bench.release", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"run only some of: {' '.join(choices)}")
    parser.add_argument("--commit", help="compile this commit and time it in the release's place")
    parser.add_argument("--rounds", type=int, default=5, help="timings of each case in a pass")
    parser.add_argument("--passes", type=int, default=PASSES, help="each with new processes")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in choices]:
        parser.error(f"unknown groups or networks: {' '.join(unknown)}")
    if min(options.rounds, options.passes) < 1:
        parser.error("--rounds and --passes must be at least 1")

    other = checkout.compiled(options.commit) if options.commit else checkout.release()
    passes = defaultdict(list)
    for done in range(options.passes):
        print(f"Pass {done + 1} of {options.passes}, against {other}", flush=True)
        # A process can be lucky in where its memory lies, so each pass has new ones.
        with start_workers(OURS, other) as workers:
            build = _instruction_set(workers)
            for group, case in select(options.names):
                passes[group, case].append(_time(workers, group, case, options.rounds))
    results: Results = defaultdict(dict)
    for (group, case), timings in passes.items():
        results[group][case] = median_of(timings)

    print(f"\n{every_case(results)}")
    if options.names or options.commit:
        print(f"\n{summary(results)}")
    else:
        report.save("release", {"machine": report.machine(), "build": build, "seconds": results})
        publish()


if __name__ == "__main__":
    main()
