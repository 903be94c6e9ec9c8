"""Repeats a pass of a network's twin exactly."""

from __future__ import annotations

import copy

from .._train.network import Network
from ..layers.randomness import SharedRandomness


class Bookmark:
    """Takes a copied network back to this moment: its next pass has the same masks and state."""

    def __init__(self, network: Network) -> None:
        self.progress, self.draws = network.store.progress, network.store.progress.draws
        self.shared = SharedRandomness(network.all_layers)
        self.layers = [layer for layer in network.all_layers if layer._is_handwritten]
        kept = [p.value.array for p in network.store.parameters if not p.learned]
        self.kept = [(array, array.copy()) for array in kept if array is not None]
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
        for array, values in self.kept:
            array[...] = values
        for layer, state in zip(self.layers, self._copy(self.states), strict=True):
            vars(layer).clear()
            vars(layer).update(state)
