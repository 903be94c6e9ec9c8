"""Reading the kernels' signatures, and checking a split against them."""

import ast
import marshal
import os
import shutil
from pathlib import Path

import pytest

from fastnn._native.builds import FACTS, require_matching_sources
from fastnn._native.signatures import WINDOW_FIELDS, dispatch_source
from fastnn._native.splits import Split

SOURCE = """
cdef void helper(Matrix X, real scale) noexcept nogil:
    pass

cdef void slide(In A,  # (samples, pixels), with a comma and a bracket
                Out Z, real slope, Window window, bint flip,
                const Context* at) noexcept nogil:
    pass

# cdef void retired(In A) noexcept nogil:
cdef void shrink(InOut W, double limit) noexcept nogil:
    pass
"""


def test_the_table_and_the_calls_follow_the_signatures(tmp_path):
    (tmp_path / "some.pxi").write_text(SOURCE)
    table, code = dispatch_source(tmp_path).split("\n", 1)
    settings = {"slope": "fraction", "window": "window", "flip": "whole"}
    assert marshal.loads(ast.literal_eval(table.removeprefix("KERNELS = "))) == {
        "slide": (0, {"A": "In", "Z": "Out"}, settings),
        "shrink": (1, {"W": "InOut"}, {"limit": "fraction"}),
    }
    assert [line.strip() for line in code.splitlines()[-4:]] == [
        "if kernel == 0:",
        "slide(x[0], x[1], <real>n[0].fraction, (<const Window*>&n[1])[0], <bint>n[11].whole, at)",
        "elif kernel == 1:",
        "shrink(x[0], <double>n[0].fraction)",
    ]


def test_a_build_from_other_signatures_is_refused(tmp_path):
    later = os.path.getmtime(FACTS.__file__) + 60
    for source in (Path(__file__).parents[2] / "fastnn/_native").glob("*.pxi"):
        os.utime(shutil.copy(source, tmp_path), (later, later))
    require_matching_sources(FACTS, str(tmp_path))  # newer, but the same

    dense = tmp_path / "dense.pxi"
    swapped = dense.read_text("utf-8").replace("In A, In W,", "In W, In A,")
    dense.write_text(swapped, "utf-8")
    os.utime(dense, (later, later))
    with pytest.raises(ImportError, match="changed since they were compiled.*make build"):
        require_matching_sources(FACTS, str(tmp_path))


def test_a_window_takes_a_slot_for_each_field_of_the_struct():
    assert len(FACTS.WINDOW_FIELDS) == WINDOW_FIELDS


def test_a_split_is_checked_against_its_kernel(monkeypatch):
    monkeypatch.setattr(Split, "every", [])
    right = Split("dense_forward", rows="A Z")
    assert right.shares == ("rows", "whole", "whole", "rows")
    assert right.writes == (False, False, False, True)
    with pytest.raises(ValueError, match=r"no operand out; it has \['A', 'W', 'b', 'Z'\]"):
        Split("dense_forward", rows="A out")
    with pytest.raises(ValueError, match="writes Z, so threads cannot all have all of it"):
        Split("dense_forward", rows="A")
    alone = Split("dense_forward", alone=True)
    assert Split.every == [right, alone]
