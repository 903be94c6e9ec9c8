"""A commit of fastnn, compiled beside the working tree so that the two can be compared."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from bench.worker import ROOT, Worker

RELEASE = "3744c1658c4c1d71faeabc0460b959f3fe18f667"  # 0.1


def release() -> Path:
    """The folder of the compiled release. FASTNN_RELEASE may name one that is already there."""
    folder = os.environ.get("FASTNN_RELEASE")
    return Path(folder).resolve() if folder else compiled(RELEASE)


def compiled(commit: str, repository: Path = ROOT) -> Path:
    """The folder of `commit`, compiled on first use for the instruction set that is in use here."""
    with Worker(1) as worker:
        isa = worker.call("bench.sides.with_fastnn:instruction_set")
    git = ["git", "-C", repository]
    found = subprocess.run([*git, "rev-parse", "--verify", f"{commit}^0"], capture_output=True)
    if found.returncode:
        raise SystemExit(f"{repository} has no commit {commit}. Is it a full clone?")
    commit = found.stdout.decode().strip()
    folder = repository / "build" / "release" / f"{commit[:12]}-{isa}"
    if (finished := folder / "finished").exists():
        return folder

    print(f"Compiling {commit[:12]} in {folder}; this takes a minute or two.", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([*git, "archive", "--output", folder / "source.zip", commit], check=True)
    shutil.unpack_archive(folder / "source.zip", folder)
    # fastnn asks its plainest build what the CPU can run, so that one is always needed.
    builds = isa if isa in ("baseline", "neon") else f"baseline,{isa}"
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, env=os.environ | {"FASTNN_BUILDS": builds}, check=True)
    finished.touch()
    return folder
