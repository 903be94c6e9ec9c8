"""What fastnn's own modules share. Each is written as you might write it yourself."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import is_ours
from .._graph.symbol import Shape
from .._habits import explaining
from .._tensors.indexing import checked
from .._tensors.tensor import Tensor, symbol_of
from .base import Layer
from .chain import held_in
from .module import Module

__all__: list[str] = []  # nothing here is public


class ReadyMade(Module):
    """Its settings are all in `_checks`, and `build` makes its layers and parameters from them."""

    _takes_sequences = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__init__" in vars(cls) and is_ours(cls):
            surplus = " (a layer learns the size of its input from the data)"
            cls.__init__ = explaining(cls.__init__, surplus)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        """A misspelt setting would do nothing. A user's subclass may keep what it likes."""
        is_known = name in self._checks or name in vars(self) or self._find(name)[0]
        if is_ours(type(self)) and not (is_known or any(held_in(value, Layer))):
            settings = ", ".join(self._checks)
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}, only {settings}")
        super().__setattr__(name, value)


def require_sequences(shape: Any) -> Shape:
    if not isinstance(shape, tuple) or len(shape) != 2:
        raise ValueError(
            "it needs sequences of shape (time, width); put an Embedding before it for ids, or use "
            "X[..., None] for a series of single numbers"
        )
    return shape


def require_batch_of_sequences(name: str, x: Any) -> None:
    if np.ndim(x) != 3:
        raise ValueError(f"{name} must have shape (batch, time, width), not {np.shape(x)}")


def as_mask(mask: Any) -> Any:
    """True where it is not 0. A mask meant for adding to the scores would so be turned around."""
    message = "a mask is True or 1 for what to keep, not 0 and {}; give mask == 0"
    if not isinstance(mask, Tensor):
        if (lowest := np.min(mask)) < 0:
            raise ValueError(message.format(lowest))
        return np.asarray(mask) != 0
    if mask.dtype == bool:
        return mask
    zeros = checked(symbol_of(np.minimum(mask, 0)), 1, ValueError, message)
    return mask != Tensor(zeros)


def checked_mask(mask: Any, x: Any) -> Any:
    """True or False for each position of each sequence."""
    mask = as_mask(mask)
    if mask.shape != x.shape[:2]:
        raise ValueError(f"mask must have shape (batch, time) = {x.shape[:2]}, not {mask.shape}")
    return mask
