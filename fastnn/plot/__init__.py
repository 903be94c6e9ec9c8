"""Plots, with matplotlib: `pip install "fastnn[plot]"`.

Each function draws on `ax`, or on a new figure, and returns the axes. None shows or saves.
"""

from ._boundary import decision_boundary
from ._training import training_curves
from ._weights import weight_histogram

__all__ = [
    "decision_boundary",
    "training_curves",
    "weight_histogram",
]
