"""Inspection works on a copy of the network, so that the model is left exactly as it was."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

import numpy as np

from .._train.network import Network
from ..layers import Layer
from ..layers.base import BuiltIn
from ..layers.randomness import SharedRandomness


def copy_network(network: Network, dtype: Any = None, *, only: Layer | None = None) -> Network:
    """A built network's twin, which draws the same masks next. `only` takes one layer of it."""
    source = network if only is None else only
    layers = copy.deepcopy(network.layers if only is None else (only,))
    twin = Network(layers, network.seed, np.dtype(dtype or network.dtype), network.backend)
    assert source.input_shape is not None and source.output_shape is not None
    # The copies know their shapes. Planning again would call users' `build` a second time.
    twin.output_shape = source.output_shape
    twin.build(source.input_shape)
    twin.store.progress = dataclasses.replace(network.store.progress)
    return twin


class Bookmark:
    """Takes a copied network back to this moment, so that its next pass draws the same masks."""

    def __init__(self, network: Network) -> None:
        self.progress, self.draws = network.store.progress, network.store.progress.draws
        self.shared = SharedRandomness(network.all_layers)
        self.layers = [layer for layer in network.all_layers if not isinstance(layer, BuiltIn)]
        # These stay the same objects: the engine holds them.
        fixed = [network.guard, *network.all_layers, *(x._parameters for x in network.all_layers)]
        fixed += [array for layer in self.layers for array in layer.parameters.values()]
        self.fixed = {id(item): item for item in fixed}
        self.states = self._copy([vars(layer) for layer in self.layers])

    def _copy(self, states: list[dict]) -> list[dict]:
        return copy.deepcopy(states, dict(self.fixed))

    def rewind(self) -> None:
        self.progress.draws = self.draws
        self.shared.rewind()
        for layer, state in zip(self.layers, self._copy(self.states), strict=True):
            vars(layer).clear()
            vars(layer).update(state)
