"""The benchmark networks, described once for every side, with their data and starting weights."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np

LEARNING_RATES = {"adam": 1e-3, "sgd": 0.1}


@dataclass(frozen=True)
class Network:
    """A network and how it is trained. One output means regression, more mean classes."""

    name: str
    input_shape: tuple[int, ...]
    hidden: tuple[int, ...]
    outputs: int
    batch: int
    steps: int  # batches in an epoch
    epochs: int = 3  # in the first fit, after which the sides' losses are compared
    batch_norm: bool = False  # in the dense blocks; convolutions always have it
    activation: str = "relu"
    dropout: float = 0.0
    optimizer: str = "adam"
    filters: tuple[int, ...] = ()  # blocks of 3x3 convolution, batch norm, ReLU and 2x2 max pool
    dtype: str = "float32"

    @property
    def rows(self) -> int:
        return self.batch * self.steps

    @property
    def learning_rate(self) -> float:
        return LEARNING_RATES[self.optimizer]

    def products(self) -> list[tuple[tuple[int, ...], int]]:
        """For each layer with weights: their shape (outputs first) and their uses per row."""
        products: list[tuple[tuple[int, ...], int]] = []
        shape = self.input_shape
        for filters in self.filters:
            height, width, channels = shape
            products.append(((filters, 3, 3, channels), height * width))
            shape = (height // 2, width // 2, filters)
        widths = (prod(shape), *self.hidden, self.outputs)
        return products + [((after, before), 1) for before, after in pairwise(widths)]

    def flops(self) -> int:
        """Operations in one step's products: forward, dW and, past the first layer, dA."""
        per_row = [prod(shape) * uses for shape, uses in self.products()]
        return 2 * self.batch * (3 * sum(per_row) - per_row[0])

    def initial_weights(self) -> list[np.ndarray]:
        """He-normal weights, the same for every side."""
        rng = np.random.default_rng(1)
        return [
            rng.normal(0, (2 / prod(shape[1:])) ** 0.5, shape).astype(self.dtype)
            for shape, _ in self.products()
        ]

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows with a few hidden factors, and noisy targets that depend on those factors."""
        rng = np.random.default_rng(0)
        features = prod(self.input_shape)
        rank = min(features, 16)
        factors = rng.standard_normal((self.rows, rank), np.float32)
        X = factors @ rng.normal(0, (2 * rank) ** -0.5, (rank, features)).astype(np.float32)
        X += 0.5 * rng.standard_normal(X.shape, np.float32)
        scores = factors @ rng.normal(0, rank**-0.5, (rank, self.outputs))
        if self.outputs == 1:
            y = (scores + rng.normal(0, 0.5, scores.shape)).astype(self.dtype)
        else:
            y = np.argmax(3 * scores + rng.gumbel(size=scores.shape), axis=1)
        return X.reshape(self.rows, *self.input_shape).astype(self.dtype), y


# fmt: off
NETWORKS = {
    network.name: network
    for network in [
        Network("tiny", (64,), (32, 32), 10, batch=32, steps=56, batch_norm=True, dropout=0.2),
        Network("narrow", (4,), (32, 16), 4, batch=10_000, steps=10),
        Network("paper", (784,), (100, 100, 100), 10, batch=60, steps=100,
                batch_norm=True, activation="sigmoid", optimizer="sgd"),
        Network("plain", (784,), (100,), 10, batch=200, steps=50),
        Network("tabular", (54,), (256, 256, 256), 7, batch=256, steps=20,
                batch_norm=True, dropout=0.2),
        Network("wide", (784,), (1024, 1024), 10, batch=512, steps=3,
                batch_norm=True, dropout=0.5),
        Network("conv", (28, 28, 1), (128,), 10, batch=64, steps=3, dropout=0.3, filters=(32, 64)),
    ]
}
# fmt: on
