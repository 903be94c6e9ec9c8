"""The playground's notebook runs, and its things to try come out as it suggests."""

from pathlib import Path

import pytest

import fastnn as nn
from fastnn.notebook._experiment import Experiment
from fastnn.notebook._frame import frame

ROOT = Path(__file__).parents[2]


def after_300_epochs(experiment):
    experiment.train(300)
    return frame(experiment)[0] | {name: curve[-1] for name, curve in experiment.curves.items()}


def test_the_notebook_is_its_source_and_shows_a_widget_and_curves(tmp_path, monkeypatch):
    jupytext, nbclient, _ = map(pytest.importorskip, ["jupytext", "nbclient", "anywidget"])
    source = jupytext.read(ROOT / "examples/playground.md")
    notebook = jupytext.read(ROOT / "notebooks/playground.ipynb")
    assert [cell.source for cell in notebook.cells] == [cell.source for cell in source.cells]

    monkeypatch.setenv("PYTHONPATH", str(Path(nn.__file__).parents[1]))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    nbclient.execute(notebook, cwd=tmp_path)
    [widget], _, [curves] = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    assert "application/vnd.jupyter.widget-view+json" in widget.data
    assert curves.data["text/html"].count("<polyline") == 4
    assert curves.data["text/plain"].startswith("History(200 epochs")


def test_two_units_cannot_fence_in_a_ring_but_four_can():
    two, four = (after_300_epochs(Experiment(data="circles", depth=1, width=n)) for n in (2, 4))
    assert two["val_accuracy"] < 0.85 and four["val_accuracy"] > 0.95


def test_a_penalty_cures_a_network_that_has_overfitted():
    experiment = Experiment(data="moons", noise=0.3, rows=50, width=32)
    before = after_300_epochs(experiment)
    experiment.change(l2=0.3)
    assert before["loss"] < 0.01
    assert after_300_epochs(experiment)["val_loss"] < before["val_loss"] / 2


def test_six_sigmoid_layers_learn_only_with_batch_norm():
    deep = dict(data="circles", depth=6, activation="sigmoid", optimizer="sgd", rate=0.1)
    plain, normalized = (after_300_epochs(Experiment(**deep, batch_norm=b)) for b in (False, True))
    assert plain["loss"] > 0.68 and normalized["loss"] < 0.3
