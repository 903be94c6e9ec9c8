"""Spells out in arithmetic the layers whose ONNX operators would round a float64 model to float32.

The standard keeps settings such as ε, and layer norm's statistics, in float32. And ONNX Runtime has
no float64 kernel for convolution, average pooling or erf.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from .. import layers as nn
from ._exchange import input_of, window_of
from ._onnx_graph import Graph, Tensor

MIDDLE = 5.0  # u = (a - MIDDLE) / (a + MIDDLE) takes every a ≥ 0 into [-1, 1)


@cache
def _tail_polynomial() -> np.ndarray:
    """The coefficients of P, highest first, for which Φ(-a) = exp(-a² / 2) P(u) to rounding."""

    def scaled_tail(u: np.ndarray) -> np.ndarray:
        return erfcx(MIDDLE * (1 + u) / (1 - u) / math.sqrt(2)) / 2

    u = np.cos(np.linspace(0, np.pi, 1000)[1:])
    return Chebyshev.fit(u, scaled_tail(u), 22, domain=(-1, 1)).convert(kind=Polynomial).coef[::-1]


class Float64Graph(Graph):
    dtype = np.float64

    def _layer(self, layer: nn.Layer, x: Tensor) -> Tensor:
        match layer:
            case nn.Conv2D():
                return self._convolution(layer, x)
            case nn.AvgPool2D():
                return self._node("ReduceMean", self._patches(layer, x), axes=(3, 4), keepdims=0)
            case nn.GlobalAvgPool2D():
                x = self.arranged(x, channels_first=False)
                return self._node("ReduceMean", x, axes=(1, 2), keepdims=0)
            case nn.BatchNorm():
                return self._batch_norm_by_formula(layer, x)
            case nn.LayerNorm():
                return self._layer_norm(layer, x)
            case nn.LeakyReLU():
                leak = self._node("Mul", self._node("Min", x, 0.0), layer.slope)
                return self._node("Add", self._node("Relu", x), leak)
            case nn.GELU():
                return self._gelu(x)
        return super()._layer(layer, x)

    def _patches(self, layer: nn.Conv2D | nn.AvgPool2D, x: Tensor) -> Tensor:
        """Every window, with the axes (row, y, x, y in the window, x in the window, channel)."""
        window, (top, left, bottom, right) = window_of(layer)
        height, width, _ = input_of(layer)
        pads = self._constant([0, top, left, 0, 0, bottom, right, 0], np.int64)
        x = self._node("Pad", self.arranged(x, channels_first=False), pads)
        for axis, padded, size, stride in (
            (1, top + height + bottom, window.size_y, window.stride_y),
            (3, left + width + right, window.size_x, window.stride_x),
        ):
            covered = np.arange(0, padded - size + 1, stride)[:, None] + np.arange(size)
            x = self._node("Gather", x, self._constant(covered, np.int64), axis=axis)
        return self._node("Transpose", x, perm=(0, 1, 3, 2, 4, 5))

    def _convolution(self, layer: nn.Conv2D, x: Tensor) -> Tensor:
        W = layer.W.reshape(layer.filters, -1)
        flat = self._constant([0, 0, 0, W.shape[1]], np.int64)  # 0 keeps an axis as it is
        out = self._node("MatMul", self._node("Reshape", self._patches(layer, x), flat), W.T)
        return self._node("Add", out, layer.b) if layer.bias else out

    def _layer_norm(self, layer: nn.LayerNorm, x: Tensor) -> Tensor:
        x = self.arranged(x, channels_first=False)
        centred = self._node("Sub", x, self._node("ReduceMean", x, axes=[-1]))
        var = self._node("ReduceMean", self._node("Mul", centred, centred), axes=[-1])
        spread = self._node("Sqrt", self._node("Add", var, layer.eps))
        # γ goes in before the division, or ONNX Runtime would fuse this back into its operator.
        scaled = self._node("Div", self._node("Mul", centred, layer.gamma), spread)
        return self._node("Add", scaled, layer.beta)

    def _gelu(self, x: Tensor) -> Tensor:
        """x Φ(x) = max(x, 0) - a Φ(-a), where a = |x|."""
        a = self._node("Abs", x)
        u = self._node("Div", self._node("Sub", a, MIDDLE), self._node("Add", a, MIDDLE))
        highest, *others = _tail_polynomial()
        polynomial = self._constant(highest)
        for coefficient in others:
            polynomial = self._node("Add", self._node("Mul", u, polynomial), coefficient)
        bell = self._node("Exp", self._node("Mul", self._node("Mul", a, a), -0.5))
        tail = self._node("Mul", bell, polynomial)
        return self._node("Sub", self._node("Relu", x), self._node("Mul", a, tail))
