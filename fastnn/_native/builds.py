"""Chooses, at import, the fastest compiled build that this CPU can run."""

from __future__ import annotations

import importlib
import importlib.util
import marshal
import os
from functools import cache
from typing import Any

# Fastest first. portable512 is the AVX-512 code compiled for any CPU, to test it; never a default.
_INSTRUCTION_SETS = ("avx512", "avx2", "neon", "baseline", "portable512")


def _module_name(isa: str, dtype: str) -> str:
    return f"{__package__}._{isa}_{dtype}"


def runnable_instruction_sets() -> list[str]:
    """The builds that are installed and that this CPU can run, fastest first."""
    built = [
        isa for isa in _INSTRUCTION_SETS if importlib.util.find_spec(_module_name(isa, "float32"))
    ]
    if not built or not importlib.util.find_spec(f"{__package__}._cpu"):
        raise ImportError(
            "fastnn's kernels are not compiled for this Python. In the checkout, run `make build` "
            "or `pip install -e .`; after `pip install .`, start Python from another folder."
        )
    features = importlib.import_module(f"{__package__}._cpu").FEATURES
    runnable = [isa for isa in built if features.get(isa, True)]
    if not runnable:
        raise ImportError(
            f"fastnn's kernels are compiled only for {built}, which this CPU cannot run. In the "
            "checkout, run `make build` or `pip install -e .`"
        )
    return runnable


def _choose() -> str:
    runnable = runnable_instruction_sets()
    isa = os.environ.get("FASTNN_ISA", "").lower() or runnable[0]
    if isa not in runnable:
        raise ImportError(f"FASTNN_ISA is {isa!r}, but this machine can run only {runnable}")
    return isa


ISA = _choose()


@cache
def build_for(dtype: str) -> Any:
    """The compiled module for "float32" or "float64"; kernels.pyi describes it."""
    return importlib.import_module(_module_name(ISA, dtype))


def require_matching_sources(build: Any, folder: str) -> None:
    """After a pull, Python could hand an old kernel the operands of a new one."""
    built = os.path.getmtime(build.__file__)
    sources = [entry for entry in os.scandir(folder) if entry.name.endswith(".pxi")]
    if all(source.stat().st_mtime <= built for source in sources):
        return
    from .signatures import kernel_table  # this and reading the kernels take milliseconds

    if repr(marshal.loads(build.KERNELS)) != repr(kernel_table(folder)):  # order counts too
        raise ImportError(
            "fastnn's kernels have changed since they were compiled. In the checkout, run "
            "`make build` or `pip install -e .`"
        )


FACTS = build_for("float32")  # for what is the same in both precisions
require_matching_sources(FACTS, os.path.dirname(__file__))
CACHE_LINE: int = FACTS.SIZES["cache_line"]  # bytes
