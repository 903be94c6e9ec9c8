"""What fastnn's own modules share. Each is written as you might write it yourself."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.symbol import Shape
from .._habits import explaining
from .module import Module

__all__: list[str] = []  # nothing here is public


class ReadyMade(Module):
    """Its settings are all in `_checks`, and `build` makes its layers and parameters from them."""

    _takes_sequences = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__init__" in vars(cls) and cls.__module__.startswith("fastnn."):
            surplus = " (a layer learns the size of its input from the data)"
            cls.__init__ = explaining(cls.__init__, surplus)  # type: ignore[method-assign]


def require_sequences(shape: Any) -> Shape:
    if not isinstance(shape, tuple) or len(shape) != 2:
        raise ValueError(
            "it needs sequences of shape (time, width); put an Embedding before it for ids, or use "
            "X[..., None] for a series of single numbers"
        )
    return shape


def checked_mask(mask: Any, x: Any) -> Any:
    """True or False for each position of each sequence."""
    mask = mask if hasattr(mask, "shape") else np.asarray(mask)
    if mask.shape != x.shape[:2]:
        raise ValueError(f"mask must have shape (batch, time) = {x.shape[:2]}, not {mask.shape}")
    return mask != 0
