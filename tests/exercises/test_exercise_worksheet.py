"""The worksheet runs in a Jupyter kernel, as it is handed out and as it is handed in."""

import re
import runpy
from pathlib import Path

import pytest
from exercise_answers import SOURCES

import fastnn as nn

nbclient, nbformat = map(pytest.importorskip, ["nbclient", "nbformat"])

ROOT = Path(__file__).parents[2]


@pytest.fixture
def worksheet(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(nn.__file__).parent.parent))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    return nbformat.read(ROOT / "notebooks" / "exercises.ipynb", as_version=4)


def run(notebook):
    """The HTML of each result, and all that was printed."""
    nbclient.execute(notebook, timeout=120)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.data["text/html"] for output in outputs if "data" in output]
    return shown, "".join(output.get("text", "") for output in outputs)


def test_it_holds_the_present_tasks(worksheet):
    written = runpy.run_path(str(ROOT / "docs" / "write_worksheet.py"))["worksheet"]()
    assert worksheet.cells == written.cells, "Run `make notebooks`."


def test_blank_it_runs_to_the_end_and_shows_the_line_of_an_exception(worksheet):
    first = worksheet.cells[3]
    first.source = first.source.replace("raise NotImplementedError", "return A @ W", 1)
    shown, printed = run(worksheet)
    assert "return A @ W" in shown[0] and "NameError" in shown[0]
    assert ["is not written yet" in html for html in shown[1:]] == [True] * 5
    assert "with Adam" in printed and "My" not in printed


def test_filled_in_it_trains_with_every_part(worksheet):
    for cell in worksheet.cells:
        if call := re.search(r'^check\("(\w+)", (\w+)\)', cell.source, re.MULTILINE):
            cell.source = SOURCES[call[1]].replace("Answer", call[2]) + call[0]
    shown, printed = run(worksheet)
    assert ["all right" in html for html in shown] == [True] * 6
    assert all(part in printed for part in ("MyDense", "MyBatchNorm", "MyDropout", "MyAdam"))
    assert float(re.search(r"([\d.]+)%", printed)[1]) > 97
    penalties = [float(value) for value in re.findall(r"penalty ([\d.]+)", printed)]
    assert penalties[-1] < 0.7 * penalties[0]
    without, attending = map(float, re.findall(r"': ([\d.]+)", printed))
    assert attending < without / 20
