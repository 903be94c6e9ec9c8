"""Collects the ONNX nodes that the ops' forms ask for.

ONNX convolves and pools channels first. An image is transposed when it first meets such an op,
and stays that way until an op needs it back.
"""

from __future__ import annotations

import hashlib
import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from onnx import helper, numpy_helper
from scipy.special import erfcx

from .._graph.symbol import Shape, is_batch
from .._ops.onnx import Value
from ..reference.window import Window

LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less room for the graph
MIDDLE = 5.0  # u = (a - MIDDLE) / (a + MIDDLE) takes every a ≥ 0 into [-1, 1)


class Writer:
    def __init__(self, dtype: np.dtype, first_input: Value) -> None:
        self.dtype, self.is_float64, self.first_input = dtype, dtype == np.float64, first_input
        self.nodes: list[Any] = []
        self.constants: dict[tuple, Any] = {}  # by content, so shared weights are stored once
        self.bytes_stored = 0
        self.place = ""  # of the layer being written; names start with it

    def node(self, operator: str, *inputs: Any, label: str = "", **options: Any) -> Value:
        """Arrays and numbers become constants; None is left out. It keeps the first's layout."""
        values = [v if isinstance(v, Value) else self.constant(v) for v in inputs if v is not None]
        name = f"{self.place}/{label or operator}_{len(self.nodes)}"
        names = [value.name for value in values]
        self.nodes.append(helper.make_node(operator, names, [name], name, **options))
        return Value(name, values[0].channels_first)

    def constant(self, values: Any, dtype: type | None = None) -> Value:
        array: np.ndarray = np.asarray(values, dtype or self.dtype, "C")
        key = array.dtype, array.shape, hashlib.sha256(array.data).digest()
        if key not in self.constants:
            self.bytes_stored += array.nbytes
            if self.bytes_stored > LARGEST_FILE:
                raise ValueError("the weights are too large: an ONNX file holds at most 2 GiB")
            name = f"{self.place}/constant_{len(self.constants)}"
            self.constants[key] = numpy_helper.from_array(array, name)
        return Value(self.constants[key].name, shape=array.shape)

    def integers(self, values: Any) -> Value:
        return self.constant(values, np.int64)

    def cast(self, x: Any, dtype: Any = None) -> Value:
        return self.node(
            "Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        )

    def batch_size(self) -> Value:
        return self.node("Shape", self.first_input, end=1)

    def sizes(self, shape: Shape) -> Value:
        """That of a batch follows the number of rows that the graph is given."""
        if not is_batch(shape):
            return self.integers(shape)
        per_sample = self.integers([shape[0] // self.first_input.shape[0]])
        rows = self.node("Mul", self.batch_size(), per_sample)
        return self.node("Concat", rows, self.integers(shape[1:]), axis=0) if shape[1:] else rows

    def arranged(self, x: Any, channels_first: bool) -> Any:
        if getattr(x, "channels_first", False) == channels_first:
            return x
        axes = (0, 3, 1, 2) if channels_first else (0, 2, 3, 1)
        return Value(self.node("Transpose", x, perm=axes).name, channels_first, x.shape)

    def alike(self, *parts: Any) -> list[Any]:
        are_images = all(isinstance(part, Value) and part.ndim == 4 for part in parts)
        channels_first = are_images and any(part.channels_first for part in parts)
        parts = tuple(part if isinstance(part, Value) else self.constant(part) for part in parts)
        return [self.arranged(part, channels_first) for part in parts]

    def swapped(self, x: Any) -> Any:
        """With its last two axes exchanged."""
        if not isinstance(x, Value):
            return x.swapaxes(-1, -2)
        return self.node("Transpose", x, perm=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))

    def reshape(self, x: Any, *shape: int) -> Value:
        """A size of 0 keeps that axis as it is."""
        sizes = (-1, *shape[1:]) if is_batch(shape) else shape
        return self.node("Reshape", self.arranged(x, channels_first=False), self.integers(sizes))

    def reduce(self, operator: str, x: Value, shape: Shape) -> Value:
        """Along the axes that broadcasting from this shape would spread."""
        padded = (1,) * (x.ndim - len(shape)) + shape
        axes = [axis for axis, size in enumerate(padded) if size == 1]
        if axes and operator == "ReduceSum":  # in this opset, it alone takes them as an input
            x = self.node(operator, x, self.integers(axes))
        elif axes:
            x = self.node(operator, x, axes=axes)
        return x if len(padded) == len(shape) else self.reshape(x, *shape)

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
