"""Ready-made networks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._checks import flag, whole_number
from ._generating import generate
from .layers import (
    GPT,
    BatchNorm,
    Dense,
    Dropout,
    Flatten,
    GlobalAvgPool2D,
    Inception,
    Layer,
    MaxPool2D,
)
from .layers.activations import ACTIVATIONS
from .layers.branches import convolution_block
from .model import Sequential

__all__ = ["bn_inception", "generate", "gpt", "mlp", "small_inception"]

# 1×1, (reduce, 3×3), (reduce, two 3×3), projection, pool, stride
_BN_INCEPTION = [
    (64, (64, 64), (64, 96), 32, "avg", 1),  # 3a
    (64, (64, 96), (64, 96), 64, "avg", 1),  # 3b
    (0, (128, 160), (64, 96), 0, "max", 2),  # 3c
    (224, (64, 96), (96, 128), 128, "avg", 1),  # 4a
    (192, (96, 128), (96, 128), 128, "avg", 1),  # 4b
    # The paper prints 128 for the next two projections, which does not add up to its 576 channels.
    (160, (128, 160), (128, 160), 96, "avg", 1),  # 4c
    (96, (128, 192), (160, 192), 96, "avg", 1),  # 4d
    (0, (128, 192), (192, 256), 0, "max", 2),  # 4e
    (352, (192, 320), (160, 224), 128, "avg", 1),  # 5a
    (352, (192, 320), (192, 224), 128, "max", 1),  # 5b
]
_SMALL_INCEPTION = [(16, (32, 32), (16, 16), 16, "avg", 1)] * 2


def mlp(
    hidden: Sequence[int],
    outputs: int,
    *,
    activation: str = "relu",
    batch_norm: bool = False,
    dropout: float | Sequence[float] = 0.0,
    **options: Any,
) -> Sequential:
    """Hidden blocks of Dense, batch norm if asked, the activation and dropout; then Dense.

    `dropout` is one rate, or one for each hidden layer. `options` go to `Sequential`.
    """
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, not {activation!r}")
    widths, rates = np.atleast_1d(hidden).tolist(), np.atleast_1d(dropout).tolist()
    if len(rates) not in (1, len(widths)):
        raise ValueError(f"dropout has {len(rates)} rates for {len(widths)} hidden layers")
    init = "xavier" if activation in ("sigmoid", "tanh") else "he"
    layers: list[Layer] = []
    for width, p in zip(widths, rates * len(widths), strict=False):
        layers.append(Dense(width, bias=not flag("batch_norm", batch_norm), init=init))
        layers += [BatchNorm()] if batch_norm else []
        layers.append(ACTIVATIONS[activation]())
        layers += [Dropout(p)] if p else []
    return Sequential([*layers, Dense(outputs)], **options)


def _modules(table: list, batch_norm: bool) -> list[Layer]:
    return [
        Inception(*widths, pool=pool, stride=stride, batch_norm=batch_norm)
        for *widths, pool, stride in table
    ]


def _classifier(classes: int, dropout: float) -> list[Layer]:
    return [*([Dropout(dropout)] if dropout else []), Dense(whole_number("classes", classes))]


def bn_inception(
    classes: int, *, batch_norm: bool = True, dropout: float = 0.0, **options: Any
) -> Sequential:
    """BN-Inception (Ioffe and Szegedy, 2015), built for 224×224×3 images.

    `dropout` comes before the last layer. `options` go to `Sequential`.
    """
    stem = [
        *convolution_block(64, 7, 2, batch_norm),
        MaxPool2D(3, stride=2, padding="same"),
        *convolution_block(64, 1, 1, batch_norm),
        *convolution_block(192, 3, 1, batch_norm),
        MaxPool2D(3, stride=2, padding="same"),
    ]
    body = [*stem, *_modules(_BN_INCEPTION, batch_norm), GlobalAvgPool2D()]
    return Sequential([*body, *_classifier(classes, dropout)], **options).build((224, 224, 3))


def small_inception(
    classes: int, *, batch_norm: bool = True, dropout: float = 0.0, **options: Any
) -> Sequential:
    """A stem and two narrow Inception modules, for 28×28 and 32×32 images of any depth.

    The last layer sees every position rather than their average: in small, centred images, where
    a feature lies says much. The options are those of `bn_inception`.
    """
    stem = [
        *convolution_block(16, 3, 1, batch_norm),
        MaxPool2D(2),
        *convolution_block(32, 3, 1, batch_norm),
        MaxPool2D(2),
    ]
    body = [*stem, *_modules(_SMALL_INCEPTION, batch_norm), Flatten()]
    return Sequential([*body, *_classifier(classes, dropout)], **options)


def gpt(
    vocabulary: int,
    *,
    context: int,
    width: int,
    depth: int,
    heads: int,
    dropout: float = 0.0,
    bias: bool = True,
    seed: int | None = None,
    **options: Any,
) -> Sequential:
    """A language model of one `GPT` layer, built for sequences of up to `context` ids.

    Train it with "cross_entropy", where y is X moved on by one token. `options` go to `Sequential`.
    """
    sizes = dict(context=context, width=width, depth=depth, heads=heads)
    layer = GPT(vocabulary, **sizes, dropout=dropout, bias=bias)  # type: ignore[arg-type]
    return Sequential([layer], seed=seed, **options).build((context,))
