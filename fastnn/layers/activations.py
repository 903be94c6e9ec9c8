"""Activation functions, applied to each element."""

from __future__ import annotations

from typing import ClassVar

from .._checks import finite_number
from .._graph.op import Op
from .._graph.symbol import Symbol
from .._ops import activations as ops
from .built_in import BuiltIn
from .recording import Recording

__all__ = ["ELU", "GELU", "LeakyReLU", "ReLU", "SiLU", "Sigmoid", "Softplus", "Tanh"]


class Activation(BuiltIn):
    _op: ClassVar[Op]

    @classmethod
    def _setting_names(cls) -> list[str]:
        return [name for name in cls._checks if name != "trainable"]

    def _formula(self, Z: Symbol, recording: Recording) -> Symbol:
        return self._op(Z, **{name: getattr(self, name) for name in self._setting_names()})


class ReLU(Activation):
    """A = max(Z, 0). The slope at 0 is taken to be 0."""

    _op = ops.relu_forward


class LeakyReLU(Activation):
    """A = Z where Z > 0, and slope Z elsewhere."""

    _op = ops.leaky_relu_forward
    _checks = {"slope": finite_number}

    def __init__(self, slope: float = 0.01, *, trainable: bool = True) -> None:
        self.slope, self.trainable = slope, trainable


class Sigmoid(Activation):
    """A = 1 / (1 + exp(-Z)), with slope A (1 - A)."""

    _op = ops.sigmoid_forward


class Tanh(Activation):
    """A = tanh(Z), with slope 1 - A²."""

    _op = ops.tanh_forward


class GELU(Activation):
    """A = Z Φ(Z), where Φ is the normal distribution function (not its tanh approximation)."""

    _op = ops.gelu_forward


class SiLU(Activation):
    """A = Z sigmoid(Z)"""

    _op = ops.silu_forward


class Softplus(Activation):
    """A = log(1 + exp(Z)), with slope sigmoid(Z)."""

    _op = ops.softplus_forward


class ELU(Activation):
    """A = Z where Z > 0, and alpha (exp(Z) - 1) elsewhere."""

    _op = ops.elu_forward
    _checks = {"alpha": finite_number}

    def __init__(self, alpha: float = 1.0, *, trainable: bool = True) -> None:
        self.alpha, self.trainable = alpha, trainable


# By the name of the op, as in "leaky_relu". Whatever needs a list of activations reads this one.
ACTIVATIONS = {kind._op.name.removesuffix("_forward"): kind for kind in Activation.__subclasses__()}
