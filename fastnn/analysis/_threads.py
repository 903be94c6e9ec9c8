"""Ends the fits that run in other threads when their study ends.

joblib kills its worker processes after Ctrl-C or an error, but its threads would train on.
"""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from joblib import parallel_config

LONGEST_WAIT = 2.0  # seconds; a thread notices only once it is back from native code


class Workers:
    """Enter it around a study, and `fitting()` around each of the study's fits.

    With `dealt` above 1, joblib runs the fits on that many threads.
    """

    def __init__(self, dealt: int = 1) -> None:
        self._dealt, self._backend = dealt, ExitStack()
        self._seen: set[threading.Thread] = set()
        self._busy: set[int] = set()
        self._lock, self._ended = threading.Lock(), False

    def __reduce__(self) -> tuple:
        return Workers, ()  # another process has threads of its own

    @contextmanager
    def fitting(self) -> Iterator[None]:
        try:
            with self._lock:
                self._seen.add(threading.current_thread())
                if self._ended:
                    raise SystemExit
                self._busy.add(threading.get_ident())
            yield
        finally:
            with self._lock:
                self._busy.discard(threading.get_ident())

    def __enter__(self) -> Workers:
        if self._dealt > 1:
            self._backend.enter_context(parallel_config("threading", n_jobs=self._dealt))
        return self

    def __exit__(self, *exception: object) -> None:
        self._backend.close()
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
        # On their way out they restore the warning filters, which must not come after the caller.
        for worker in self._seen - {threading.current_thread()} if self._dealt > 1 else ():
            worker.join(max(0, deadline - time.monotonic()))
