"""Plots, with matplotlib: `pip install "fastnn[plot]"`.

Each function draws on `ax`, or on a new figure, and returns the axes. None shows or saves.
"""

from ._analysis import (
    bias_variance,
    cross_validation,
    diagnosis,
    learning_curve,
    search,
    trade_off,
    validation_curve,
)
from ._boundary import decision_boundary
from ._graph import graph
from ._network import network
from ._training import activation_percentiles, training_curves
from ._weights import gradient_sizes, weight_histogram

__all__ = [
    "activation_percentiles",
    "bias_variance",
    "cross_validation",
    "decision_boundary",
    "diagnosis",
    "gradient_sizes",
    "graph",
    "learning_curve",
    "network",
    "search",
    "trade_off",
    "training_curves",
    "validation_curve",
    "weight_histogram",
]
