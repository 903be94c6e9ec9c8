"""Runs each lesson once, in a Jupyter kernel, and checks what it concludes.

They run at their small size. `FASTNN_SMALL=0` puts the same questions to the full size.
"""

import ast
import math
import os
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fastnn as nn

jupytext, nbclient, nbformat = map(pytest.importorskip, ["jupytext", "nbclient", "nbformat"])

ROOT = Path(__file__).parent.parent
SOURCES = sorted(ROOT.glob("examples/[0-9]*"))


def notebook_of(source):
    return nbformat.read(ROOT / "notebooks" / f"{source.stem}.ipynb", as_version=4)


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    """`lesson(3, "a b")` runs lesson 3 in an empty folder, and returns its variables a and b.

    With `until`, it stops before that heading.
    """
    for name in list(os.environ):
        if name.startswith("FASTNN_") and name not in ("FASTNN_ISA", "FASTNN_SMALL"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FASTNN_SMALL", os.environ.get("FASTNN_SMALL", "1"))
    monkeypatch.setenv("PYTHONPATH", str(Path(nn.__file__).parent.parent))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    for name in ("IPYTHONDIR", "XDG_CACHE_HOME"):  # no start-up files, and no cells compiled before
        monkeypatch.setenv(name, str(tmp_path))

    def run(number, names, until=None):
        notebook = notebook_of(SOURCES[number - 1])
        if until:
            headings = [cell.source.partition("\n")[0] for cell in notebook.cells]
            del notebook.cells[headings.index(f"## {until}") :]
        keep = f"{{name: globals()[name] for name in {names.split()}}}"
        last = f"import pickle\nwith open('kept', 'wb') as file: pickle.dump({keep}, file)"
        notebook.cells.append(nbformat.v4.new_code_cell(last))
        nbclient.execute(notebook, cwd=tmp_path, timeout=600)

        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        errors = "".join(output.text for output in outputs if output.get("name") == "stderr")
        assert set(re.findall(r"\w*Warning", errors)) <= {"EdgeWarning"}, errors  # a search's luck
        assert [output for output in outputs if output.output_type == "execute_result"] == []
        shown = [output for output in outputs if "image/png" in output.get("data", {})]
        saved = {figure.name for figure in tmp_path.glob("*.png")}
        assert len(shown) == len(saved) and saved == figures_of(notebook)

        printed = "".join(output.get("text", "") for output in outputs)
        return SimpleNamespace(printed=printed, **pickle.loads((tmp_path / "kept").read_bytes()))

    return run


def figures_of(notebook):
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return set(re.findall(r"\]\(\.\./docs/figures/([^)]+)\)", prose))


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_notebook_is_its_source(source):
    written, read = (
        [(cell.cell_type, cell.source) for cell in notebook.cells]
        for notebook in (notebook_of(source), jupytext.read(source))
    )
    assert written == read, f"Change {source.name}, not its notebook, and run `make notebooks`."
    if source.suffix == ".py":  # so the script is the very code that the kernel runs
        cells = "\n".join(text for kind, text in written if kind == "code")
        assert ast.dump(ast.parse(cells)) == ast.dump(ast.parse(source.read_text(encoding="utf-8")))


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_lesson_is_listed_and_tested_and_has_its_figures(source):
    assert f"/{source.stem}.ipynb)" in (ROOT / "docs/lessons/README.md").read_text(encoding="utf-8")
    assert any(name.startswith(f"test_{source.stem[:3]}") for name in globals())
    figures = figures_of(notebook_of(source))
    assert figures and all((ROOT / "docs" / "figures" / name).is_file() for name in figures)


def test_01_a_penalty_trades_variance_for_bias_and_data_removes_variance(lesson):
    run = lesson(1, "exact gap by_width by_rows")
    ridge, width, rows = run.exact.means, run.by_width.means, run.by_rows.means
    assert (np.diff(ridge["bias²"]) > 0).all() and (np.diff(ridge["variance"]) < 0).all()
    assert ridge["error"].min() < 0.7 * min(ridge["error"][0], ridge["error"][-1])
    assert run.gap < 0.2
    assert width["bias²"][-1] < width["bias²"][0] / 10
    assert rows["variance"][-1] < rows["variance"][0] / 10


def test_02_every_cure_fits_worse_and_predicts_better(lesson):
    results = lesson(2, "results").results
    zeros = {name: result[3] for name, result in results.items()}
    assert zeros["L1, proximal"] > 0.9 and zeros["L1, plain"] < 0.01
    fitted, accuracy, loss, _ = results.pop("no cure")
    for name, cured in results.items():
        assert cured[0] < fitted and cured[1] > accuracy and cured[2] < loss, name


def test_03_the_hand_agrees_with_the_kernels_and_the_check_finds_the_slip(lesson):
    run = lesson(3, "differences reports")
    assert len(run.differences) == 36 and max(run.differences) < 1e-12
    assert [bool(report) for report in run.reports] == [True, False]
    assert "Wrong gradient in layer 1, SlippedPReLU(), for its slope." in run.printed


def test_04_whitening_is_fastest_and_the_gradient_must_know_of_it(lesson):
    run = lesson(4, "excess_loss network_loss biases")
    slow = {name: np.sum(excess > 1e-6) for name, excess in run.excess_loss.items()}
    assert slow["whitened"] == 1 and 1000 < slow["standardized"] < slow["raw"]
    assert run.network_loss["standardized"][-1] < run.network_loss["raw"][-1] / 2
    assert run.biases["mean outside the gradient"][-1] > 50
    assert abs(run.biases["mean inside the gradient"][-1]) < 1e-9


def test_05_batch_norm_gives_a_head_start(lesson):
    run = lesson(5, "plain normalized")
    assert "digits instead" in run.printed
    assert run.normalized[0] > max(0.85, run.plain[0] + 0.2)


def test_05_reads_the_folder_that_it_is_given(lesson, idx_folder, monkeypatch):
    monkeypatch.setenv("FASTNN_MNIST", str(idx_folder))
    run = lesson(5, "name", until="The network")
    assert run.name == "MNIST" and "digits instead" not in run.printed


def test_06_batch_norm_is_tolerant_but_needs_a_batch_and_is_no_dropout(lesson):
    run = lesson(6, "by_rate by_scale by_batch by_statistics by_cure")
    assert run.by_rate["batch norm"][1] > 0.9 and run.by_rate["none"][1] < 0.5
    assert min(run.by_scale["batch norm"].values()) > 0.8 and run.by_scale["none"][0.01] < 0.2
    assert run.by_batch["batch norm"][2] < 0.7 and run.by_batch["layer norm"][2] > 0.9
    running, population = run.by_statistics["10 steps in all"]
    assert population > running
    assert run.by_cure["dropout"][1] > run.by_cure["batch norm"][1] + 0.05


def test_07_the_rate_matters_more_than_the_optimizer_and_variance_is_left(lesson):
    run = lesson(7, "losses diagnosis error")
    for name, curves in run.losses.items():
        assert np.nanmin(curves[:, -1]) < 0.01 and np.nanmax(curves[:, -1]) > 1, name
    assert run.diagnosis.problem == "variance"
    assert run.error < 0.05


def test_08_batch_norm_needs_fewer_steps(lesson):
    run = lesson(8, "curves target")
    plain, *normalized = (
        min(step for step, accuracy in curve.items() if accuracy >= run.target)
        for curve in run.curves.values()
    )
    assert max(normalized) < plain


def test_09_every_stage_agrees_with_the_reference_but_the_shortcut(lesson):
    run = lesson(9, "errors seconds same_bits")
    assert list(run.seconds) == ["NumPy", "Python loops", "typed", "by rows", "threads", "fastnn"]
    assert run.errors.pop(("shortcut", "far from 0")) > 1e-2
    for (name, case), error in run.errors.items():
        assert error < (2e-3 if case == "far from 0" else 5e-5), (name, case)
    assert run.same_bits


def test_10_a_tiny_reverse_mode_is_exact_where_finite_differences_are_not(lesson):
    run = lesson(10, "dx dy gaps by_step curves")
    assert (run.dx, run.dy) == (10, 3)
    assert run.gaps["the formula"] < 1e-13 and run.gaps["nn.grad"] < 1e-13
    assert 1e-12 < min(run.by_step) < 1e-8 and min(run.by_step[0], run.by_step[-1]) > 1e-5
    np.testing.assert_allclose(run.curves["FiveLines"], run.curves["BatchNorm"], rtol=1e-10)


def test_11_the_network_learns_the_grammar_and_the_embedding_its_classes(lesson):
    run = lesson(11, "losses is_product harmony embedding letters")
    assert run.is_product
    assert run.losses["learned pairs"] == pytest.approx(run.losses["counted pairs"], abs=0.005)
    assert run.losses["network"] == pytest.approx(run.losses["least possible"], abs=0.02)
    assert run.losses["network"] < run.losses["counted pairs"] - 0.2
    assert run.harmony["network"] > 0.98 and run.harmony["counted pairs"] < 0.7

    place = dict(zip(run.letters, run.embedding, strict=True))
    for kind in ("eiy", "aou", "kmpstv", "lnr"):
        for letter in kind:
            by_distance = sorted(run.letters[1:], key=lambda x: math.dist(place[x], place[letter]))
            assert set(by_distance[: len(kind)]) == set(kind)


def test_11_reads_names_as_windows_saves_them(lesson, tmp_path, monkeypatch):
    (tmp_path / "names.txt").write_bytes(("zoë \r\n\r\nann\r\n" * 100).encode("utf-8-sig"))
    monkeypatch.setenv("FASTNN_NAMES", "names.txt")
    run = lesson(11, "names letters", until="Counting pairs")
    assert sorted(run.names) == 100 * ["ann"] + 100 * ["zoë"] and "".join(run.letters) == "\nanozë"


def test_12_attention_looks_things_up_and_the_gpt_gains_from_the_past_alone(lesson):
    run = lesson(12, "found looks pairs_loss by_place moved half samples text")
    assert run.found[6] > 0.99 and run.found[20] > 0.95
    assert (run.looks.argmax(axis=1) == np.arange(26)).all()
    assert run.by_place[0] == pytest.approx(run.pairs_loss, abs=0.2)
    assert run.by_place[run.half :].mean() < run.pairs_loss - 0.3
    assert run.moved[: run.half].max() == 0 and run.moved[run.half :].min() > 1

    words = set(run.text.split())
    real = {t: np.mean([word in words for word in s.split()]) for t, s in run.samples.items()}
    assert real[0.3] > real[1.5] + 0.2


def test_12_reads_a_text_as_windows_saves_it(lesson, tmp_path, monkeypatch):
    (tmp_path / "text.txt").write_bytes(("to be\r\n" * 6000).encode("utf-8-sig"))
    monkeypatch.setenv("FASTNN_TEXT", "text.txt")
    assert lesson(12, "text", until="Attention is a soft dictionary").text == "to be\n" * 6000


@pytest.mark.parametrize("number, variable", [(11, "FASTNN_NAMES"), (12, "FASTNN_TEXT")])
def test_a_text_that_is_too_short_is_named(number, variable, lesson, tmp_path, monkeypatch):
    (tmp_path / "short.txt").write_text("a\nb\n")
    monkeypatch.setenv(variable, "short.txt")
    with pytest.raises(nbclient.exceptions.CellExecutionError, match=r"needs \d.*short.txt has \d"):
        lesson(number, "")
