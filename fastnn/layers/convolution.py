"""The convolution layer. Images are channels last: (height, width, channels)."""

from __future__ import annotations

from .._checks import pair, whole_number
from .._graph.symbol import Shape, Symbol
from .._ops.images import convolve
from ..initializers import Initializer
from ..reference.window import MOST_PIXELS, Padding, Size, Window, check_padding
from ..regularizers import Regularizer
from .dense import Weighted
from .recording import Recording

__all__ = ["Conv2D"]


def require_image(shape: Shape) -> None:
    if len(shape) != 3:
        raise ValueError(
            "it needs images of shape (height, width, channels); for grey ones use X[..., None]"
        )


def as_images(A: Symbol) -> Symbol:
    if not A.batched:
        raise ValueError("the first axis of the images must be the samples, or a multiple of them")
    return A


def require_fit(window: Window, padding: Padding) -> Window:
    """Padding "same" makes any window fit. Only 3×3 is let through: deep networks end up small."""
    if padding == "same" and (
        window.size_y > max(3, window.height) or window.size_x > max(3, window.width)
    ):
        raise ValueError(
            f"a {window.size_y}×{window.size_x} kernel is larger than the {window.height}×"
            f"{window.width} image; images are channels last: (height, width, channels). If that "
            "is meant, give the padding as a number"
        )
    return window


def check_size(name: str, size: Size) -> Size:
    """One number where height and width agree."""
    height, width = pair(name, size, most=MOST_PIXELS)
    return height if height == width else (height, width)


class Conv2D(Weighted):
    """A dense layer applied to every patch of an image; W is (filters, height, width, channels).

    `kernel_size` and `stride` are a number or (height, width). `padding` is "valid" (none), a
    number of pixels on each side, or "same", which gives ceil(size / stride) outputs by adding
    (k - 1) // 2 zeros before and k // 2 after. The other options are those of `Dense`.
    """

    _checks = {
        "filters": whole_number,
        "kernel_size": check_size,
        "stride": check_size,
        "padding": check_padding,
    }
    _structural = ("filters", "kernel_size", "stride", "padding", "bias", "init")

    def __init__(
        self,
        filters: int,
        kernel_size: Size,
        *,
        stride: Size = 1,
        padding: Padding = "same",
        bias: bool = True,
        init: str | Initializer = "xavier",
        regularizer: Regularizer | None = None,
        trainable: bool = True,
    ) -> None:
        self.filters, self.kernel_size = filters, kernel_size
        self.stride, self.padding, self.bias, self.init = stride, padding, bias, init
        self.regularizer, self.trainable = regularizer, trainable

    def _window(self, image: Shape) -> Window:
        return Window.over(image, self.kernel_size, self.stride, self.padding)

    def _build(self, shape: Shape) -> None:
        require_image(shape)
        window = require_fit(self._window(shape), self.padding)
        self._declare_weights((self.filters, window.size_y, window.size_x, shape[2]))

    def _fits(self, shape: Shape) -> bool:
        return len(shape) == 3 and super()._fits(shape)

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        return convolve(
            as_images(A), *self._symbols(recording, "W", "b"), window=self._window(A.shape[1:])
        )
