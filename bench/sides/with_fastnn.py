"""fastnn, through its public `fit`."""

import io
import os
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import numpy as np

import fastnn as nn
from bench.networks import Network

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
OPTIMIZERS = {"adam": nn.Adam, "sgd": nn.SGD}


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


def use_worker_threads() -> None:
    """Hold fastnn to the thread count that this process was started with, if any."""
    if threads := os.environ.get("OMP_NUM_THREADS"):
        nn.set_num_threads(int(threads))


def instruction_set() -> str:
    with redirect_stdout(io.StringIO()) as config:
        nn.show_config()
    return re.search(r"instruction set: (\w+)", config.getvalue())[1]


def build(
    network: Network, backend: str = "native", seed: int = 0, norm: type = nn.BatchNorm
) -> nn.Sequential:
    layers = []
    for filters in network.filters:
        layers += [nn.Conv2D(filters, 3, bias=False), nn.BatchNorm(), nn.ReLU(), nn.MaxPool2D(2)]
    if network.filters:
        layers.append(nn.Flatten())
    for units in network.hidden:
        layers.append(nn.Dense(units, bias=not network.batch_norm))
        if network.batch_norm:
            layers.append(norm())
        layers.append(ACTIVATIONS[network.activation]())
        if network.dropout:
            layers.append(nn.Dropout(network.dropout))
    layers.append(nn.Dense(network.outputs))

    model = nn.Sequential(layers, seed=seed, dtype=network.dtype, backend=backend)
    model.build(network.input_shape)
    weighted = [layer for layer in model.layers if hasattr(layer, "W")]
    for layer, W in zip(weighted, network.initial_weights(), strict=True):
        layer.W = W
    return model


def trainer(
    network: Network, backend: str = "native", norm: type = nn.BatchNorm
) -> Callable[[int], float]:
    use_worker_threads()
    model = build(network, backend, norm=norm)
    X, y = network.data()
    settings = {
        "loss": "mse" if network.outputs == 1 else "cross_entropy",
        "optimizer": OPTIMIZERS[network.optimizer](network.learning_rate),
        "batch_size": network.batch,
        "shuffle": True,
        "verbose": 0,
    }
    return lambda epochs: float(model.fit(X, y, epochs=epochs, **settings)["loss"][-1])


def module_trainer(network: Network) -> Callable[[int], float]:
    return trainer(network, norm=WrittenBatchNorm)


def numpy_trainer(network: Network) -> Callable[[int], float]:
    return trainer(network, "numpy")
