"""Checks for settings. Each returns the value as a plain Python one, or says what is wrong."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def finite_number(name: str, value: Any) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    if finite_number(name, value) < 0:
        raise ValueError(f"{name} must not be negative, not {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite_number(name, value) <= 0:
        raise ValueError(f"{name} must be greater than 0, not {value}")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not 0 <= finite_number(name, value) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return float(value)


def below_one(name: str, value: Any) -> float:
    if not 0 <= finite_number(name, value) < 1:
        raise ValueError(f"{name} must be at least 0 and less than 1, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def pair(name: str, value: Any, least: int = 1, most: float = math.inf) -> tuple[int, int]:
    """(height, width), from two whole numbers or from one for both."""
    both = value if isinstance(value, tuple | list) else (value, value)
    if len(both) != 2:
        raise ValueError(f"{name} must be a whole number or (height, width), not {value!r}")
    height, width = whole_number(name, both[0], least), whole_number(name, both[1], least)
    if max(height, width) > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")
    return height, width


def check_fields(settings: Any, **checks: Any) -> None:
    """Applies a check to each named field of a frozen dataclass."""
    for name, check in checks.items():
        object.__setattr__(settings, name, check(name, getattr(settings, name)))


def is_ours(definition: Any) -> bool:
    """Whether a class or a function is fastnn's own, and not a user's."""
    return str(getattr(definition, "__module__", "")).startswith("fastnn.")
