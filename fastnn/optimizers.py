"""Update rules. An optimizer holds settings only; the model holds its moments and step count.

All take `lr` (a number, a schedule or any function of the step), `weight_decay` (multiplies W by
1 - lr · decay each step, apart from any penalty) and `clip_norm` (the greatest length of all
gradients together, penalty included).
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np

from . import reference
from ._checks import below_one, check_fields, flag, fraction, not_negative, positive
from ._habits import explaining

__all__ = ["SGD", "AdaGrad", "Adam", "Optimizer", "RMSprop"]

Rate = float | Callable[[int], float]


@dataclass(frozen=True)
class Schedule:
    """Those in schedules.py also take an array of steps, so a thousand rates cost one call."""

    lr: float

    def __call__(self, step: Any) -> Any:
        raise NotImplementedError


def _check_rate(name: str, lr: Any) -> Rate:
    return lr if callable(lr) else not_negative(name, lr)


def _check_limit(name: str, limit: Any) -> float | None:
    return None if limit is None else positive(name, limit)


class Optimizer:
    """Subclass this and write `update` in NumPy. Set `moments` to the number of arrays it keeps.

    Schedules, weight decay, clipping and penalties are applied for you.
    """

    lr: Rate = 1e-3
    weight_decay: float = 0.0
    clip_norm: float | None = None
    moments: ClassVar[int] = 0

    def __init__(
        self, lr: Rate = 1e-3, *, weight_decay: float = 0.0, clip_norm: float | None = None
    ) -> None:
        self.lr, self.weight_decay, self.clip_norm = lr, weight_decay, clip_norm
        self._check()

    def _check(self) -> None:
        check_fields(self, lr=_check_rate, weight_decay=not_negative, clip_norm=_check_limit)

    def update(
        self, W: np.ndarray, dW: np.ndarray, moments: list[np.ndarray], lr: float, step: int
    ) -> None:
        """Changes one parameter and its moments in place. Moments start at 0, and `step` at 1."""
        raise NotImplementedError(f"{type(self).__name__} must define update")


@dataclass(frozen=True)
class BuiltInOptimizer(Optimizer):
    lr: Rate = 1e-3
    weight_decay: float = field(default=0.0, kw_only=True)
    clip_norm: float | None = field(default=None, kw_only=True)

    _kernel: ClassVar[str]

    def _settings(self, step: Any) -> dict[str, Any]:
        """The kernel's own arguments."""
        raise NotImplementedError

    def update(
        self, W: np.ndarray, dW: np.ndarray, moments: list[np.ndarray], lr: float, step: int
    ) -> None:
        getattr(reference, self._kernel)(W, dW, *moments, lr=lr, **self._settings(step))


@dataclass(frozen=True)
class SGD(BuiltInOptimizer):
    """W ← W - lr g, or with momentum β: v ← βv + (1 - dampening) g and W ← W - lr v, from v = 0.

    `dampening=β` gives the averaged form that many courses use. `nesterov` steps along g + βv.
    """

    _: KW_ONLY
    momentum: float = 0.0
    dampening: float = 0.0
    nesterov: bool = False

    _kernel = "sgd_update"

    def __post_init__(self) -> None:
        self._check()
        check_fields(self, momentum=below_one, dampening=fraction, nesterov=flag)
        if not self.momentum and (self.nesterov or self.dampening):
            raise ValueError("nesterov and dampening need a momentum above 0")

    @property
    def moments(self) -> int:  # type: ignore[override]
        return int(self.momentum > 0)

    def _settings(self, step: Any) -> dict[str, Any]:
        return {"momentum": self.momentum, "dampening": self.dampening, "nesterov": self.nesterov}


@dataclass(frozen=True)
class AdaGrad(BuiltInOptimizer):
    """s ← s + g² and W ← W - lr g / (√s + ε)"""

    lr: Rate = 1e-2
    _: KW_ONLY
    eps: float = 1e-10

    _kernel = "adagrad_update"
    moments = 1

    def __post_init__(self) -> None:
        self._check()
        check_fields(self, eps=positive)

    def _settings(self, step: Any) -> dict[str, Any]:
        return {"eps": self.eps}


