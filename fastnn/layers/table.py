"""The network of the tabular estimators, and its learned features for numbers."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from .. import functional as F
from .._checks import below_one, flag, not_negative, whole_number
from ..initializers import Normal
from ..regularizers import L1, L2
from .activations import ReLU, SiLU
from .base import Layer
from .dense import Dense
from .dropout import Dropout
from .embedding import Embedding
from .normalization import BatchNorm
from .ready_made import ReadyMade

__all__ = ["Curves", "TableNetwork"]

# Adam moves every weight by about the same step, so a weight that is multiplied learns faster.
CURVE_PACE, GAIN_PACE = 6.0, 10.0


class Curves(ReadyMade):
    """For each column of (batch, columns), `width` learned curves over 0 to 1, side by side.

    A curve is straight within each of `bins` equal bins, and level outside them. What is learned is
    its rise across each bin, so that a bin with few rows follows its neighbours: the
    piecewise-linear embedding of Gorishniy and others (2022).
    """

    W: np.ndarray

    _takes_sequences = False
    _checks = {"bins": whole_number, "width": whole_number, "summed": flag}
    _structural = ("bins", "width")

    def __init__(
        self, bins: int, width: int, *, summed: bool = False, trainable: bool = True
    ) -> None:
        self.bins, self.width, self.summed, self.trainable = bins, width, summed, trainable

    def build(self, input_shape: Any) -> None:
        """Declares W, of shape (columns, bins + 1, width)."""
        if not isinstance(input_shape, tuple) or len(input_shape) != 1:
            raise ValueError("it needs flat rows, of shape (columns,)")
        self.add_parameter("W", Normal(0.07), (*input_shape, self.bins + 1, self.width))

    def heights(self) -> Any:
        """The curves' values at the ends of the bins. With `summed`, that is W itself."""
        if self.summed:
            return self.W
        sums = np.tri(self.bins + 1)
        return (CURVE_PACE / math.sqrt(self.bins) * (sums - sums.mean(axis=0))) @ self.W

    def sum_up(self) -> None:
        """Puts the heights in W after training, which spares each prediction the sums."""
        self.W[...], self.summed = self.heights(), True

    def forward(self, x: Any) -> Any:
        """Looks up the heights at both ends of each value's bin, and goes part of the way."""
        position = self.bins * np.clip(F.stop_gradient(x), 0, 1)
        bin_ = np.minimum(np.floor(position), self.bins - 1)
        start = bin_ + (self.bins + 1) * np.arange(x.shape[1])
        heights = self.heights().reshape(-1, self.width)
        left, right = F.take(heights, start), F.take(heights, start + 1)
        return _flat(left + (position - bin_)[..., None] * (right - left))


def _sizes(name: str, sizes: Any) -> tuple[int, ...]:
    return tuple(whole_number(f"each of {name}", size) for size in sizes)


class TableNetwork(ReadyMade):
    """Dense layers of these `widths` on a dict of (batch, columns) arrays, and then `outputs`.

    "numbers" go in as they are. With `bins`, "ranks" from 0 to 1 go through `Curves`. A column of
    "choices" becomes a flag for each of its options, and `options` says how many each has. "labels"
    are ids below `labels`, for one `Embedding`. Every feature then has a learned gain.

    The activation is ReLU, or SiLU if `smooth`. `l1` is the first dense layer's penalty, which
    silences useless features, and `label_l2` the embedding's, which keeps rare labels ordinary.
    """

    gains: np.ndarray

    _takes_sequences = False
    _checks = {
        **dict.fromkeys(("widths", "options"), _sizes),
        **dict.fromkeys(("outputs", "curve_width", "label_width"), whole_number),
        **dict.fromkeys(("bins", "labels"), partial(whole_number, least=0)),
        **dict.fromkeys(("smooth", "batch_norm"), flag),
        **dict.fromkeys(("l1", "label_l2"), not_negative),
        "dropout": below_one,
    }
    _structural = tuple(_checks)

    def __init__(
        self,
        widths: tuple[int, ...],
        outputs: int,
        *,
        bins: int = 0,
        curve_width: int = 8,
        options: tuple[int, ...] = (),
        labels: int = 0,
        label_width: int = 16,
        smooth: bool = False,
        batch_norm: bool = False,
        dropout: float = 0.0,
        l1: float = 0.0,
        label_l2: float = 0.0,
        trainable: bool = True,
    ) -> None:
        self.widths, self.outputs, self.smooth = widths, outputs, smooth
        self.bins, self.curve_width, self.options = bins, curve_width, options
        self.labels, self.label_width, self.label_l2 = labels, label_width, label_l2
        self.batch_norm, self.dropout, self.l1, self.trainable = batch_norm, dropout, l1, trainable

    def build(self, input_shape: Any) -> None:
        """Makes the layers."""
        needed = {"numbers": 1, "ranks": self.bins, "choices": self.options, "labels": self.labels}
        keys = [key for key, size in needed.items() if size]
        if not isinstance(input_shape, dict) or not input_shape.keys() >= set(keys):
            raise ValueError(f"it needs a dict with the keys {keys}")
        features = input_shape["numbers"][0] + sum(self.options)
        if self.bins:
            self.curves = Curves(self.bins, self.curve_width)
            features += input_shape["ranks"][0] * self.curve_width
        if self.labels:
            self.embedding = Embedding(
                self.labels, self.label_width, init=Normal(0.1), regularizer=L2(self.label_l2)
            )
            features += input_shape["labels"][0] * self.label_width
        self.add_parameter("gains", np.zeros(features))

        layers: list[Layer] = []
        for width in self.widths:
            init, penalty = _small_weights(features), None if layers else L1(self.l1)
            layers.append(Dense(width, bias=not self.batch_norm, init=init, regularizer=penalty))
            layers += [BatchNorm()] if self.batch_norm else []
            layers += [SiLU() if self.smooth else ReLU(), Dropout(self.dropout)]
            features = width
        self.layers = [*layers, Dense(self.outputs, init=_small_weights(features))]

    def forward(self, x: Any) -> Any:
        """Lays all the features side by side, and passes them through the layers."""
        features = [x["numbers"]]
        if self.options:
            column = np.repeat(np.arange(len(self.options)), self.options)
            option = np.concatenate([np.arange(count) for count in self.options])
            features.append((x["choices"][:, column] == option) - 1 / np.take(self.options, column))
        if self.bins:
            features.append(self.curves(x["ranks"]))
        if self.labels:
            features.append(_flat(self.embedding(x["labels"])))
        h = np.concatenate(features, axis=1) * (1 + GAIN_PACE * self.gains)
        for layer in self.layers:
            h = layer(h)
        return h


def _flat(x: Any) -> Any:
    return x.reshape(x.shape[0], -1)


def _small_weights(inputs: int) -> Normal:
    return Normal(1 / math.sqrt(3 * inputs))
