"""Learning rates as functions of the step, which counts updates from 0.

Give one as an optimizer's `lr`. It begins when a model first trains with it, and goes on for as
long as the model is given an equal one. Any function works too, and gets the model's `steps`.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from ._checks import below_one, check_fields, fraction, not_negative, positive, whole_number
from .optimizers import Schedule

__all__ = ["CosineDecay", "ExponentialDecay", "InverseTimeDecay", "OneCycle", "StepDecay"]


@dataclass(frozen=True)
class StepDecay(Schedule):
    """lr · factor^floor(step / every)"""

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        check_fields(self, lr=not_negative, every=whole_number, factor=fraction)

    def __call__(self, step: Any) -> Any:
        return self.lr * self.factor ** (step // self.every)


@dataclass(frozen=True)
class ExponentialDecay(Schedule):
    """lr · factor^(step / every)"""

    factor: float
    _: KW_ONLY
    every: int = 1

    def __post_init__(self) -> None:
        check_fields(self, lr=not_negative, factor=fraction, every=whole_number)

    def __call__(self, step: Any) -> Any:
        return self.lr * self.factor ** (step / self.every)


@dataclass(frozen=True)
class InverseTimeDecay(Schedule):
    """lr / (1 + decay · step)^power"""

    decay: float
    _: KW_ONLY
    power: float = 1.0

    def __post_init__(self) -> None:
        check_fields(self, lr=not_negative, decay=not_negative, power=not_negative)

    def __call__(self, step: Any) -> Any:
        return self.lr / (1 + self.decay * step) ** self.power


def _along_cosine(start: float, end: float, done: Any) -> Any:
    return end + (start - end) * (1 + np.cos(np.pi * np.clip(done, 0, 1))) / 2


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """Rises in a line to `lr` over `warmup` steps, then falls to `final` at step `steps`."""

    steps: int
    _: KW_ONLY
    warmup: int = 0
    final: float = 0.0

    def __post_init__(self) -> None:
        check_fields(self, lr=not_negative, steps=whole_number, final=not_negative)
        check_fields(self, warmup=partial(whole_number, least=0))
        if self.warmup >= self.steps:
            raise ValueError(f"warmup ({self.warmup}) must be less than steps ({self.steps})")

    def __call__(self, step: Any) -> Any:
        falling = _along_cosine(
            self.lr, self.final, (step - self.warmup) / (self.steps - self.warmup)
        )
        return falling * np.minimum(1, (step + 1) / max(1, self.warmup))


@dataclass(frozen=True)
class OneCycle(Schedule):
    """Rises along a cosine to `lr` in the first `rise` of `steps`, then falls along another.

    It starts at lr / `start_divisor` and ends at that / `final_divisor`, as in PyTorch.
    """

    steps: int
    _: KW_ONLY
    rise: float = 0.3
    start_divisor: float = 25.0
    final_divisor: float = 1e4

    def __post_init__(self) -> None:
        check_fields(self, lr=not_negative, steps=whole_number, rise=below_one)
        check_fields(self, start_divisor=positive, final_divisor=positive)

    def __call__(self, step: Any) -> Any:
        start, peak = self.lr / self.start_divisor, max(self.rise * self.steps - 1, 0)
        rising = _along_cosine(start, self.lr, step / (peak or 1))
        done = (step - peak) / (self.steps - 1 - peak or 1)
        falling = _along_cosine(self.lr, start / self.final_divisor, done)
        return np.where(step < peak, rising, falling)[()]
