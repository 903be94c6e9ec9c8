"""What a student reads: the task and the feedback, as text and as HTML."""

from __future__ import annotations

import linecache
import sys
import textwrap
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from .._printing import printable

LIBRARIES = {"fastnn", "numpy", "scipy", *sys.stdlib_module_names}
PRE = '<pre style="white-space: pre-wrap">{}</pre>'


class WrongForm(Exception):
    """The answer is not the kind of thing that the task asks for."""


class Finding(NamedTuple):
    """One look at one output. It is right if there is no `fault`."""

    output: str
    fault: str = ""
    reasons: Iterable[str] = ()


@dataclass(frozen=True, repr=False)
class Task:
    """An exercise's `name`, its `statement`, and a `skeleton` of Python code to fill in."""

    name: str
    statement: str
    skeleton: str

    def __repr__(self) -> str:
        return printable(f"{self.statement}\n\n{self.skeleton}")

    def _repr_html_(self) -> str:
        return PRE.format(escape(self.statement)) + "<hr>" + PRE.format(escape(self.skeleton))


class Feedback:
    """True if the answer is right. Print it, or end a notebook's cell with it.

    `wrong` maps each wrong output to what is known about it, and `right` lists the others. `error`
    describes the exception or the wrong form that ended the check early, if one did.
    """

    def __init__(self, name: str, findings: Iterable[Finding], error: str) -> None:
        self.name, self.error = name, error
        self._findings: dict[str, Finding] = {}  # each output's first fault, if it has one
        for output, fault, reasons in findings:
            if output not in self._findings or not self._findings[output].fault:
                self._findings[output] = Finding(output, fault, tuple(reasons))
        kept = self._findings.values()
        self.right = [f.output for f in kept if not f.fault]
        self.wrong = {f.output: " ".join([*f.reasons, f.fault]) for f in kept if f.fault}

    def __bool__(self) -> bool:
        return not (self.wrong or self.error)

    def _headline(self) -> str:
        return f"{self.name}: {'all right' if self else 'not right yet'}"

    def _rows(self) -> list[tuple[str, str, list[str]]]:
        """A verdict, an output and remarks. Each reason is given once."""
        rows, told = [], dict[str, str]()
        for output, fault, reasons in self._findings.values():
            remarks = [told.get(reason, reason) for reason in reasons] + [fault] * bool(fault)
            told = dict.fromkeys(reasons, f"The same slip as in {output}.") | told
            verdict = "wrong" if fault else "right so far" if self.error else "right"
            rows.append((verdict, output, list(dict.fromkeys(remarks))))
        return rows

    def __repr__(self) -> str:
        lines = [self._headline()]
        for verdict, output, remarks in self._rows():
            lines.append(f"  {output}: {verdict}")
            lines += [textwrap.indent(textwrap.fill(remark, 82), " " * 6) for remark in remarks]
        return printable("\n".join([*lines, textwrap.indent(self.error, "  ")]).rstrip())

    def _repr_html_(self) -> str:
        cell = '<td style="text-align: left; vertical-align: top; {}">{}</td>'.format
        rows = [
            cell("white-space: nowrap", escape(output))
            + cell(f"color: {'#d33' if remarks else '#294'}; white-space: nowrap", verdict)
            + cell("", "<br>".join(map(escape, remarks)))
            for verdict, output, remarks in self._rows()
        ]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        error = PRE.format(escape(self.error)) if self.error else ""
        return f"<p><b>{escape(self._headline())}</b></p><table>{table}</table>{error}"


def explain_error(error: BaseException, exercise: str) -> str:
    """The message, under the last of the student's own lines that led to it."""
    if isinstance(error, WrongForm):
        return f'{textwrap.fill(str(error), 86)}\nSee fastnn.exercises.task("{exercise}").'
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    own = [
        (frame.f_code, number)
        for cause in filter(None, (error, error.__cause__))
        for frame, number in traceback.walk_tb(cause.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES
    ]
    if not own:
        return message
    code, number = own[-1]
    if message == "NotImplementedError":
        return f"{code.co_qualname} is not written yet."
    line = linecache.getline(code.co_filename, number).strip()
    place = f"{code.co_qualname} stopped at line {number}:"
    return "\n".join([place, *[f"    {line}"] * bool(line), message])
