"""The scripts in examples/ that are no lessons. Those are in test_lessons.py."""

import re
import runpy
import sys
from pathlib import Path

import pytest

MNIST = Path(__file__).parent.parent / "examples" / "mnist.py"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [MNIST.name, *map(str, arguments)])
        runpy.run_path(str(MNIST), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_mnist_example_learns(run, idx_folder):
    printed = run(idx_folder, "--epochs", 5)
    assert float(re.search(r"test accuracy ([\d.]+)% on 450 images", printed)[1]) > 95


def test_mnist_example_says_what_the_folder_lacks(run, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(tmp_path)
    assert "no file of train images" in capsys.readouterr().err
