"""Repeats a pass of a network's twin exactly."""

from __future__ import annotations

import copy

from .._train.network import Network
from ..layers.base import BuiltIn
from ..layers.randomness import SharedRandomness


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
