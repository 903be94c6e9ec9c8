"""What must hold of an installed wheel on any system. The checks and the workflow run this."""

import importlib.util
import os
import platform
import subprocess
import sys
from pathlib import Path

import joblib
import pytest

import fastnn as nn

TRAIN = """
import hashlib, numpy, fastnn
fastnn._compiler.threads.forced = {threads}
X = numpy.random.default_rng(0).normal(size=(128, 64))
model = fastnn.models.mlp([64], 64, batch_norm=True, seed=0)
model.fit(X, X, loss="mse")
print(hashlib.sha256(model.predict(X)).hexdigest())
"""
# Each starts the threads of its own OpenMP library. `check-macos` makes the last.
NEIGHBOURS = {
    "sklearn": "import numpy, sklearn.cluster as c; c.KMeans(2, n_init=1).fit(numpy.eye(300))",
    "torch": "import torch; torch.set_num_threads(2); torch.ones(10**6).exp().sum()",
    "llvm_neighbour": "import llvm_neighbour; assert llvm_neighbour.count_threads() == 2",
}


def printed(*programs: str) -> list[str]:
    # Unless told otherwise, scikit-learn silences the check that would reveal a second library.
    environment = os.environ | {"KMP_DUPLICATE_LIB_OK": "False"}
    command = [sys.executable, "-c", "\n".join(programs)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_it_has_every_build() -> None:
    on_arm = platform.machine() in ("aarch64", "arm64")
    expected = {"neon"} if on_arm else {"baseline", "avx2", "avx512"}
    for dtype in ("float32", "float64"):
        found = Path(nn.__file__).with_name("_native").glob(f"_*_{dtype}.*")
        assert {module.name.split("_")[1] for module in found} == expected


def test_it_may_use_every_core() -> None:
    assert nn.get_num_threads() == joblib.cpu_count()


def test_its_openmp_is_gnus_and_came_with_it() -> None:
    (library,) = printed("""
import fastnn, threadpoolctl
for library in threadpoolctl.ThreadpoolController().select(user_api="openmp").info():
    print(library["filepath"])
""")
    assert Path(library).name.startswith("libgomp")
    assert Path(library).resolve().is_relative_to(Path(nn.__file__).resolve().parents[1])


@pytest.mark.parametrize("first", ["fastnn", "neighbour"])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_it_trains_beside_another_openmp(name: str, first: str) -> None:
    if not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")
    turns = [TRAIN.format(threads=2), NEIGHBOURS[name]][:: 1 if first == "fastnn" else -1]
    one, *two = printed(*turns, *turns, TRAIN.format(threads=1))[::-1]
    assert two == [one, one]
