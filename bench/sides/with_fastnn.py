"""fastnn, through its public `fit`. Release 0.1 imports this too, so it has no modules."""

import io
import os
import re
from collections.abc import Callable
from contextlib import redirect_stdout

import fastnn as nn
from bench.networks import Network

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
OPTIMIZERS = {"adam": nn.Adam, "sgd": nn.SGD}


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


def numpy_trainer(network: Network) -> Callable[[int], float]:
    return trainer(network, "numpy")
