"""Lets one thread at a time change a model."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any, NamedTuple


class Claim(NamedTuple):
    thread: int
    frame: FrameType  # of the call that holds the model

    def is_live(self) -> bool:
        """Ctrl-C can strike between any two instructions, and so skip any release of a lock."""
        frame = sys._current_frames().get(self.thread)
        while frame is not None and frame is not self.frame:
            frame = frame.f_back
        return frame is not None


class Guard:
    """Shared by a model and its layers: counts changes of settings, and lets one thread train."""

    def __init__(self) -> None:
        self.version = 0
        self.building = threading.RLock()  # two first uses at once must not both build
        self.trained_list: Any = None  # see `Network.note_training`
        self._held: dict[str, Claim] = {}  # a dict, for its atomic `setdefault`

    def __enter__(self) -> None:
        mine = Claim(threading.get_ident(), sys._getframe(1))
        if (first := self._held.setdefault("by", mine)) is not mine:
            if first.is_live():
                raise RuntimeError(
                    "this model is busy training; wait for that to end, or use a copy"
                )
            self._held["by"] = mine

    def __exit__(self, *exception: object) -> None:
        self._held.clear()

    def is_held_elsewhere(self) -> bool:
        claim = self._held.get("by")
        return claim is not None and claim.thread != threading.get_ident() and claim.is_live()

    def allow_change(self, what: str) -> None:
        if self.is_held_elsewhere():
            raise RuntimeError(
                f"cannot change {what} while another thread trains the model; use a callback"
            )
