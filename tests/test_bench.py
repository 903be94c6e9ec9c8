"""The comparison with the release times the code that it names, and adds its ratios up rightly."""

import subprocess

import pytest

release = pytest.importorskip("bench.release", reason="the benchmarks are only in a checkout")
checkout, Worker = release.checkout, release.Worker

STAND_IN = "def name():\n    return 'stand-in'\n"


def test_a_worker_imports_the_fastnn_of_its_tree_or_stops(tmp_path):
    with Worker(1, tree=tmp_path) as worker, pytest.raises((RuntimeError, BrokenPipeError)):
        worker.call("fastnn:get_num_threads")
    (tmp_path / "fastnn").mkdir()
    (tmp_path / "fastnn" / "__init__.py").write_text(STAND_IN)
    with Worker(1, tree=tmp_path) as worker:
        assert worker.call("fastnn:name") == "stand-in"


def test_a_commit_is_compiled_once_without_later_changes(tmp_path):
    setup = tmp_path / "setup.py"
    setup.write_text("with open('log', 'a') as log:\n    log.write('compiled')\n")
    git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run([*git, *command], check=True)
    setup.write_text("raise SystemExit(1)")

    folder = checkout.compiled("HEAD", tmp_path)
    assert checkout.compiled("HEAD", tmp_path) == folder
    assert (folder / "log").read_text() == "compiled"
    with pytest.raises(SystemExit, match="has no commit absent"):
        checkout.compiled("absent", tmp_path)


def test_names_choose_groups_and_networks():
    assert release.select(["tiny"]) == [("training", "tiny"), ("prediction", "tiny")]
    assert release.select(["training", "wide", "import"]) == [
        ("training", "wide"),
        ("import", "import"),
    ]
    assert len(release.select([])) == sum(map(len, release.CASES.values()))


def test_the_summary_has_geometric_means_of_the_tree_over_the_release():
    def times(one, two):
        return {"fastnn": {"1": one, "2": two}, "release": {"1": 2, "2": 1}}

    results = {"a": {"x": times(2, 1), "y": times(8, 0.25)}, "b": {"z": times(32, 4)}}
    assert release.summary(results).splitlines()[2:] == [
        "| a | 2 | 2.00 | 4.00 (y) | 0.50 | 1.00 (x) |",
        "| b | 1 | 16.00 | 16.00 (z) | 4.00 | 4.00 (z) |",
        "| all | 3 | 4.00 |  | 1.00 |  |",
    ]
