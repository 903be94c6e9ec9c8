"""What this installation runs on."""

from __future__ import annotations

import platform

import numpy as np

from ._compiler.memory import memory_limit
from ._compiler.threads import get_num_threads
from ._native.builds import ISA, build_for, runnable_instruction_sets
from ._version import __version__


def show_config() -> None:
    """Prints the version, the instruction set in use and the limits on threads and memory."""
    openmp = "yes" if build_for("float32").OPENMP else "no (built without it, so one thread)"
    print(f"fastnn {__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(f"instruction set: {ISA} (this CPU runs {', '.join(runnable_instruction_sets())})")
    print(f"OpenMP: {openmp}")
    print(f"threads: {get_num_threads()}")
    print(f"memory: {memory_limit() / 2**30:,.1f} GiB")
