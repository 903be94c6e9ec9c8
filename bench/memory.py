"""Memory and time per row as the data grows, for each way of storing it. Linux only."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from statistics import median
from typing import IO, Any

import numpy as np
from scipy import sparse

import fastnn as nn
from bench import report
from bench.report import number, table
from bench.worker import Worker, peak_memory, reset_peak_memory

STORAGES = ("float32", "float64", "uint8", "Fortran", "memmap", "CSR")
ROWS = (100_000, 1_000_000, 10_000_000)
FEATURES = 16  # so that a float32 copy, at 64 bytes a row, would show
ROUNDS, LEAST_TIMED_ROWS = 5, 2_000_000


def _data(storage: str, rows: int, file: IO[bytes]) -> tuple[Any, np.ndarray]:
    """A random block of small counts, repeated to make `rows` rows."""
    block = np.random.default_rng(0).poisson(0.3, (ROWS[0], FEATURES)).astype(np.float32)
    copies = rows // len(block)
    y = np.tile(block[:, ::2].sum(axis=1) > block[:, 1::2].sum(axis=1), copies).astype(np.int64)
    if storage == "CSR":
        return sparse.vstack([sparse.csr_matrix(block)] * copies, format="csr"), y
    if storage == "Fortran":
        return np.tile(np.ascontiguousarray(block.T), copies).T, y
    if storage == "memmap":
        for _ in range(copies):
            block.tofile(file)
        X = np.memmap(file, np.float32, "r", shape=(rows, FEATURES))
        X.max()  # mapped pages count as resident once read, but are not fastnn's memory
        return X, y
    return np.tile(block.astype(storage), (copies, 1)), y


def _measure_call(call: Callable[..., Any], data: dict[int, tuple]) -> dict[int, tuple[float, int]]:
    """Times the sizes in turn, so that a slow moment of the machine falls on all of them."""
    ns: dict[int, list[float]] = {rows: [] for rows in data}
    extra_bytes = dict.fromkeys(data, 0)
    for _, (rows, (X, y)) in product(range(ROUNDS), data.items()):
        repeats = max(1, LEAST_TIMED_ROWS // rows)
        before, start = reset_peak_memory(), time.perf_counter()
        output_bytes = max(getattr(call(X, y), "nbytes", 0) for _ in range(repeats))
        ns[rows].append(1e9 * (time.perf_counter() - start) / repeats / rows)
        extra_bytes[rows] = max(extra_bytes[rows], peak_memory() - before - output_bytes)
    return {rows: (median(ns[rows]), extra_bytes[rows]) for rows in data}


def measure(storage: str) -> dict[int, dict[str, float]]:
    """For each size: nanoseconds per row, and peak bytes beyond the data and the predictions."""
    model = nn.Sequential([nn.Dense(64), nn.ReLU(), nn.Dense(32), nn.ReLU(), nn.Dense(2)], seed=0)
    calls = {
        "fit": partial(model.fit, loss="cross_entropy", optimizer=nn.Adam(1e-3), batch_size=256),
        "predict": lambda X, _: model.predict(X),
    }
    figures: dict[int, dict[str, float]] = {rows: {} for rows in ROWS}
    with ExitStack() as files:
        data = {n: _data(storage, n, files.enter_context(tempfile.TemporaryFile())) for n in ROWS}
        calls["fit"](*(array[:1024] for array in data[ROWS[0]]))
        for name, call in calls.items():
            for rows, (ns, extra_bytes) in _measure_call(call, data).items():
                figures[rows] |= {f"{name}_ns": ns, f"{name}_bytes": extra_bytes}
    return figures


def publish() -> None:
    rows = []
    for storage, sizes in report.load("memory").items():
        rows.append([storage])
        for call in ("fit", "predict"):
            megabytes = [f"{sizes[str(n)][f'{call}_bytes'] / 1e6:.0f}" for n in ROWS]
            ns = [number(sizes[str(n)][f"{call}_ns"]) for n in ROWS]
            rows[-1] += [" / ".join(megabytes), " / ".join(ns)]
    if rows:
        sizes = " / ".join(f"{n:,}" for n in ROWS)
        header = [f"X, {sizes} rows", "`fit`, MB", "ns per row", "`predict`, MB", "ns per row"]
        report.publish("memory", table(header, rows))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.memory", description=__doc__)
    parser.add_argument("--storages", nargs="+", choices=STORAGES, default=STORAGES)
    options = parser.parse_args(arguments)
    if sys.platform != "linux":
        print("Skipping the memory benchmark: it needs Linux.")
        return
    results = report.load("memory")
    for storage in options.storages:
        with Worker(2, environment={}) as worker:
            results[storage] = worker.call("bench.memory:measure", storage)
        report.save("memory", results)
    publish()


if __name__ == "__main__":
    main()
