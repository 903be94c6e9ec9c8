"""What a model's outputs mean, which depends on its last layer and on its loss."""

from __future__ import annotations

import copy
import math
from contextlib import suppress

import numpy as np

from ..layers import Dropout, Flatten, Layer, ReLU, Sigmoid, Tanh
from ..layers.built_in import BuiltIn
from ..layers.chain import walk
from ..layers.randomness import randomness_kept
from ..losses import AnyLoss, BinaryCrossEntropy, BuiltInLoss, CrossEntropy, Poisson, runs_natively
from .network import Network

UNBOUNDED, PROBABILITIES = (-math.inf, math.inf), (0.0, 1.0)
RANGES = {Sigmoid: PROBABILITIES, Tanh: (-1.0, 1.0), ReLU: (0.0, math.inf)}


def is_regression(loss: AnyLoss | None) -> bool:
    """False for a user's own loss, which may be either kind."""
    return isinstance(loss, BuiltInLoss) and not isinstance(loss, CrossEntropy | BinaryCrossEntropy)


def require_unsquashed(network: Network, loss: AnyLoss) -> None:
    """A loss on logits or logarithms does its own squashing, and needs both signs."""
    if not (runs_natively(loss) and isinstance(loss, CrossEntropy | BinaryCrossEntropy | Poisson)):
        return
    layer = _last_layer(network)
    low, high = _range_of(layer)
    # A softmax sees only differences, which one bound does not limit.
    if high < math.inf or (low > -math.inf and not isinstance(loss, CrossEntropy)):
        takes = "logarithms" if isinstance(loss, Poisson) else "logits"
        raise ValueError(
            f"the model ends in {layer!r}, which keeps its output between {low:g} and {high:g}, "
            f"but {loss.name} takes {takes}. Remove that layer"
            + "; predict_proba gives the probabilities"
            * (takes == "logits")
        )


def gives_probabilities(network: Network, loss: AnyLoss | None) -> bool:
    """Otherwise a classifier gives logits. Only a user's loss can take either."""
    return not isinstance(loss, BuiltInLoss) and _range_of(_last_layer(network)) == PROBABILITIES


def classes_of(out: np.ndarray, loss: AnyLoss | None, probabilities: bool = False) -> np.ndarray:
    """The most likely class of each row; for several labels a row, a 0 or 1 for each."""
    if out.ndim == 1 or out.shape[-1] == 1:
        return (out.reshape(out.shape[:-1] or -1) > (0.5 if probabilities else 0)).astype(np.int64)
    return (out > 0).astype(np.int64) if isinstance(loss, BinaryCrossEntropy) else out.argmax(-1)


def _last_layer(network: Network) -> Layer:
    shaping = (x for x in reversed(network.layers) if not isinstance(x, Dropout | Flatten))
    return next(shaping, network.layers[-1])


def _range_of(layer: Layer) -> tuple[float, float]:
    """A user's sigmoid or softmax shows itself on large inputs."""
    if isinstance(layer, BuiltIn) or any(part._parameters for part in walk([layer])):
        return next((r for kind, r in RANGES.items() if isinstance(layer, kind)), UNBOUNDED)
    with suppress(Exception), randomness_kept([layer]), np.errstate(all="ignore"):
        large = np.random.default_rng(0).normal(0, 30, (16, *(layer.input_shape or ())))
        out = copy.deepcopy(layer)(large, training=False)
        if 0 <= out.min() < 0.1 and 0.9 < out.max() <= 1:
            return PROBABILITIES
    return UNBOUNDED
