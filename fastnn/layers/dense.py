"""The fully connected layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import flag, whole_number
from .._graph.symbol import Shape, Symbol
from .._ops.dense import dense_forward
from ..initializers import Initializer, as_initializer, check_initializer
from ..regularizers import Regularizer, check_regularizer
from .built_in import BuiltIn
from .recording import Recording

__all__ = ["Dense"]


def require_features(layer: BuiltIn, shape: Shape) -> None:
    if not shape:
        raise ValueError(f"{layer!r} needs an axis of features; for a single one, write x[:, None]")


class Weighted(BuiltIn):
    """What dense and convolution layers share: W, an optional b, and their settings."""

    W: np.ndarray
    dW: np.ndarray
    bias: bool
    init: str | Initializer
    regularizer: Regularizer | None

    _has_weights = True
    _checks = {"bias": flag, "init": check_initializer, "regularizer": check_regularizer}

    def __getattr__(self, name: str) -> Any:
        return None if name in ("b", "db") and not self.bias else super().__getattr__(name)

    def _declare_weights(self, shape: Shape) -> None:
        self._parameters.clear()
        self._declare("W", shape, as_initializer(self.init), penalized=True, transposed=True)
        if self.bias:
            self._declare("b", shape[:1], 0.0)


class Dense(Weighted):
    """Z = A Wᵀ + b, where W has shape (units, inputs). It works on the last axis of any shape.

    Backward: dW = dZᵀ A, db = dZᵀ 1 and dA = dZ W.

    `init` is "xavier", "he", "lecun", "normal", "zeros", an initializer, or any function of
    (shape, rng); b starts at zero. A `regularizer` here overrides the one given to `fit`.
    """

    _checks = {"units": whole_number}
    _structural = ("units", "bias", "init")

    def __init__(
        self,
        units: int,
        *,
        bias: bool = True,
        init: str | Initializer = "xavier",
        regularizer: Regularizer | None = None,
        trainable: bool = True,
    ) -> None:
        self.units, self.bias, self.init = units, bias, init
        self.regularizer, self.trainable = regularizer, trainable

    def _build(self, shape: Shape) -> None:
        require_features(self, shape)
        self._declare_weights((self.units, shape[-1]))

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        return dense_forward(A, *self._symbols(recording, "W", "b"))
