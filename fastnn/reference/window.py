"""The geometry of a window that slides over images, for convolution and pooling."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._checks import pair

__all__: list[str] = []  # nothing here is public

Padding = str | int | tuple[int, int]
Size = int | tuple[int, int]
MOST_PIXELS = 4096  # for a layer's window, stride or padding, along one axis


def check_padding(name: str, padding: Any) -> str | tuple[int, int]:
    if not isinstance(padding, str):
        return pair(name, padding, least=0, most=MOST_PIXELS)
    if padding not in ("same", "valid"):
        raise ValueError(f'{name} must be "same", "valid" or a number of pixels, not {padding!r}')
    return padding


class Window(NamedTuple):
    height: int
    width: int
    out_height: int
    out_width: int
    size_y: int
    size_x: int
    stride_y: int
    stride_x: int
    top: int
    left: int

    @classmethod
    def over(cls, image: tuple[int, ...], size: Size, stride: Size, padding: Padding) -> Window:
        """`image` starts (height, width). "same" adds size - 1 pixels, an odd one at the end."""
        sizes, strides = pair("the window's size", size), pair("stride", stride)
        padding = check_padding("padding", padding)
        if isinstance(padding, str):
            added = [k - 1 if padding == "same" else 0 for k in sizes]
        else:
            added = [2 * pixels for pixels in padding]
        room = [image[axis] + added[axis] - sizes[axis] for axis in (0, 1)]
        if min(room) < 0:
            raise ValueError(
                f"a {sizes[0]}×{sizes[1]} kernel is larger than the {image[0]}×{image[1]} image; "
                "images are channels last: (height, width, channels)"
            )
        out = room[0] // strides[0] + 1, room[1] // strides[1] + 1
        return cls(image[0], image[1], *out, *sizes, *strides, added[0] // 2, added[1] // 2)

    def padded(self, A: np.ndarray, value: float = 0) -> np.ndarray:
        rows, columns = (self.top, self.top + 1), (self.left, self.left + 1)
        return np.pad(A, [(0, 0), rows, columns, (0, 0)], constant_values=value)

    def unpadded(self, A: np.ndarray) -> np.ndarray:
        return A[:, self.top : self.top + self.height, self.left : self.left + self.width]

    def taps(self) -> Iterator[tuple[int, int, tuple[slice, slice, slice]]]:
        """Each position (y, x) in the window, with the pixels of a padded image that it visits."""
        for y, x in np.ndindex(self.size_y, self.size_x):
            rows = slice(y, y + self.out_height * self.stride_y, self.stride_y)
            columns = slice(x, x + self.out_width * self.stride_x, self.stride_x)
            yield y, x, (slice(None), rows, columns)


def pooling_window(
    image: tuple[int, ...], size: Size, stride: Size | None, padding: Padding
) -> Window:
    window = Window.over(image, size, size if stride is None else stride, padding)
    if window.top >= window.size_y or window.left >= window.size_x:
        raise ValueError(f"padding {padding} leaves a pooling window of size {size} with no pixel")
    return window
