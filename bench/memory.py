"""Memory and time per row as the data grows, for each way of storing it. Linux only."""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from statistics import median
from typing import IO, Any

import numpy as np
from scipy import sparse

import fastnn as nn
from bench import report
from bench.report import number, table, verdict
from bench.worker import Worker, peak_memory, reset_peak_memory

STORAGES = ("float32", "float64", "uint8", "Fortran", "memmap", "CSR")
ROWS = (100_000, 1_000_000, 10_000_000)
FEATURES = 16  # a float32 copy would be 64 bytes a row, twice the allowance
BYTES_PER_ROW, FIXED_BYTES = 32, 64e6
FLAT = 1.25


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


def measure(storage: str, rows: int) -> dict[str, float]:
    """Nanoseconds per row, and peak bytes beyond the data and the predictions."""
    model = nn.Sequential([nn.Dense(64), nn.ReLU(), nn.Dense(32), nn.ReLU(), nn.Dense(2)], seed=0)
    settings = {"loss": "cross_entropy", "optimizer": nn.Adam(1e-3), "batch_size": 256}
    with tempfile.TemporaryFile() as file:
        X, y = _data(storage, rows, file)
        model.fit(X[:1024], y[:1024], epochs=1, verbose=0, **settings)
        calls = {
            "fit": lambda: model.fit(X, y, epochs=1, shuffle=True, verbose=0, **settings),
            "predict": lambda: model.predict(X),
        }
        figures = {}
        for name, call in calls.items():
            before, seconds = reset_peak_memory(), []
            for _ in range(5 if rows == ROWS[0] else 1):
                start = time.perf_counter()
                output_bytes = getattr(call(), "nbytes", 0)
                seconds.append(time.perf_counter() - start)
            figures[f"{name}_ns"] = 1e9 * median(seconds) / rows
            figures[f"{name}_bytes"] = max(0, peak_memory() - before - output_bytes)
    return figures


def publish() -> None:
    rows = []
    for storage, sizes in report.load("memory").items():
        for call in ("fit", "predict"):
            ns = [sizes[str(n)][f"{call}_ns"] for n in ROWS]
            used = {n: sizes[str(n)][f"{call}_bytes"] for n in ROWS}
            within = all(used[n] <= BYTES_PER_ROW * n + FIXED_BYTES for n in ROWS)
            growth = ns[-1] / ns[0]
            rows.append(
                [storage, f"`{call}`", " / ".join(f"{size / 1e6:.0f}" for size in used.values())]
                + [verdict(within), " / ".join(map(number, ns))]
                + [number(growth), verdict(growth <= FLAT)]
            )
    allowance = f"At most {BYTES_PER_ROW} bytes a row + {FIXED_BYTES / 1e6:.0f} MB"
    header = ["X", "Call", "Extra MB", allowance, "ns per row", "Growth", f"At most {FLAT}"]
    if rows:
        sizes = " / ".join(f"{n:,}" for n in ROWS)
        report.publish("memory", f"Figures are for {sizes} rows.", table(header, rows))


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
            results[storage] = {n: worker.call("bench.memory:measure", storage, n) for n in ROWS}
        report.save("memory", results)
    publish()


if __name__ == "__main__":
    main()
