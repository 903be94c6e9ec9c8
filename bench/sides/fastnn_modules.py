"""The modules in fastnn: those of examples/modules/, through the public `fit`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import fastnn as nn
from bench.module_cases import FILMS, PIXELS, USERS, Case
from bench.sides.with_fastnn import use_worker_threads
from examples.modules import autoencoder, gated_residual, oscillator, recommender, siamese

# For each case, what makes its layers, and its loss.
NETWORKS = {
    "gated": (gated_residual.network, gated_residual.LOSS),
    "siamese": (siamese.network, siamese.LOSS),
    "recommender": (lambda: recommender.network(USERS, FILMS), recommender.LOSS),
    "autoencoder": (lambda: autoencoder.network(PIXELS), autoencoder.LOSS),
    "oscillator": (oscillator.network, oscillator.LOSS),
}


def build(case: Case) -> nn.Sequential:
    return nn.Sequential(NETWORKS[case.name][0](), seed=0, dtype=case.dtype)


def settings(case: Case) -> dict[str, Any]:
    """The options of `fit`, and of `explain`."""
    optimizer = nn.Adam(case.learning_rate)
    return {"loss": NETWORKS[case.name][1], "optimizer": optimizer, "batch_size": case.batch}


def _parameters(layers: dict[str, nn.Layer]) -> Iterator[tuple[str, np.ndarray]]:
    for path, layer in layers.items():
        inner = layer._named_sublayers() if isinstance(layer, nn.Module) else {}
        for name, array in [*layer.parameters.items(), *_parameters(inner)]:
            yield f"{path}.{name}", array


def weights(model: nn.Sequential) -> dict[str, np.ndarray]:
    """Copies, under names such as "1.up.W"."""
    layers = {str(index): layer for index, layer in enumerate(model.layers)}
    return {name: np.array(array, order="C") for name, array in _parameters(layers)}


def with_weights(case: Case) -> Case:
    """The case with the weights that fastnn's seed draws, for the other sides to start from."""
    model = build(case)
    model.predict(replace(case, steps=1).data()[0])
    return replace(case, weights=weights(model))


def trainer(case: Case, data: tuple | None = None) -> Callable[[int], float]:
    use_worker_threads()
    model, (X, y), options = build(case), data or case.data(), settings(case)
    return lambda epochs: float(model.fit(X, y, epochs=epochs, **options)["loss"][-1])
