"""Collects the ONNX nodes that the ops' forms ask for.

ONNX convolves and pools channels first. An image is transposed when it first meets such an op,
and stays that way until an op needs it back.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from onnx import helper, numpy_helper
from scipy.special import erfcx

from .._ops.onnx import Value
from ..reference.window import Window

MIDDLE = 5.0  # u = (a - MIDDLE) / (a + MIDDLE) takes every a ≥ 0 into [-1, 1)


class Writer:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self.is_float64 = dtype, dtype == np.float64
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.place = ""  # of the layer being written; names start with it

    def node(self, operator: str, x: Value, *others: Any, **options: Any) -> Value:
        """Arrays and numbers become constants; None is left out. The result is arranged like x."""
        values = [v if isinstance(v, Value) else self.constant(v) for v in others if v is not None]
        name = f"{self.place}/{operator}_{len(self.nodes)}"
        inputs = [value.name for value in (x, *values)]
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **options))
        return Value(name, x.channels_first)

    def constant(self, values: Any, dtype: type | None = None) -> Value:
        name = f"{self.place}/constant_{len(self.constants)}"
        array: np.ndarray = np.asarray(values, dtype or self.dtype)
        self.constants.append(numpy_helper.from_array(array, name))
        return Value(name)

    def arranged(self, x: Value, channels_first: bool) -> Value:
        if x.channels_first == channels_first:
            return x
        axes = (0, 3, 1, 2) if channels_first else (0, 2, 3, 1)
        return Value(self.node("Transpose", x, perm=axes).name, channels_first)

    def alike(self, *parts: Value) -> list[Value]:
        channels_first = any(part.channels_first for part in parts)
        return [self.arranged(part, channels_first) for part in parts]

    def reshape(self, x: Value, *shape: int) -> Value:
        """A size of 0 keeps that axis as it is."""
        x = self.arranged(x, channels_first=False)
        return self.node("Reshape", x, self.constant(shape, np.int64))

    def slide(self, operator: str, x: Value, window: Window, *others: Any, **options: Any) -> Value:
        options["kernel_shape"] = window.size_y, window.size_x
        options["strides"] = window.stride_y, window.stride_x
        x = self.arranged(x, channels_first=True)
        return self.node(operator, x, *others, pads=_padding(window), **options)

    def patches(self, x: Value, window: Window) -> Value:
        """Every window, with the axes (row, y, x, y in the window, x in the window, channel)."""
        top, left, bottom, right = _padding(window)
        pads = self.constant([0, top, left, 0, 0, bottom, right, 0], np.int64)
        x = self.node("Pad", self.arranged(x, channels_first=False), pads)
        for axis, count, size, stride in (
            (1, window.out_height, window.size_y, window.stride_y),
            (3, window.out_width, window.size_x, window.stride_x),
        ):
            covered = stride * np.arange(count)[:, None] + np.arange(size)
            x = self.node("Gather", x, self.constant(covered, np.int64), axis=axis)
        return self.node("Transpose", x, perm=(0, 1, 3, 2, 4, 5))

    def normal_tail(self, a: Value) -> Value:
        """Φ(-a) for a ≥ 0, without erf."""
        u = self.node("Div", self.node("Sub", a, MIDDLE), self.node("Add", a, MIDDLE))
        highest, *others = _tail_polynomial()
        polynomial = self.constant(highest)
        for coefficient in others:
            polynomial = self.node("Add", self.node("Mul", u, polynomial), coefficient)
        bell = self.node("Exp", self.node("Mul", self.node("Mul", a, a), -0.5))
        return self.node("Mul", bell, polynomial)


def _padding(window: Window) -> tuple[int, int, int, int]:
    """(top, left, bottom, right). Opposite sides are alike, unless the last window needs more."""
    below = (window.out_height - 1) * window.stride_y + window.size_y - window.top - window.height
    beside = (window.out_width - 1) * window.stride_x + window.size_x - window.left - window.width
    return window.top, window.left, max(window.top, below), max(window.left, beside)


@cache
def _tail_polynomial() -> np.ndarray:
    """The coefficients of P, highest first, for which Φ(-a) = exp(-a² / 2) P(u) to rounding."""

    def scaled_tail(u: np.ndarray) -> np.ndarray:
        return erfcx(MIDDLE * (1 + u) / (1 - u) / math.sqrt(2)) / 2

    u = np.cos(np.linspace(0, np.pi, 1000)[1:])
    return Chebyshev.fit(u, scaled_tail(u), 22, domain=(-1, 1)).convert(kind=Polynomial).coef[::-1]
