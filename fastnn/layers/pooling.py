"""Layers that shrink images, or give samples another shape."""

from __future__ import annotations

import math

from .._checks import whole_number
from .._graph.symbol import Shape, Symbol
from .._ops.images import average_pool, max_pool
from .._ops.moving import reshape
from ..reference.window import Padding, Size, Window, check_padding, pooling_window
from .built_in import BuiltIn
from .convolution import as_images, check_size, require_fit, require_image
from .recording import Recording

__all__ = ["AvgPool2D", "Flatten", "GlobalAvgPool2D", "MaxPool2D", "Reshape"]


def _check_stride(name: str, stride: Size | None) -> Size | None:
    return None if stride is None else check_size(name, stride)


class Pooling(BuiltIn):
    _checks = {"size": check_size, "stride": _check_stride, "padding": check_padding}
    _structural = ("size", "stride", "padding")

    def __init__(
        self,
        size: Size = 2,
        *,
        stride: Size | None = None,
        padding: Padding = "valid",
        trainable: bool = True,
    ) -> None:
        self.size, self.stride, self.padding, self.trainable = size, stride, padding, trainable

    def _window(self, image: Shape) -> Window:
        return pooling_window(image, self.size, self.stride, self.padding)

    def _build(self, shape: Shape) -> None:
        require_image(shape)
        require_fit(self._window(shape), self.padding)


class MaxPool2D(Pooling):
    """The largest value in each window. `stride` defaults to `size`; `padding` is as in `Conv2D`.

    Backward, the first pixel that holds the maximum takes the window's gradient.
    """

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        return max_pool(as_images(A), window=self._window(A.shape[1:]))


class AvgPool2D(Pooling):
    """The mean of each window, in which padding counts as zeros. Options are as in `MaxPool2D`."""

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        return average_pool(as_images(A), window=self._window(A.shape[1:]))


class GlobalAvgPool2D(BuiltIn):
    """Each channel's mean over the whole image: (height, width, channels) becomes (channels,)."""

    def _build(self, shape: Shape) -> None:
        require_image(shape)

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        _, height, width, channels = A.shape
        whole = pooling_window((height, width), (height, width), None, "valid")
        return reshape(average_pool(as_images(A), window=whole), shape=(A.shape[0], channels))


class Flatten(BuiltIn):
    """Lays each sample out as one row, with the channels of a pixel side by side."""

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        return reshape(A, shape=(A.shape[0], math.prod(A.shape[1:])))


def _check_shape(name: str, shape: int | Shape) -> Shape:
    sizes = shape if isinstance(shape, tuple | list) else [shape]
    checked = tuple(whole_number(f"each size in {name}", size, least=-1) for size in sizes)
    if 0 in checked or checked.count(-1) > 1:
        raise ValueError(f"{name} must have sizes of at least 1, and at most one -1; not {shape}")
    return checked


class Reshape(BuiltIn):
    """Gives each sample this `shape`, with its values in the same order. One size may be -1."""

    _checks = {"shape": _check_shape}
    _structural = ("shape",)

    def __init__(self, shape: int | Shape, *, trainable: bool = True) -> None:
        self.shape, self.trainable = _check_shape("shape", shape), trainable

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        rest = max(1, math.prod(A.shape[1:]) // abs(math.prod(self.shape)))
        return reshape(A, shape=(A.shape[0], *(rest if n == -1 else n for n in self.shape)))
