"""Batch normalization and layer normalization."""

from __future__ import annotations

import math

import numpy as np

from .._checks import fraction, positive
from .._engine.program import Buffer, PerStep, Program, Shape
from .._engine.steps import ROWS
from .base import BuiltIn

__all__ = ["BatchNorm", "LayerNorm"]


class Normalization(BuiltIn):
    gamma: np.ndarray
    beta: np.ndarray
    dgamma: np.ndarray
    dbeta: np.ndarray
    eps: float

    _checks = {"eps": positive}

    def _plan_shapes(self, shape: Shape) -> Shape:
        self._declare("gamma", shape[-1:], 1.0)
        self._declare("beta", shape[-1:], 0.0)
        return shape

    def _normalize(
        self, kernel: str, program: Program, Z: Buffer, mean: Buffer, var: Buffer
    ) -> Buffer:
        program.buffers_of(self).update(mean=mean, var=var)
        outputs = (Buffer(Z.shape), mean, var)
        return program.call(kernel, Z, *self._values("gamma", "beta"), out=outputs, eps=self.eps)[0]

    def _gradient(self, kernel: str, program: Program, dout: Buffer, dZ: Buffer | None) -> None:
        named = program.buffers_of(self)
        inputs = (dout, named["input"], *self._values("gamma"), named["mean"], named["var"])
        outputs = (dZ or Buffer(dout.shape), *self._gradients("gamma", "beta"))
        program.call(kernel, *inputs, out=outputs, eps=self.eps)


class BatchNorm(Normalization):
    """Z̃ = γ (Z - μ) / √(σ² + ε) + β, for each column, or for each channel of an image.

    In training, μ and σ² are the batch's, and the running statistics move towards them:
    stat ← (1 - update_rate) stat + update_rate · value, with σ² m / (m - 1) as the variance's
    value. In inference, and whenever the layer is frozen, the running statistics are used.

    Backward: dZ = (γ r / m) (m dZ̃ - dβ - Z_norm dγ), where r = 1 / √(σ² + ε).
    """

    running_mean: np.ndarray
    running_var: np.ndarray

    _checks = {"update_rate": fraction}

    def __init__(
        self, *, eps: float = 1e-5, update_rate: float = 0.1, trainable: bool = True
    ) -> None:
        self.eps, self.update_rate, self.trainable = eps, update_rate, trainable

    def _plan_shapes(self, shape: Shape) -> Shape:
        super()._plan_shapes(shape)
        self._declare("running_mean", shape[-1:], 0.0, learned=False)
        self._declare("running_var", shape[-1:], 1.0, learned=False)
        return shape

    def _record_forward(self, program: Program, Z: Buffer) -> Buffer:
        running = [self._parameters[name].value for name in ("running_mean", "running_var")]
        if not (program.training and self.trainable):
            program.buffers_of(self).update(mean=running[0], var=running[1])
            inputs = (Z, *self._values("gamma", "beta"), *running)
            return program.call("batchnorm_inference", *inputs, out=Buffer(Z.shape), eps=self.eps)

        mean, var = Buffer(Z.shape[-1:], batched=False), Buffer(Z.shape[-1:], batched=False)
        settings = dict(rate=self.update_rate, rows=PerStep(ROWS), pixels=math.prod(Z.shape[:-1]))
        program.defer("update_running_statistics", *running, mean, var, **settings)
        return self._normalize("batchnorm_forward", program, Z, mean, var)

    def _record_backward(self, program: Program, dout: Buffer, dZ: Buffer | None) -> None:
        fixed = not (program.training and self.trainable)
        kernel = "batchnorm_inference_backward" if fixed else "batchnorm_backward"
        self._gradient(kernel, program, dout, dZ)


class LayerNorm(Normalization):
    """Z̃ = γ (Z - μ) / √(σ² + ε) + β, with μ and σ² taken along each row (each pixel's channels).

    No row depends on another, so training and inference are the same and any batch size works.
    """

    def __init__(self, *, eps: float = 1e-5, trainable: bool = True) -> None:
        self.eps, self.trainable = eps, trainable

    def _record_forward(self, program: Program, Z: Buffer) -> Buffer:
        column = (*Z.shape[:-1], 1)
        return self._normalize("layernorm_forward", program, Z, Buffer(column), Buffer(column))

    def _record_backward(self, program: Program, dout: Buffer, dZ: Buffer | None) -> None:
        self._gradient("layernorm_backward", program, dout, dZ)
