"""Starting values for W. An initializer is any function of (shape, rng) that returns an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._checks import check_fields, flag, not_negative

__all__ = ["He", "LeCun", "Normal", "Xavier", "Zeros"]

Initializer = Callable[[tuple[int, ...], "np.random.Generator"], Any]


@dataclass(frozen=True)
class Zeros:
    """All zeros. Every unit of a hidden layer then learns the same thing, if anything."""

    def __call__(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return np.zeros(shape)


@dataclass(frozen=True)
class Normal:
    """Normal, with mean 0 and standard deviation `scale`."""

    scale: float = 0.01

    def __post_init__(self) -> None:
        check_fields(self, scale=not_negative)

    def __call__(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return rng.normal(0, self.scale, shape)


@dataclass(frozen=True, kw_only=True)
class _ScaledByFan:
    uniform: bool = False

    def __post_init__(self) -> None:
        check_fields(self, uniform=flag)

    def _variance(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def __call__(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        fan_in, fan_out = math.prod(shape[1:]), shape[0] * math.prod(shape[1:-1])
        deviation = math.sqrt(self._variance(fan_in, fan_out))
        if self.uniform:
            return rng.uniform(-math.sqrt(3) * deviation, math.sqrt(3) * deviation, shape)
        return rng.normal(0, deviation, shape)


class Xavier(_ScaledByFan):
    """Variance 2 / (inputs + outputs), normal or `uniform`. Suits tanh and sigmoid."""

    def _variance(self, fan_in: int, fan_out: int) -> float:
        return 2 / (fan_in + fan_out)


class He(_ScaledByFan):
    """Variance 2 / inputs, normal or `uniform`. Suits ReLU, which zeroes half of its inputs."""

    def _variance(self, fan_in: int, fan_out: int) -> float:
        return 2 / fan_in


class LeCun(_ScaledByFan):
    """Variance 1 / inputs, normal or `uniform`: a linear layer keeps its input's variance."""

    def _variance(self, fan_in: int, fan_out: int) -> float:
        return 1 / fan_in


_BY_NAME: dict[str, Initializer] = {
    "zeros": Zeros(),
    "normal": Normal(),
    "xavier": Xavier(),
    "he": He(),
    "lecun": LeCun(),
}


def check_initializer(name: str, init: Any) -> str | Initializer:
    if isinstance(init, type) or not (
        init in _BY_NAME if isinstance(init, str) else callable(init)
    ):
        raise ValueError(
            f"{name} must be one of {list(_BY_NAME)}, an initializer such as Normal(0.1), or a "
            f"function of (shape, rng); not {init!r}"
        )
    return init


def as_initializer(init: str | Initializer) -> Initializer:
    return _BY_NAME[init] if isinstance(init, str) else init
