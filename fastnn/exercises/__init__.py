"""Exercises with instant feedback: write a layer, a penalty or an optimizer in NumPy.

`task(name)` says what to write, and `check(name, answer)` says what is still wrong with it. The
names are "dense", "dropout", "batch_norm", "l2", "adam" and "attention".
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from . import _adam, _attention, _batch_norm, _dense, _dropout, _l2
from ._feedback import Feedback, Task, explain_error

__all__ = ["Feedback", "Task", "check", "task"]

_EXERCISES = {
    "dense": _dense,
    "dropout": _dropout,
    "batch_norm": _batch_norm,
    "l2": _l2,
    "adam": _adam,
    "attention": _attention,
}
_SPELLINGS = {
    "dense": "dense|linear|fullyconnected",
    "dropout": "(inverted)?dropout",
    "batch_norm": "bn|batchnorm(ali[sz]ation)?",
    "l2": "l2(penalty|regulari[sz](ation|er))?",
    "adam": "adam",
    "attention": "(self|scaleddotproduct)?attention",
}


def task(name: str) -> Task:
    """What to write for an exercise, with a skeleton to start from. Print it, or show it."""
    name = _recognized(name)
    return Task(name, _EXERCISES[name].STATEMENT.strip(), _EXERCISES[name].SKELETON.lstrip())


def check(name: str, answer: Any) -> Feedback:
    """Runs an answer on several inputs, and says which outputs are wrong and, if it can, why.

    `answer` is the class or function that `task(name)` asks for. An instance stands for its class
    and is left alone. An exception in the answer is not raised, but shown with its line.
    """
    name, findings, error = _recognized(name), [], ""
    try:
        with np.errstate(all="ignore"):
            for finding in _EXERCISES[name].examine(answer):
                findings.append(finding)
    except Exception as raised:
        error = explain_error(raised, name)
    return Feedback(name, findings, error)


def _recognized(name: str) -> str:
    letters = re.sub(r"[\W_]", "", name.lower()) if isinstance(name, str) else ""
    for known, spellings in _SPELLINGS.items():
        if re.fullmatch(spellings, letters):
            return known
    raise ValueError(f"the first argument names an exercise: {', '.join(_EXERCISES)}; not {name!r}")
