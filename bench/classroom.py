"""Small runs, where fixed costs are all there is."""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

import fastnn as nn
from bench import report
from bench.report import number, table
from bench.worker import Worker

# What is timed, and the unit it is shown in.
FIGURES = {
    "epochs": ("30,000 full-batch epochs of 2-20-3-1 on 200 rows, with their history", "s"),
    "first_step": ("Building that model and fitting one step", "ms"),
    "import": ("`import fastnn` after NumPy, with bytecode cached", "ms"),
}
PER_SECOND = {"s": 1, "ms": 1e3}
TIME_IMPORT = """
import numpy, time
start = time.perf_counter()
import fastnn
print(time.perf_counter() - start, fastnn.__file__)
"""


def _median_seconds(call: Callable[[], object], *, calls: int, rounds: int) -> float:
    return median(timeit.repeat(call, "gc.enable()", number=calls, repeat=rounds)) / calls


def import_seconds(cache: str) -> float:
    """One import of this process's fastnn in a new one, with its bytecode kept in `cache`."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    command, tree = [sys.executable, "-c", TIME_IMPORT], Path(nn.__file__).parents[1]
    output = subprocess.check_output(command, cwd=tree, env=environment, text=True)
    seconds, file = output.strip().split(maxsplit=1)
    if not os.path.samefile(file, nn.__file__):
        raise RuntimeError(f"timed the import of {file} instead of {nn.__file__}")
    return float(seconds)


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
    with tempfile.TemporaryDirectory() as cache:
        imports = [import_seconds(cache) for _ in range(8)]
    return {
        "epochs": _median_seconds(lambda: build_and_fit(30_000), calls=1, rounds=3),
        "first_step": _median_seconds(lambda: build_and_fit(1), calls=10, rounds=15),
        "import": median(imports[1:]),  # the first filled the cache
    }


def publish() -> None:
    rows = []
    for key, seconds in report.load("classroom").items():
        title, unit = FIGURES[key]
        rows.append([title, f"{number(seconds * PER_SECOND[unit])} {unit}"])
    if rows:
        report.publish("classroom", table(["", "Time"], rows))


def main() -> None:
    with Worker(2, environment={}) as worker:
        report.save("classroom", worker.call("bench.classroom:measure"))
    publish()


if __name__ == "__main__":
    main()
