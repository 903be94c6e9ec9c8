"""How many threads fastnn may use. Results never depend on the number."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from .._checks import whole_number
from .._native.builds import build_for

_requested: int | None = None
# Tests set this to run even the smallest job on exactly that many threads; or, if it is negative,
# on one thread that plays so many in reverse order.
forced: int | None = None
one_for_each_job = ContextVar("one_for_each_job", default=False)  # where jobs fill the cores
_limit = ContextVar("limit", default=math.inf)


def set_num_threads(k: int | None) -> None:
    """Lets fastnn use at most `k` threads; `None` restores the default of one for each core.

    Small jobs use fewer. The number of cores, `OMP_NUM_THREADS`, threadpoolctl and a container's
    quota also apply.
    """
    global _requested
    _requested = None if k is None else whole_number("the number of threads", k)


def get_num_threads() -> int:
    """The most threads that fastnn may use now."""
    native = build_for("float32")
    if _forked or not native.OPENMP:
        return 1
    openmp_limit, cores = native.openmp_limits()
    return int(min(_requested or cores, cores, openmp_limit, container_quota(), _limit.get()))


@contextmanager
def at_most(count: float) -> Iterator[None]:
    """A further limit, for the calling thread alone."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


def threads_for(useful: float) -> int:
    """The number of threads for a job that could keep `useful` of them busy."""
    if forced:
        return forced
    if useful < 2 or one_for_each_job.get():
        return 1
    return int(min(useful, get_num_threads(), _cores()))


def most_threads(useful: float) -> int:
    """What `threads_for` can ever return; memory is set aside for that many."""
    return abs(forced or 0) or max(1, int(min(useful, _cores())))


@cache
def _cores() -> int:
    return os.cpu_count() or 1


@cache
def container_quota() -> float:
    """The whole cores' worth of time that this container, service or batch job may use."""
    import proclimits  # takes longer than a small fit, which never asks

    quota = proclimits.get_cpu_limit()
    return math.inf if quota is None else max(1, int(quota))


def _note_fork() -> None:
    # GNU OpenMP waits for ever for threads that the child did not inherit.
    global _forked
    _forked = True


def _was_forked_before_import() -> bool:
    """The parent may have started OpenMP's threads through another library, such as PyTorch."""
    try:
        with open("/proc/self/stat", "rb") as file:
            flags = int(file.read().rpartition(b")")[2].split()[6])
    except OSError:
        return False
    return bool(flags & 0x40)  # Linux's PF_FORKNOEXEC


_forked = sys.platform == "linux" and _was_forked_before_import()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
