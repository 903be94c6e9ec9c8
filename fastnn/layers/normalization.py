"""Batch normalization and layer normalization."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from .._checks import flag, fraction, positive
from .._graph import steps
from .._graph.symbol import Shape, Symbol
from .._ops import normalization as ops
from .built_in import BuiltIn
from .dense import require_features
from .recording import Recording

__all__ = ["BatchNorm", "LayerNorm"]


class Normalization(BuiltIn):
    gamma: np.ndarray
    beta: np.ndarray
    dgamma: np.ndarray
    dbeta: np.ndarray
    eps: float

    _has_weights = True
    _checks = {"eps": positive}

    def _build(self, shape: Shape) -> None:
        require_features(self, shape)
        self._declare("gamma", shape[-1:], 1.0)
        self._declare("beta", shape[-1:], 0.0)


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

    def _build(self, shape: Shape) -> None:
        super()._build(shape)
        self._declare("running_mean", shape[-1:], 0.0, learned=False)
        self._declare("running_var", shape[-1:], 1.0, learned=False)

    def _formula(self, Z: Symbol, recording: Recording) -> Symbol:
        gamma, beta, *running = self._symbols(
            recording, "gamma", "beta", "running_mean", "running_var"
        )
        if not ((recording.training or recording.measuring) and self.trainable):
            return ops.batchnorm_inference(Z, gamma, beta, *running, eps=self.eps)
        if not Z.batched and math.prod(Z.shape[:-1]) == 1 and recording.planned is None:
            raise ValueError(
                f"batch norm cannot train on one row, of shape {Z.shape}; use LayerNorm"
            )
        out, mean, var = ops.batchnorm_forward(Z, gamma, beta, eps=self.eps)
        rows, pixels = steps.PerStep(steps.ROWS), math.prod(Z.shape[:-1]) / recording.rows
        recording.is_pinned |= not Z.batched
        update = partial(ops.update_running_statistics, *running, mean, var)
        recording.afterwards.append(
            partial(update, rate=self.update_rate, rows=rows, pixels=pixels)
        )
        return out


class LayerNorm(Normalization):
    """Z̃ = γ (Z - μ) / √(σ² + ε) + β, with μ and σ² taken along the last axis.

    No row depends on another, so training and inference are the same and any batch size works.
    With `bias=False` there is no β.
    """

    bias = True
    _checks = {"bias": flag}
    _structural = ("bias",)

    def __init__(self, *, eps: float = 1e-5, bias: bool = True, trainable: bool = True) -> None:
        self.eps, self.bias, self.trainable = eps, bias, trainable

    def _build(self, shape: Shape) -> None:
        super()._build(shape)
        if not self.bias:
            del self._parameters["beta"]

    def _formula(self, Z: Symbol, recording: Recording) -> Symbol:
        gamma, beta = self._symbols(recording, "gamma", "beta")
        beta = beta or recording.constant(np.zeros(Z.shape[-1]))
        return ops.layernorm_forward(Z, gamma, beta, eps=self.eps)[0]
