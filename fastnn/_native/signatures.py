"""Reads the kernels' signatures at build time, so that they are stated once for Cython and Python.

A kernel is a `cdef void` function with a parameter of type `In`, `Out` or `InOut`. setup.py has
this write dispatch.pxi, which holds their table, as bytes, and a function to call each by number.
"""

from __future__ import annotations

import marshal
import re
from collections.abc import Iterator
from pathlib import Path

ROLES = ("In", "Out", "InOut")
WINDOW_FIELDS = 10
_FUNCTION = re.compile(r"^cdef void (\w+)\((.*?)\) noexcept nogil:", re.MULTILINE | re.DOTALL)


def kernels_in(folder: Path) -> Iterator[tuple[str, list[list[str]]]]:
    """Each kernel's name, and the type and name of each of its parameters."""
    for path in sorted(folder.glob("*.pxi")):
        code = re.sub(r"#.*", "", path.read_text(encoding="utf-8"))
        for name, listed in _FUNCTION.findall(code):
            parameters = [part.strip().rsplit(maxsplit=1) for part in listed.split(",")]
            if any(kind in ROLES for kind, *_ in parameters):
                yield name, parameters


def kernel_table(folder: str) -> dict[str, tuple]:
    """What a build from these sources holds as `KERNELS`."""
    return _table_and_branches(Path(folder))[0]


def _table_and_branches(folder: Path) -> tuple[dict[str, tuple], list[str]]:
    table, branches = {}, []
    for number, (name, parameters) in enumerate(kernels_in(folder)):
        operands: dict[str, str] = {}
        settings, arguments, slot = {}, [], 0
        for kind, parameter in parameters:
            if kind in ROLES:
                arguments.append(f"x[{len(operands)}]")
                operands[parameter] = kind
            elif kind == "const Context*":
                arguments.append("at")
            elif kind == "Window":
                arguments.append(f"(<const Window*>&n[{slot}])[0]")
                settings[parameter], slot = "window", slot + WINDOW_FIELDS
            else:
                field = "fraction" if kind in ("real", "double") else "whole"
                arguments.append(f"<{kind}>n[{slot}].{field}")
                settings[parameter], slot = field, slot + 1
        table[name] = number, operands, settings
        branches.append(f"if kernel == {number}:\n        {name}({', '.join(arguments)})\n")
    return table, branches


def dispatch_source(folder: Path) -> str:
    table, branches = _table_and_branches(folder)
    return (
        f"KERNELS = {marshal.dumps(table)!r}\n\n"
        "cdef void dispatch(int64_t kernel, const Matrix* x, const Number* n,\n"
        "                   const Context* at) noexcept nogil:\n    " + "    el".join(branches)
    )
