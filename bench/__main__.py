"""Run every speed and memory benchmark, and rewrite docs/performance.md from the results."""

import argparse
import subprocess
import sys
import time
from importlib import import_module

BENCHMARKS = (
    "compare",
    "sweep",
    "modules",
    "written_norm",
    "kernels",
    "shared",
    "classroom",
    "bias_variance",
    "many",
    "inference",
    "memory",
    "sparse",
    "release",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--report", action="store_true", help="only rewrite from saved results")
    if parser.parse_args().report:
        for name in (*BENCHMARKS, "inception", "shakespeare", "tabular", "tabular_costs"):
            import_module(f"bench.{name}").publish()
        return

    failed = []
    for name in BENCHMARKS:
        start = time.perf_counter()
        if subprocess.run([sys.executable, "-m", f"bench.{name}"]).returncode:
            failed.append(name)
        print(f"bench.{name} took {time.perf_counter() - start:.0f} s", flush=True)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
