"""Whether a user's code is being recorded just now, in this thread, and into which graph."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

import numpy as np

from .._graph.graph import Graph

_graph: ContextVar[Graph | None] = ContextVar("graph of tensors", default=None)
recording_into = _graph.get

_LIBRARIES = tuple(os.path.dirname(p) + os.sep for p in (os.path.dirname(__file__), np.__file__))


@contextmanager
def tensors_for(graph: Graph | None) -> Iterator[None]:
    """Within this, layers give and take tensors of this graph; with None, plain arrays."""
    token = _graph.set(graph)
    try:
        yield
    finally:
        _graph.reset(token)


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES)


def users_frame() -> FrameType:
    """That of the innermost code which is neither fastnn's nor NumPy's."""
    frame = sys._getframe(1)
    while frame.f_back and not is_users(frame):
        frame = frame.f_back
    return frame


def line_of(frame: FrameType) -> str:
    """As a traceback shows it."""
    file, number = frame.f_code.co_filename, frame.f_lineno
    code = linecache.getline(file, number).strip()
    return f'  File "{file}", line {number}, in {frame.f_code.co_name}' + f"\n    {code}" * bool(
        code
    )
