"""The documentation's code runs, and its links lead somewhere."""

import re
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

import fastnn as nn

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob(".ci/*.md"), *ROOT.glob("docs/**/*.md")])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
# A page that needs one of these is skipped where it is not installed.
OPTIONAL = {
    "anywidget",
    "dask",
    "distributed",
    "matplotlib",
    "onnx",
    "onnxruntime",
    "pandas",
    "polars",
    "torch",
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def python_blocks(page):
    """Each is padded with empty lines, so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(3)) + re.sub(f"(?m)^{block[1]}", "", block[3])
        for block in FENCE.finditer(text)
        if block[2] == "python"
    ]


def outside_code(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The ids that GitHub gives to headings."""
    headings = re.findall(r"^#+ +(.*)", outside_code(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", h.strip().lower()).replace(" ", "-") for h in headings}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", outside_code(page))
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", text):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    return broken


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty folder to run in, with no windows opened and the thread limit put back."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    threads = nn.get_num_threads()
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
    if nn.get_num_threads() != threads:
        nn.set_num_threads(threads)


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=name_of)
def test_the_code_of_a_page_runs(page, scratch):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        try:
            exec(compile(block, str(page), "exec"), namespace)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in OPTIONAL:
                raise
            pytest.skip(f"the rest of this page needs {error.name}")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_link_checker_finds_missing_files_and_headings(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# One `two`\n[a](a.md#one-two) [b](b.md) [c](#three) `[d](e)` [f](https://g)")
    assert broken_links(page) == ["b.md", "#three"]


def test_every_public_method_of_a_model_has_a_docstring():
    """The reference leaves out those that have none. `make docs` checks the modules' names."""
    public = [name for name in dir(nn.Sequential) if not name.startswith("_")]
    assert [name for name in public if not getattr(nn.Sequential, name).__doc__] == []
