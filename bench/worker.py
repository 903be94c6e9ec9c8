"""A process that holds one side of a comparison and is timed when asked.

Libraries that share a process share its thread pools and its heap, and slow each other down.
"""

import ctypes
import importlib
import os
import pickle
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).parent.parent
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC")

# glibc hands large freed blocks back to the system, so a library that allocates in every step
# faults the same pages in again and again. Timed processes keep them instead.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


class Worker:
    """A child process with `threads` threads and the fastnn in `tree`. Use it in a `with` block."""

    def __init__(
        self, threads: int, environment: dict[str, str] = KEEP_FREED_MEMORY, tree: Path = ROOT
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "bench.worker", tree],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=ROOT,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)) | environment,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()

    def send(self, command: str, *arguments: Any) -> None:
        pickle.dump((command, arguments), self._process.stdin)
        self._process.stdin.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            raise RuntimeError("a benchmark process failed; its error is above") from None

    def call(self, function: str, *arguments: Any) -> Any:
        """Return `function(*arguments)`, where `function` is written "module:name"."""
        self.send("call", function, *arguments)
        return self.receive()

    def load(self, factory: str, *arguments: Any) -> None:
        """Keep `job = factory(*arguments)`, a function of how often to repeat some work."""
        self.send("load", factory, *arguments)
        self.receive()

    def time(self, count: int) -> tuple[float, Any]:
        """Return the seconds that `job(count)` took, and its result."""
        self.send("time", count)
        return self.receive()


def reset_peak_memory() -> int:
    """Make this process's peak memory its current memory, and return that. Linux only."""
    ctypes.CDLL(None).malloc_trim(0)  # or later allocations could hide in memory freed earlier
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def peak_memory() -> int:
    """This process's peak resident bytes. Linux only."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def _call(function: str, *arguments: Any) -> Any:
    module, name = function.split(":")
    return getattr(importlib.import_module(module), name)(*arguments)


def _wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would rob the next side of a core."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def _use_fastnn_in(tree: Path) -> None:
    """`bench` is imported already, so the same benchmarks drive whichever fastnn is chosen."""
    sys.path.insert(0, str(tree))
    found = find_spec("fastnn").origin
    if Path(found) != tree / "fastnn" / "__init__.py":
        raise SystemExit(f"Expected fastnn in {tree}, but Python finds {found}")


def _serve() -> None:
    if hasattr(os, "sched_setaffinity"):  # the same two cores for every side, on any machine
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the replies
    while sys.stdin.buffer.peek(1):
        command, arguments = pickle.load(sys.stdin.buffer)
        if command == "call":
            reply = _call(*arguments)
        elif command == "load":
            job, reply = _call(*arguments), None
        else:
            start = time.perf_counter()
            result = job(*arguments)
            reply = time.perf_counter() - start, result
        _wait_until_idle()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _use_fastnn_in(Path(sys.argv[1]))
    _serve()
