"""`python -m fastnn demo`, run as a user runs it."""

import os
import re
import subprocess
import sys

from fastnn._native.builds import ISA


def fastnn(*arguments):
    command = [sys.executable, "-m", "fastnn", *arguments]
    # One thread gives the same bits, and does not crawl when other tests share the cores.
    environment = {**os.environ, "PYTHONIOENCODING": "utf-8", "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)


def test_the_demo_learns_digits_and_reports_how_it_ran():
    result = fastnn("demo")
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"test accuracy: +([\d.]+)%", result.stdout)[1]) >= 97
    assert "BatchNorm" in result.stdout and "Dropout" in result.stdout
    assert f"instruction set: {ISA}" in result.stdout
    assert re.search(r"threads: +[1-9]\d* in use", result.stdout)
    assert re.search(r"speed-up: +[\d.]+ times the NumPy backend", result.stdout)
    assert "val_loss" in result.stderr  # the progress bar


def test_without_a_command_it_says_what_there_is():
    result = fastnn()
    assert result.returncode == 2 and "demo" in result.stderr
