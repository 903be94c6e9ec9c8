"""fastnn, with batch norm written as a module."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastnn as nn
from bench.networks import Network
from bench.sides import with_fastnn


class WrittenBatchNorm(nn.Module):
    """As a user would write it; this is the one in docs/modules.md."""

    def build(self, shape: tuple[int, ...]) -> None:
        for name, start in {"gamma": 1.0, "beta": 0.0}.items():
            self.add_parameter(name, np.full(shape, start))
        for name, start in {"mean": 0.0, "var": 1.0}.items():
            self.add_state(name, np.full(shape, start))

    def forward(self, x: Any, training: bool) -> Any:
        mean, var = (x.mean(axis=0), x.var(axis=0)) if training else (self.mean, self.var)
        if training:
            self.mean, self.var = 0.9 * self.mean + 0.1 * mean, 0.9 * self.var + 0.1 * var
        return self.gamma * (x - mean) / np.sqrt(var + 1e-5) + self.beta


def trainer(network: Network) -> Callable[[int], float]:
    return with_fastnn.trainer(network, norm=WrittenBatchNorm)
