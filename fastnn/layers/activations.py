"""Activation functions, applied to each element."""

from __future__ import annotations

from typing import ClassVar

from .._checks import finite_number
from .._engine.program import Buffer, Program
from .base import BuiltIn

__all__ = ["GELU", "LeakyReLU", "ReLU", "SiLU", "Sigmoid", "Tanh"]


class Activation(BuiltIn):
    _kernel: ClassVar[str]
    _gradient_needs: ClassVar[str] = "output"

    def _settings(self) -> dict[str, float]:
        return {}

    def _record_forward(self, program: Program, Z: Buffer) -> Buffer:
        return program.call(f"{self._kernel}_forward", Z, out=Buffer(Z.shape), **self._settings())

    def _record_backward(self, program: Program, dA: Buffer, dZ: Buffer | None) -> None:
        known = program.buffers_of(self)[self._gradient_needs]
        program.call(f"{self._kernel}_backward", dA, known, out=dZ, **self._settings())


class ReLU(Activation):
    """A = max(Z, 0). The slope at 0 is taken to be 0."""

    _kernel = "relu"


class LeakyReLU(Activation):
    """A = Z where Z > 0, and slope Z elsewhere."""

    _kernel, _gradient_needs = "leaky_relu", "input"
    _checks = {"slope": finite_number}

    def __init__(self, slope: float = 0.01, *, trainable: bool = True) -> None:
        self.slope, self.trainable = slope, trainable

    def _settings(self) -> dict[str, float]:
        return {"slope": self.slope}


class Sigmoid(Activation):
    """A = 1 / (1 + exp(-Z)), with slope A (1 - A)."""

    _kernel = "sigmoid"


class Tanh(Activation):
    """A = tanh(Z), with slope 1 - A²."""

    _kernel = "tanh"


class GELU(Activation):
    """A = Z Φ(Z), where Φ is the normal distribution function (not its tanh approximation)."""

    _kernel, _gradient_needs = "gelu", "input"


class SiLU(Activation):
    """A = Z sigmoid(Z)"""

    _kernel, _gradient_needs = "silu", "input"
