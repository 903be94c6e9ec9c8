"""Ends the fits that run in other threads when their study ends.

joblib kills its worker processes after Ctrl-C or an error, but its threads would train on.
"""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_WAIT = 2.0  # seconds; a thread notices only once it is back from native code


class Workers:
    """Enter it around a study, and `fitting()` around each of the study's fits."""

    def __init__(self) -> None:
        self._busy: set[int] = set()
        self._lock, self._ended = threading.Lock(), False

    def __reduce__(self) -> tuple:
        return Workers, ()  # another process has threads of its own

    @contextmanager
    def fitting(self) -> Iterator[None]:
        try:
            with self._lock:
                if self._ended:
                    raise SystemExit
                self._busy.add(threading.get_ident())
            yield
        finally:
            with self._lock:
                self._busy.discard(threading.get_ident())

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._ended = True
            self._busy.discard(threading.get_ident())
            for thread in self._busy:  # estimators do not catch SystemExit, nor threads print it
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )
        deadline = time.monotonic() + LONGEST_WAIT
        while self._busy and time.monotonic() < deadline:
            time.sleep(0.005)
