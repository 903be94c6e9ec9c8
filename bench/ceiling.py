"""Measure this machine's float32 FMA ceiling: `python -m bench.ceiling`."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.networks import Network
from bench.race import THREADS

REPEATS = 16_000_000  # below 2**24, so float32 counts them exactly


def _compile(folder: str) -> ctypes.CDLL:
    library = Path(folder) / "ceiling.so"
    this_cpu = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    flags = ["-O3", this_cpu, "-ffp-contract=fast", "-shared", "-fPIC"]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *flags, Path(__file__).with_suffix(".c"), "-o", library], check=True)
    probe = ctypes.CDLL(str(library))
    probe.multiply_add.argtypes = [ctypes.c_void_p, ctypes.c_float, ctypes.c_float, ctypes.c_long]
    return probe


def _run(probe: ctypes.CDLL, thread: int) -> int:
    """Run the probe and return its operation count, once its result proves that count."""
    if hasattr(os, "sched_setaffinity"):  # or Linux may leave two short threads on one core
        cores = sorted(os.sched_getaffinity(os.getpid()))
        os.sched_setaffinity(0, {cores[thread % len(cores)]})
    start = np.arange(probe.value_count(), dtype=np.float32)
    values = start.copy()
    probe.multiply_add(values.ctypes.data, 1.0, 1.0, REPEATS)
    if not np.array_equal(values, start + REPEATS):
        raise RuntimeError("the ceiling probe did not execute all its multiply-adds")
    return 2 * REPEATS * len(values)


def _best_gflops(probe: ctypes.CDLL, threads: int) -> float:
    rates = []
    with ThreadPoolExecutor(threads) as pool:  # ctypes releases the GIL
        for _ in range(15):
            start = time.perf_counter()
            operations = sum(pool.map(_run, [probe] * threads, range(threads)))
            rates.append(operations / (time.perf_counter() - start) / 1e9)
    return max(rates)


def measure_ceiling(earlier: dict[str, float] | None = None) -> dict[str, float]:
    """GFLOP/s by thread count: the best so far, as a slow minute would flatter every share."""
    with tempfile.TemporaryDirectory() as folder:
        probe = _compile(folder)
        rates = {str(threads): _best_gflops(probe, threads) for threads in THREADS}
    return {threads: max(rate, (earlier or rates)[threads]) for threads, rate in rates.items()}


def limit_us(network: Network, gflops: float) -> float:
    """Microseconds for one step's products at the ceiling, which float64 halves."""
    return network.flops() / gflops / 1e3 * np.dtype(network.dtype).itemsize / 4


if __name__ == "__main__":
    for threads, gflops in measure_ceiling().items():
        print(f"{threads} thread(s): {gflops:.1f} GFLOP/s")
