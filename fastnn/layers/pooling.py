"""Layers that shrink images, or turn them into flat rows."""

from __future__ import annotations

import math

from .._engine.program import Buffer, Program, Shape
from ..reference.window import Padding, Size, Window, check_padding, pooling_window
from .base import BuiltIn
from .convolution import check_size, require_fit, require_image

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

    def _plan_shapes(self, shape: Shape) -> Shape:
        require_image(shape)
        window = require_fit(self._window(shape), self.padding)
        return (window.out_height, window.out_width, shape[2])

    def _pool(self, kernel: str, program: Program, A: Buffer) -> Buffer:
        out = Buffer(self._plan_shapes(A.shape))
        return program.call(kernel, A, out=out, window=self._window(A.shape))


class MaxPool2D(Pooling):
    """The largest value in each window. `stride` defaults to `size`; `padding` is as in `Conv2D`.

    Backward, the first pixel that holds the maximum takes the window's gradient.
    """

    def _record_forward(self, program: Program, A: Buffer) -> Buffer:
        return self._pool("max_pool", program, A)

    def _record_backward(self, program: Program, dout: Buffer, dA: Buffer | None) -> None:
        A, out = program.buffers_of(self)["input"], program.buffers_of(self)["output"]
        program.call("max_pool_gradient", dout, A, out, out=dA, window=self._window(A.shape))


class AvgPool2D(Pooling):
    """The mean of each window, in which padding counts as zeros. Options are as in `MaxPool2D`."""

    def _record_forward(self, program: Program, A: Buffer) -> Buffer:
        return self._pool("average_pool", program, A)

    def _record_backward(self, program: Program, dout: Buffer, dA: Buffer | None) -> None:
        window = self._window(program.buffers_of(self)["input"].shape)
        program.call("average_pool_gradient", dout, out=dA, window=window)


class GlobalAvgPool2D(BuiltIn):
    """Each channel's mean over the whole image: (height, width, channels) becomes (channels,)."""

    def _plan_shapes(self, shape: Shape) -> Shape:
        require_image(shape)
        return shape[2:]

    def _record_forward(self, program: Program, A: Buffer) -> Buffer:
        pixel = Buffer((1, 1, A.shape[2]))
        program.call("average_pool", A, out=pixel, window=_whole(A.shape))
        return _reshape(program, pixel, Buffer(A.shape[2:]))

    def _record_backward(self, program: Program, dout: Buffer, dA: Buffer | None) -> None:
        pixel = _reshape(program, dout, Buffer((1, 1, *dout.shape)))
        window = _whole(program.buffers_of(self)["input"].shape)
        program.call("average_pool_gradient", pixel, out=dA, window=window)


class Flatten(BuiltIn):
    """Lays each sample out as one row, with the channels of a pixel side by side."""

    def _plan_shapes(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def _record_forward(self, program: Program, A: Buffer) -> Buffer:
        return _reshape(program, A, Buffer(self._plan_shapes(A.shape)))

    def _record_backward(self, program: Program, dout: Buffer, dA: Buffer | None) -> None:
        assert dA is not None
        _reshape(program, dout, dA)


def _whole(image: Shape) -> Window:
    return pooling_window(image, (image[0], image[1]), None, "valid")


def _reshape(program: Program, A: Buffer, out: Buffer) -> Buffer:
    return program.call("reshape", A, out=out, shape=out.shape)
