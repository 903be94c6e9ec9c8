"""Convolution along time."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import flag, whole_number
from .._graph.symbol import Shape
from ..initializers import Initializer, check_initializer
from ..reference.window import MOST_PIXELS
from ..regularizers import Regularizer, check_regularizer
from .ready_made import ReadyMade, checked_mask, require_batch_of_sequences, require_sequences

__all__ = ["Conv1D"]


def _check_length(name: str, value: Any, least: int = 1) -> int:
    if whole_number(name, value, least) > MOST_PIXELS:
        raise ValueError(f"{name} must be at most {MOST_PIXELS}, not {value}")
    return int(value)


def _check_padding(name: str, padding: Any) -> str | int:
    if isinstance(padding, str) and padding not in ("same", "valid", "causal"):
        raise ValueError(f'{name} must be "same", "valid", "causal" or a number, not {padding!r}')
    return padding if isinstance(padding, str) else _check_length(name, padding, 0)


class Conv1D(ReadyMade):
    """A dense layer on every window of (batch, time, width); W is (filters, kernel_size, width).

    A window's positions lie `dilation` apart. `padding` is as in `Conv2D`, or "causal", which puts
    all the zeros first, so that no output sees the future. In a module it takes `mask=` of shape
    (batch, time), and reads zeros where that is False. The other options are those of `Dense`.
    """

    _checks = {
        **dict.fromkeys(("kernel_size", "stride", "dilation"), _check_length),
        "filters": whole_number,
        "padding": _check_padding,
        "bias": flag,
        "init": check_initializer,
        "regularizer": check_regularizer,
    }
    _structural = ("filters", "kernel_size", "stride", "dilation", "padding", "bias", "init")

    def __init__(
        self,
        filters: int,
        kernel_size: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        padding: str | int = "same",
        bias: bool = True,
        init: str | Initializer = "xavier",
        regularizer: Regularizer | None = None,
        trainable: bool = True,
    ) -> None:
        self.filters, self.kernel_size = filters, kernel_size
        self.stride, self.dilation, self.padding = stride, dilation, padding
        self.bias, self.init, self.regularizer, self.trainable = bias, init, regularizer, trainable

    def build(self, input_shape: Shape) -> None:
        """Declares W and b."""
        _, width = require_sequences(input_shape)
        self.add_parameter("W", self.init, (self.filters, self.kernel_size, width), penalized=True)
        if self.bias:
            self.add_parameter("b", np.zeros(self.filters))

    def forward(self, x: Any, *, mask: Any = None) -> Any:
        """Lays each window's positions side by side, and multiplies."""
        require_batch_of_sequences("x", x)
        if mask is not None:
            x = np.where(checked_mask(mask, x)[:, :, None], x, 0)
        reach = self.dilation * (self.kernel_size - 1)
        zeros: Any = {"valid": 0, "same": (reach // 2, reach - reach // 2), "causal": (reach, 0)}
        before, after = np.broadcast_to(zeros.get(self.padding, self.padding), 2)
        if (starts := x.shape[1] + before + after - reach) < 1:
            raise ValueError(f"a window of {reach + 1} does not fit a sequence of {x.shape[1]}")
        x = np.pad(x, [(0, 0), (before, after), (0, 0)])
        taps = [x[:, k : k + starts : self.stride] for k in range(0, reach + 1, self.dilation)]
        out = np.concatenate(taps, axis=2) @ self.W.reshape(self.filters, -1).T
        return out + self.b if self.bias else out
