"""Writes layers as ONNX operators.

ONNX convolves and pools channels first. An image is transposed when it first meets such a layer,
and stays that way until a layer needs it back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from .. import layers as nn
from ..layers.pooling import Pooling
from ._exchange import input_of, is_far_from_zero, is_image, window_of


class Tensor(NamedTuple):
    name: str
    channels_first: bool = False


class Graph:
    dtype: ClassVar[type] = np.float32

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.place = ""  # of the layer being written; names start with it

    def chain(self, chain: Sequence[nn.Layer], x: Tensor, prefix: str) -> Tensor:
        for position, layer in enumerate(chain):
            self.place = f"{prefix}.{position}"
            x = self._layer(layer, x)
        return x

    def arranged(self, x: Tensor, channels_first: bool) -> Tensor:
        if x.channels_first == channels_first:
            return x
        axes = (0, 3, 1, 2) if channels_first else (0, 2, 3, 1)
        return self._node("Transpose", x, perm=axes)._replace(channels_first=channels_first)

    def _layer(self, layer: nn.Layer, x: Tensor) -> Tensor:
        match layer:
            case nn.Dense():
                return self._node("Gemm", x, *layer.parameters.values(), transB=1)
            case nn.Conv2D():
                W, *b = layer.parameters.values()
                return self._slide("Conv", layer, x, W.transpose(0, 3, 1, 2), *b)
            case nn.MaxPool2D():
                return self._slide("MaxPool", layer, x)
            case nn.AvgPool2D():
                return self._slide("AveragePool", layer, x, count_include_pad=1)
            case nn.GlobalAvgPool2D():
                pixel = self._node("GlobalAveragePool", self.arranged(x, channels_first=True))
                return Tensor(self._node("Flatten", pixel).name)
            case nn.Flatten():
                return self._node("Flatten", self.arranged(x, channels_first=False))
            case nn.BatchNorm():
                return self._batch_norm(layer, x)
            case nn.LayerNorm():
                x = self.arranged(x, channels_first=False)
                return self._node(
                    "LayerNormalization", x, layer.gamma, layer.beta, epsilon=layer.eps
                )
            case nn.Dropout():
                return x
            case nn.ReLU():
                return self._node("Relu", x)
            case nn.LeakyReLU():
                return self._node("LeakyRelu", x, alpha=layer.slope)
            case nn.Sigmoid():
                return self._node("Sigmoid", x)
            case nn.Tanh():
                return self._node("Tanh", x)
            case nn.SiLU():
                return self._node("Mul", x, self._node("Sigmoid", x))
            case nn.GELU():
                erf = self._node("Erf", self._node("Div", x, math.sqrt(2)))
                return self._node("Mul", self._node("Mul", x, self._node("Add", erf, 1.0)), 0.5)
            case nn.Residual():
                return reduce(lambda a, b: self._node("Add", a, b), self._branches(layer, x))
            case nn.Concat():
                parts = self._branches(layer, x)
                return self._node("Concat", *parts, axis=1 if parts[0].channels_first else -1)
        raise ValueError(f"cannot convert {self.place} to ONNX: {layer!r} has no counterpart")

    def _slide(
        self, operator: str, layer: nn.Conv2D | Pooling, x: Tensor, *weights: Any, **options: Any
    ) -> Tensor:
        window, pads = window_of(layer)
        options["kernel_shape"] = window.size_y, window.size_x
        options["strides"] = window.stride_y, window.stride_x
        x = self.arranged(x, channels_first=True)
        return self._node(operator, x, *weights, pads=pads, **options)

    def _batch_norm(self, layer: nn.BatchNorm, x: Tensor) -> Tensor:
        shape = input_of(layer)
        if len(shape) not in (1, 3) or is_far_from_zero(layer):
            return self._batch_norm_by_formula(layer, x)
        x = self.arranged(x, channels_first=is_image(shape))  # the operator wants them on axis 1
        arrays = layer.gamma, layer.beta, layer.running_mean, layer.running_var
        return self._node("BatchNormalization", x, *arrays, epsilon=layer.eps)

    def _batch_norm_by_formula(self, layer: nn.BatchNorm, x: Tensor) -> Tensor:
        scale = layer.gamma / np.sqrt(layer.running_var + layer.eps)
        centred = self._node("Sub", self.arranged(x, channels_first=False), layer.running_mean)
        return self._node("Add", self._node("Mul", centred, scale), layer.beta)

    def _branches(self, layer: nn.Concat | nn.Residual, x: Tensor) -> list[Tensor]:
        """The branches' outputs, all arranged alike."""
        place = self.place
        parts = [self.chain(b, x, f"{place}.branches.{i}") for i, b in enumerate(layer.branches)]
        self.place = place
        channels_first = any(part.channels_first for part in parts)
        return [self.arranged(part, channels_first) for part in parts]

    def _node(self, operator: str, x: Tensor, *others: Any, **options: Any) -> Tensor:
        """`others` are tensors, or arrays and numbers, which become constants."""
        inputs = [(v if isinstance(v, Tensor) else self._constant(v)).name for v in (x, *others)]
        out = x._replace(name=f"{self.place}/{operator}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, inputs, [out.name], out.name, **options))
        return out

    def _constant(self, values: Any, dtype: type | None = None) -> Tensor:
        name = f"{self.place}/constant_{len(self.constants)}"
        array: np.ndarray = np.asarray(values, dtype or self.dtype)
        self.constants.append(numpy_helper.from_array(array, name))
        return Tensor(name)
