"""Refuses a `forward` that would not be the same in every step, since it is recorded only once."""

from __future__ import annotations

import linecache
import pickle
import sys
from types import FrameType, TracebackType
from typing import Any

import numpy as np

from .._tensors.scope import is_users
from .chain import held_in
from .randomness import SharedRandomness
from .recording import Recording

__all__: list[str] = []  # nothing here is public

DRAWING = (
    "forward and a RowLoss are recorded once, so these random numbers would be the same in every "
    "step. Use fastnn.functional.normal_like(x) or uniform_like(x), which draw anew from the "
    "model's seed"
)
CHANGING = (
    "{} comes out differently each time that it runs, but it is recorded only once. Keep what "
    "changes from step to step with add_state, and draw noise with fastnn.functional.normal_like"
)
STALE_WEIGHTS = (
    "forward or the RowLoss computes with an array that was taken from this model's weights "
    "earlier, so there it would stay constant and get no gradient. Read it from its layer where it "
    "is used, as in layer.W; if a constant is meant, keep a .copy()"
)
FAR_ON = 10**9


def require_repeatable(recording: Recording) -> None:
    if not recording.users_code:
        return
    before = _random_state(recording)
    has_changed = recording.is_outdated()
    if has_changed or before != _random_state(recording):
        _raise_at_any_draw(recording)
    if has_changed:
        raise ValueError(CHANGING.format("a module's forward, or the RowLoss,"))
    for module, name in recording.counters:  # it may matter only after many more steps
        count = vars(module)[name]
        try:
            vars(module)[name] = count + FAR_ON
            if recording.is_outdated():
                raise ValueError(CHANGING.format(f"forward changes self.{name}, so it"))
        finally:
            vars(module)[name] = count


def require_no_stale_weights(recording: Recording, weights: np.ndarray) -> None:
    """Plain NumPy on a view of them leaves no trace, except that other weights record otherwise."""
    if not recording.users_code:
        return
    saved = weights.copy()
    try:
        weights += 0.5
        if recording.is_outdated():
            raise TypeError(STALE_WEIGHTS)
    finally:
        weights[...] = saved


def _random_state(recording: Recording, frame: FrameType | None = None) -> bytes:
    """Of the generators that everything shares, and those that the layers or this code can see."""
    layers = [x for x in recording.members.values() if not x._is_handwritten]
    seen = [list(vars(layer).values()) for layer in layers]
    if frame:
        seen.append([frame.f_globals.get(name) for name in frame.f_code.co_names])
        seen.append([frame.f_locals.get(name) for name in frame.f_code.co_freevars])
    own = held_in(seen, np.random.Generator | np.random.RandomState)  # type: ignore[arg-type]
    return pickle.dumps([SharedRandomness(layers).states(), [rng for _, rng in own]])


def _raise_at_any_draw(recording: Recording) -> None:
    """Records once more, a line at a time, to see which line moves a generator or makes one."""
    lines: dict[FrameType, tuple[TracebackType, bytes]] = {}
    draws: list[TracebackType] = []

    def follow(frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_globals.get("__name__") == "random" and lines:  # a new generator asks for a seed
            draws.append(next(reversed(lines.values()))[0])
        if (
            draws
            or not is_users(frame)
            or frame.f_globals.get("__name__") in sys.stdlib_module_names
        ):
            return None
        state = _random_state(recording, frame)
        if (last := lines.pop(frame, None)) and last[1] != state:
            draws.append(last[0])
        if event != "return":
            lines[frame] = TracebackType(None, frame, frame.f_lasti, frame.f_lineno), state
        return follow

    debugger = sys.gettrace()
    sys.settrace(follow)
    try:
        recording.is_outdated()
    finally:
        sys.settrace(debugger)
    if draws:
        file, line = draws[0].tb_frame.f_code.co_filename, draws[0].tb_lineno
        where = f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'
        raise TypeError(f"{DRAWING}\n{where}").with_traceback(draws[0])
