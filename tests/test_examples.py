"""Runs everything in examples/ at its small size, and checks that lessons keep their form."""

import os
import re
import struct
import sys
from pathlib import Path

import pytest

import fastnn as nn

plt = pytest.importorskip("matplotlib.pyplot")

ROOT = Path(__file__).parent.parent
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
LESSONS = [path for path in EXAMPLES if path.name[0].isdigit()]
SCRIPTS = [path for path in EXAMPLES if path not in LESSONS]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example in an empty folder as a notebook would, without __file__ or data."""
    for name in list(os.environ):
        if name.startswith("FASTNN_") and name != "FASTNN_ISA":
            monkeypatch.delenv(name)
    monkeypatch.setenv("FASTNN_SMALL", "1")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    threads = nn.get_num_threads()

    def run(path, *arguments):
        monkeypatch.setattr(sys, "argv", [path.name, *map(str, arguments)])
        namespace = {"__name__": "__main__"}
        with plt.rc_context():
            exec(compile(path.read_text(encoding="utf-8"), path, "exec"), namespace)
        return capsys.readouterr().out, namespace

    yield run
    plt.close("all")
    if nn.get_num_threads() != threads:
        nn.set_num_threads(threads)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson_runs_and_draws_the_figures_of_its_page(path, run, tmp_path):
    printed, _ = run(path, "-f", "kernel.json")  # the arguments that a notebook's kernel has
    assert printed.strip()
    page = (ROOT / "docs" / "lessons" / f"{path.stem}.md").read_text(encoding="utf-8")
    shown = set(re.findall(r"\]\(\.\./figures/([^)]+\.png)\)", page))
    drawn = {figure.name for figure in tmp_path.glob("*.png")}
    assert drawn and drawn <= shown
    assert all((ROOT / "docs" / "figures" / name).is_file() for name in shown)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson_is_in_percent_cells_that_run_alone(path):
    source = path.read_text(encoding="utf-8")
    assert source.startswith("# %% [markdown]\n# # Lesson ")
    for cell in re.split(r"^# %%", source, flags=re.MULTILINE)[1:]:
        marker, _, body = cell.partition("\n")
        if "[markdown]" in marker:
            assert all(line.startswith("#") for line in body.splitlines() if line)
        else:
            compile(body, path, "exec")


@pytest.fixture
def idx_folder(tmp_path):
    """The digits, written as MNIST's four files."""
    X, y, X_test, y_test = nn.datasets.load_digits(flatten=False)
    names = ["train-images", "train-labels", "t10k-images", "t10k-labels"]
    for name, array in zip(names, [255 * X, y, 255 * X_test, y_test], strict=True):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (tmp_path / f"{name}-idx{array.ndim}-ubyte").write_bytes(
            header + array.astype("uint8").tobytes()
        )
    return tmp_path


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_script_runs(path, run, idx_folder):
    if path.name == "mnist.py":
        printed, _ = run(path, idx_folder, "--epochs", 5)
        assert float(re.search(r"test accuracy ([\d.]+)% on 450 images", printed)[1]) > 95
    else:
        assert run(path)[0].strip()


def test_mnist_example_says_what_the_folder_lacks(run, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(ROOT / "examples" / "mnist.py", tmp_path)
    assert "no file of train images" in capsys.readouterr().err


def test_mnist_lesson_says_when_it_falls_back_to_the_digits(run, idx_folder, monkeypatch):
    lesson = ROOT / "examples" / "05_batch_norm_on_mnist.py"
    assert "digits instead" in run(lesson)[0]
    monkeypatch.setenv("FASTNN_MNIST", str(idx_folder))
    printed, namespace = run(lesson)
    assert "digits instead" not in printed
    assert namespace["name"] == "MNIST"
