"""Layers that shrink images, or turn them into flat rows."""

from __future__ import annotations

import math

from .._graph.tensor import Shape, Tensor
from .._ops.images import average_pool, max_pool
from .._ops.moving import reshape
from ..reference.window import Padding, Size, Window, check_padding, pooling_window
from .base import BuiltIn
from .convolution import check_size, require_fit, require_image
from .recording import Recording

__all__ = ["AvgPool2D", "Flatten", "GlobalAvgPool2D", "MaxPool2D"]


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

    def _formula(self, A: Tensor, recording: Recording) -> Tensor:
        return max_pool(A, window=self._window(A.shape[1:]))


class AvgPool2D(Pooling):
    """The mean of each window, in which padding counts as zeros. Options are as in `MaxPool2D`."""

    def _formula(self, A: Tensor, recording: Recording) -> Tensor:
        return average_pool(A, window=self._window(A.shape[1:]))


class GlobalAvgPool2D(BuiltIn):
    """Each channel's mean over the whole image: (height, width, channels) becomes (channels,)."""

    def _build(self, shape: Shape) -> None:
        require_image(shape)

    def _formula(self, A: Tensor, recording: Recording) -> Tensor:
        _, height, width, channels = A.shape
        whole = pooling_window((height, width), (height, width), None, "valid")
        return reshape(average_pool(A, window=whole), shape=(channels,))


class Flatten(BuiltIn):
    """Lays each sample out as one row, with the channels of a pixel side by side."""

    def _formula(self, A: Tensor, recording: Recording) -> Tensor:
        return reshape(A, shape=(math.prod(A.shape[1:]),))
