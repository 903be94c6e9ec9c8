"""The builds other than the one in use, and the choice between them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastnn as nn
from fastnn._native.builds import ISA, runnable_instruction_sets

TESTS = Path(__file__).parents[1]


def run(*command, **environment):
    environment = os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("isa", ["avx512", "avx2", "neon", "baseline", "portable512"])
def test_each_build_passes_the_kernel_tests(isa):
    if isa not in runnable_instruction_sets():
        pytest.skip(f"the {isa} build is not compiled, or this CPU cannot run it")
    script = "from fastnn._native.builds import ISA; print(ISA)"
    assert run(sys.executable, "-c", script, FASTNN_ISA=isa) == (0, f"{isa}\n")
    if isa != ISA:
        code, output = run(
            *(sys.executable, "-m", "pytest", "-qx", TESTS / "kernels" / "test_kernels.py"),
            TESTS / "ops" / "test_lowerings.py",
            TESTS / "native" / "test_skipping_zeros.py",
            FASTNN_ISA=isa,
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        )
        assert code == 0, output


def test_an_unknown_build_is_refused():
    code, output = run(sys.executable, "-c", "import fastnn", FASTNN_ISA="mmx")
    assert code != 0
    assert "FASTNN_ISA is 'mmx', but this machine can run only" in output


def test_a_build_that_the_cpu_cannot_run_is_not_even_imported():
    script = """
import sys, importlib.machinery as machinery, importlib.util as util
cpu = sys.modules["fastnn._native._cpu"] = util.module_from_spec(machinery.ModuleSpec("_cpu", None))
cpu.FEATURES = dict.fromkeys(["avx512", "avx2", "neon", "baseline", "portable512"], False)
try:
    import fastnn
except ImportError as error:
    print(error, [name for name in sys.modules if name.endswith("_float32")])
"""
    code, output = run(sys.executable, "-c", script)
    assert code == 0 and "which this CPU cannot run" in output and output.endswith(" []\n")


def test_an_unbuilt_checkout_says_what_to_run(tmp_path):
    compiled = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(Path(nn.__file__).parent, tmp_path / "fastnn", ignore=compiled)
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import fastnn"
    code, output = run(sys.executable, "-c", script)
    assert code != 0
    assert "run `make build`" in output
