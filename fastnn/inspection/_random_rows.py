"""Rows for a model whose user has given none."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.symbol import Symbol
from .._graph.trees import each
from .._ops.lookups import check_indices
from ..model import Sequential

ROWS = 6


def random_rows(model: Sequential, shape: Any, rng: np.random.Generator) -> Any:
    """Standard normal numbers; or for an input from which ids are taken, ids that are in range."""
    shape = model.build(shape).input_shape
    network, _ = model.twin_for(each(lambda row: np.zeros((ROWS, *row)), shape))
    with network.recording(ROWS, training=True) as graph:
        inputs = each(graph.input, shape)
        graph.forward(network.layers, inputs)

    counts: dict[Symbol | None, float] = {}  # of the ids that a symbol may turn into
    for op, given, made, settings in reversed(graph.nodes):
        count = min((counts.get(out, np.inf) for out in made if out), default=np.inf)
        count = settings["size"] if op is check_indices else count
        counts |= {x: min(count, counts.get(x, np.inf)) for x in given}

    def draw(x: Symbol) -> np.ndarray:
        count = counts.get(x, np.inf)
        return (
            rng.normal(size=x.shape) if count == np.inf else rng.integers(int(count), size=x.shape)
        )

    return each(draw, inputs)
