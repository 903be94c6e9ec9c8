"""MLPClassifier on hashed texts, beside scikit-learn's: time and peak memory. Linux only."""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from statistics import median
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer

from bench import report
from bench.report import number, table
from bench.worker import Worker, peak_memory, reset_peak_memory

SIDES = {"fastnn": "fastnn", "scikit-learn": "sklearn.neural_network"}
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
TEXTS, WORDS, UNITS, EPOCHS, PREDICTIONS = 2000, 100, 32, 2, 51


def _hashed_texts() -> tuple[Any, np.ndarray]:
    """Made-up words by Zipf's law, in 2**20 columns. Each text's first word gives its class."""
    rng = np.random.default_rng(0)
    y, words = rng.integers(2, size=TEXTS), rng.zipf(1.2, (TEXTS, WORDS))
    words[:, 0] = 10**6 + y
    texts = [" ".join(f"w{word}" for word in text) for text in words]
    return HashingVectorizer().transform(texts), y


def _cost(call: Callable[[], Any], times: int, clock: str) -> tuple[float, int]:
    """The median seconds, and the peak bytes beyond those in use before."""
    before, seconds = reset_peak_memory(), []
    for _ in range(times):
        start = CLOCKS[clock]()
        call()
        seconds.append(CLOCKS[clock]() - start)
    return median(seconds), peak_memory() - before


def measure(side: str, clock: str) -> dict[str, Any]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = _hashed_texts()
    mlp = import_module(SIDES[side]).MLPClassifier((UNITS,), max_iter=EPOCHS, random_state=0)
    fit = _cost(lambda: mlp.fit(X, y), 1, clock)
    predict = _cost(lambda: mlp.predict(X), PREDICTIONS, clock)
    return {"fit": fit, "predict": predict, "loss": float(mlp.loss_)}


def _table(sides: dict[str, Any]) -> str:
    rows = []
    for side, found in sides.items():
        (fit, fit_bytes), (predict, predict_bytes) = found["fit"], found["predict"]
        costs = number(fit), f"{fit_bytes / 1e6:,.0f}", number(1e3 * predict)
        rows.append([side, *costs, f"{predict_bytes / 1e6:.1f}", number(found["loss"])])
    return table(["Library", "`fit`, s", "MB", "`predict`, ms", "MB", "Last loss"], rows)


def publish() -> None:
    if saved := report.load("sparse"):
        report.publish("sparse", _table(saved["sides"]), f"Measured on {saved['machine']}.")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sparse", description=__doc__)
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine: one thread; writes nothing"
    )
    options = parser.parse_args(arguments)
    if sys.platform != "linux":
        print("Skipping the sparse benchmark: it needs Linux.")
        return
    threads, clock = (1, "cpu") if options.cpu_time else (2, "wall")
    sides = {}
    for side in SIDES:
        with Worker(threads, environment={}) as worker:
            sides[side] = worker.call("bench.sparse:measure", side, clock)
    if options.cpu_time:
        print(_table(sides))
        return
    report.save("sparse", {"sides": sides, "machine": report.machine()})
    publish()


if __name__ == "__main__":
    main()
