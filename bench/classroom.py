"""Small runs, where fixed costs are all there is."""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from statistics import median

import numpy as np

import fastnn as nn
from bench import report
from bench.networks import NETWORKS
from bench.report import number, table, verdict
from bench.sides.with_fastnn import build
from bench.worker import ROOT, Worker

# What is timed, the unit it is shown in, and the limit in that unit.
FIGURES = {
    "epochs": ("30,000 full-batch epochs of 2-20-3-1 on 200 rows, with their history", "s", 1),
    "first_step": ("Building that model and fitting one step", "ms", 2),
    "predict": ("`predict` on one row of `tiny`", "µs", 10),
    "import": ("`import fastnn` after NumPy", "ms", 100),
}
PER_SECOND = {"s": 1, "ms": 1e3, "µs": 1e6}
TIME_IMPORT = (
    "import numpy, time; t = time.perf_counter(); import fastnn; print(time.perf_counter() - t)"
)


def _median_seconds(call: Callable[[], object], *, calls: int, rounds: int) -> float:
    return median(timeit.repeat(call, "gc.enable()", number=calls, repeat=rounds)) / calls


def _import_seconds() -> float:
    """With bytecode cached, as it is for an installed package. The first run fills the cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", TIME_IMPORT]
        runs = [subprocess.check_output(command, cwd=ROOT, env=environment) for _ in range(8)]
    return median(map(float, runs[1:]))


def measure() -> dict[str, float]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2))
    y = (np.hypot(*X.T) + rng.normal(0, 0.2, len(X)) > 1.2).astype(int)

    def build_and_fit(epochs: int) -> list[float]:
        layers = [nn.Dense(20), nn.ReLU(), nn.Dense(3), nn.ReLU(), nn.Dense(1)]
        settings = {"loss": "binary_cross_entropy", "optimizer": nn.SGD(0.3), "verbose": 0}
        model = nn.Sequential(layers, seed=0)
        return model.fit(X, y, epochs=epochs, batch_size=len(X), **settings)["loss"]

    losses = build_and_fit(1000)
    if not (len(losses) == 1000 and losses[-1] < losses[0]):
        raise RuntimeError("the classroom network does not learn")
    tiny, row = build(NETWORKS["tiny"]), NETWORKS["tiny"].data()[0][:1]
    return {
        "epochs": _median_seconds(lambda: build_and_fit(30_000), calls=1, rounds=3),
        "first_step": _median_seconds(lambda: build_and_fit(1), calls=10, rounds=15),
        "predict": _median_seconds(lambda: tiny.predict(row), calls=1000, rounds=15),
        "import": _import_seconds(),
    }


def publish() -> None:
    rows = []
    for key, seconds in report.load("classroom").items():
        title, unit, limit = FIGURES[key]
        value = seconds * PER_SECOND[unit]
        rows.append([title, f"{number(value)} {unit}", f"{limit} {unit}: {verdict(value < limit)}"])
    if rows:
        report.publish("classroom", table(["", "Time", "Under"], rows))


def main() -> None:
    with Worker(2, environment={}) as worker:
        report.save("classroom", worker.call("bench.classroom:measure"))
    publish()


if __name__ == "__main__":
    main()