@dataclass(frozen=True)
class RMSprop(BuiltInOptimizer):
    """s ← βs + (1 - β) g² and W ← W - lr g / (√s + ε)"""

    _: KW_ONLY
    beta: float = 0.9
    eps: float = 1e-8

    _kernel = "rmsprop_update"
    moments = 1

    def __post_init__(self) -> None:
        self._check()
        check_fields(self, beta=below_one, eps=positive)

    def _settings(self, step: Any) -> dict[str, Any]:
        return {"beta": self.beta, "eps": self.eps}


def _check_betas(name: str, betas: Any) -> tuple[float, float]:
    if np.shape(betas) != (2,):
        raise ValueError(f"{name} must be two numbers, not {betas!r}")
    return below_one("betas[0]", betas[0]), below_one("betas[1]", betas[1])


@dataclass(frozen=True)
class Adam(BuiltInOptimizer):
    """m ← β₁m + (1 - β₁) g, v ← β₂v + (1 - β₂) g² and W ← W - lr m̂ / (√v̂ + ε).

    m̂ = m / (1 - β₁ᵗ) and v̂ = v / (1 - β₂ᵗ) correct for starting at zero.
    """

    _: KW_ONLY
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    _kernel = "adam_update"
    moments = 2

    def __post_init__(self) -> None:
        self._check()
        check_fields(self, betas=_check_betas, eps=positive)

    def _settings(self, step: Any) -> dict[str, Any]:
        return {"step": step, "betas": self.betas, "eps": self.eps}


for _kind in (SGD, AdaGrad, RMSprop, Adam):
    _kind.__init__ = explaining(_kind.__init__)  # type: ignore[method-assign, misc]


def require_in_place(optimizer: Optimizer, shapes: Iterable[tuple[int, ...]]) -> None:
    """Tries a copy of a user's optimizer, for `m = ...` where `m[...] = ...` was meant."""
    name, zeros = type(optimizer).__name__, np.zeros(optimizer.moments)
    trials = {shape: _after_many_steps(optimizer, shape, zeros) for shape in shapes}
    if all(np.all(W == 1) for W, _ in trials.values()):
        raise TypeError(f"{name}.update never changes W. Write W -= ..., not W = W - ...")
    for i, only_this in enumerate(np.eye(optimizer.moments)):
        if not any(written[i] for _, written in trials.values()) and any(
            not np.array_equal(W, _after_many_steps(optimizer, shape, only_this)[0])
            for shape, (W, _) in trials.items()
        ):
            raise TypeError(
                f"{name}.update reads moments[{i}] but never changes it. `m = ...` makes a new "
                f"array; write m[...] = ..., m += ... or moments[{i}] = ..."
            )


def _after_many_steps(
    optimizer: Optimizer, shape: tuple[int, ...], starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """W, and for each moment whether it was ever other than zero. Some rules act only rarely."""
    twin, rng = copy.deepcopy(optimizer), np.random.default_rng(0)
    W, moments = np.ones(shape), [np.full(shape, start) for start in starts]
    written = np.zeros(len(moments), bool)
    with np.errstate(all="ignore"):
        for step in range(1, 257):
            dW = np.array(rng.uniform(0.5, 1, shape) * 10.0 ** (step % 7 - 3))
            twin.update(W, dW, moments, 0.01, step)
            written |= np.array(list(map(np.any, moments)), bool)
    return W, written


def as_optimizer(optimizer: Any) -> Optimizer:
    by_name = {"sgd": SGD, "adagrad": AdaGrad, "rmsprop": RMSprop, "adam": Adam}
    if isinstance(optimizer, str) and optimizer.lower() in by_name:
        return by_name[optimizer.lower()]()
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one like Adam(1e-3), or one of {list(by_name)}; not {optimizer!r}"
        )
    return optimizer
