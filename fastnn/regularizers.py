"""Penalties and constraints. They act on W only, never on b, γ or β.

n is the number of training rows, so a penalty's strength does not depend on the batch size.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from ._checks import check_fields, flag, not_negative, positive

__all__ = ["L1", "L1L2", "L2", "MaxNorm"]


@dataclass(frozen=True)
class L2:
    """Adds λ/(2n) Σ W² to the loss, and so (λ/n) W to dW."""

    lam: float

    def __post_init__(self) -> None:
        check_fields(self, lam=not_negative)


@dataclass(frozen=True)
class L1:
    """Adds (λ/n) Σ |W| to the loss, and so (λ/n) sign(W) to dW.

    Such steps never reach exactly zero. With `proximal`, W instead moves towards zero by lr λ/n
    after each update, and stops there.
    """

    lam: float
    _: KW_ONLY
    proximal: bool = False

    def __post_init__(self) -> None:
        check_fields(self, lam=not_negative, proximal=flag)


@dataclass(frozen=True)
class L1L2:
    """`L1(l1)` and `L2(l2)` together."""

    l1: float
    l2: float
    _: KW_ONLY
    proximal: bool = False

    def __post_init__(self) -> None:
        check_fields(self, l1=not_negative, l2=not_negative, proximal=flag)


@dataclass(frozen=True)
class MaxNorm:
    """After each update, shrinks each unit's incoming weights to a length of at most `limit`."""

    limit: float

    def __post_init__(self) -> None:
        check_fields(self, limit=positive)


Regularizer = L1 | L2 | L1L2 | MaxNorm


def check_regularizer(name: str, regularizer: Any) -> Regularizer | None:
    if regularizer is not None and not isinstance(regularizer, Regularizer):
        raise TypeError(f"{name} must be L1, L2, L1L2, MaxNorm or None, not {regularizer!r}")
    return regularizer


def as_l1l2(regularizer: Regularizer | None) -> L1L2:
    """The penalty that a regularizer adds, in the most general form."""
    if isinstance(regularizer, L1):
        return L1L2(regularizer.lam, 0, proximal=regularizer.proximal)
    if isinstance(regularizer, L2):
        return L1L2(0, regularizer.lam)
    return regularizer if isinstance(regularizer, L1L2) else _NO_PENALTY


_NO_PENALTY = L1L2(0, 0)
