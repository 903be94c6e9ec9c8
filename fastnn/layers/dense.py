"""The fully connected layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import flag, whole_number
from .._engine.program import Buffer, Program, Shape
from ..initializers import Initializer, as_initializer, check_initializer
from ..regularizers import Regularizer, check_regularizer
from .base import BuiltIn

__all__ = ["Dense"]


class Weighted(BuiltIn):
    """What dense and convolution layers share: W, an optional b, and their settings."""

    W: np.ndarray
    dW: np.ndarray
    bias: bool
    init: str | Initializer
    regularizer: Regularizer | None

    _checks = {"bias": flag, "init": check_initializer, "regularizer": check_regularizer}

    def __getattr__(self, name: str) -> Any:
        return None if name in ("b", "db") and not self.bias else super().__getattr__(name)

    def _declare_weights(self, shape: Shape) -> None:
        self._parameters.clear()
        self._declare("W", shape, as_initializer(self.init), penalized=True)
        if self.bias:
            self._declare("b", shape[:1], 0.0)

    def _record_gradients(
        self, product: str, program: Program, dZ: Buffer, dA: Buffer | None, **settings: Any
    ) -> None:
        if dA is not None:
            program.call(f"{product}_input_gradient", dZ, *self._values("W"), out=dA, **settings)
        if self.trainable or program.keep_all:
            A, gradients = program.buffers_of(self)["input"], self._gradients("W", "b")
            program.call(f"{product}_parameter_gradients", dZ, A, out=gradients, **settings)


class Dense(Weighted):
    """Z = A Wᵀ + b, where W has shape (units, inputs).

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

    def _plan_shapes(self, shape: Shape) -> Shape:
        if len(shape) != 1:
            raise ValueError("Dense needs flat rows; put Flatten() before it")
        self._declare_weights((self.units, shape[0]))
        return (self.units,)

    def _record_forward(self, program: Program, A: Buffer) -> Buffer:
        return program.call("dense_forward", A, *self._values("W", "b"), out=Buffer((self.units,)))

    def _record_backward(self, program: Program, dZ: Buffer, dA: Buffer | None) -> None:
        self._record_gradients("dense", program, dZ, dA)
