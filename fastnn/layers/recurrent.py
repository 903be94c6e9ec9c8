"""Recurrent layers. The formulas, and the order of the gates, are PyTorch's."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .._checks import flag, whole_number
from .._graph.symbol import Shape
from ..functional import sigmoid
from ..initializers import Initializer, check_initializer
from .dense import Dense
from .ready_made import ReadyMade, checked_mask, require_batch_of_sequences, require_sequences

__all__ = ["GRU", "LSTM", "RNN"]


class Recurrent(ReadyMade):
    """The loop over time. A subclass says how one step changes the state, whose first part is h."""

    _gates: ClassVar[int] = 1
    _parts: ClassVar[int] = 1  # of the state
    _checks = {"units": whole_number, "return_sequences": flag, "init": check_initializer}
    _structural = tuple(_checks)

    def __init__(
        self,
        units: int,
        *,
        return_sequences: bool = False,
        init: str | Initializer = "xavier",
        trainable: bool = True,
    ) -> None:
        self.units, self.return_sequences = units, return_sequences
        self.init, self.trainable = init, trainable

    def build(self, input_shape: Shape) -> None:
        """Makes the dense layers `input` and `hidden`, each with a slice for every gate."""
        require_sequences(input_shape)
        self.input, self.hidden = (Dense(self._gates * self.units, init=self.init) for _ in "xh")

    def forward(self, x: Any, *, mask: Any = None, state: Any = None) -> Any:
        """The last h, or with `return_sequences` every one."""
        require_batch_of_sequences("x", x)
        inputs = self.input(x)  # for all steps at once
        keep = None if mask is None else checked_mask(mask, x)[:, :, None]
        state, outputs = self._first_state(state, inputs), []
        for t in range(x.shape[1]):
            new = self._step(inputs[:, t], *state)
            if keep is not None:
                new = [np.where(keep[:, t], *both) for both in zip(new, state, strict=True)]
            state = new
            outputs.append(state[0])
        if not self.return_sequences:
            return state[0]
        sequence = np.stack(outputs, axis=1)
        return sequence if keep is None else np.where(keep, sequence, 0)

    def _first_state(self, given: Any, like: Any) -> list[Any]:
        shape = (like.shape[0], self.units)
        if given is None:
            return [np.zeros_like(like, shape=shape)] * self._parts
        parts = list(given) if isinstance(given, tuple | list) else [given]
        if [part.shape for part in parts] != [shape] * self._parts:
            form = "a pair (h, c), each" if self._parts == 2 else "h,"
            raise ValueError(f"state must be {form} of shape (batch, units) = {shape}")
        return parts

    def _step(self, x: Any, *state: Any) -> list[Any]:
        """`x` has been through `input` already."""
        raise NotImplementedError


class RNN(Recurrent):
    """h ← tanh(input(x) + hidden(h)) along (batch, time, width), where both are `Dense` layers.

    It gives the last h, of shape (batch, units); with `return_sequences`, (batch, time, units).
    In a module it also takes a first `state=` in place of zeros, and `mask=` of shape (batch,
    time). Where that is False, the step is skipped and its output is zero.
    """

    def _step(self, x: Any, *state: Any) -> list[Any]:
        return [np.tanh(x + self.hidden(state[0]))]


class GRU(Recurrent):
    """h ← (1 - z) n + z h, with n = tanh(xₙ + r hₙ) and sigmoid gates r and z.

    `input(x)` and `hidden(h)` each give slices for r, z and n. The rest is as in `RNN`.
    """

    _gates = 3

    def _step(self, x: Any, *state: Any) -> list[Any]:
        (h,) = state
        x_r, x_z, x_n = np.split(x, 3, axis=1)
        h_r, h_z, h_n = np.split(self.hidden(h), 3, axis=1)
        n = np.tanh(x_n + sigmoid(x_r + h_r) * h_n)
        return [n + sigmoid(x_z + h_z) * (h - n)]


class LSTM(Recurrent):
    """c ← σ(f) c + σ(i) tanh(g), and h ← σ(o) tanh(c).

    `input(x) + hidden(h)` gives slices for i, f, g and o. A first `state=` is the pair (h, c). The
    rest is as in `RNN`.
    """

    _gates, _parts = 4, 2

    def _step(self, x: Any, *state: Any) -> list[Any]:
        h, c = state
        i, f, g, o = np.split(x + self.hidden(h), 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return [sigmoid(o) * np.tanh(c), c]
