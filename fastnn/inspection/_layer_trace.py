"""One layer's part of a trace."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._compiler.runner import Runner
from .._graph.trees import each, named
from ..layers import BatchNorm, Dropout, Layer, LayerNorm
from ..layers.recording import Recording
from ._positions import label

Arrays = dict[str, Any]  # each is an array or, at a module's ends, perhaps a dict of them


class LayerTrace(Mapping[str, Any]):
    """One layer's arrays in a `Trace`, by name: `record["dW"]`, or `record.dW`.

    A layer has `input`, `output`, `d_output` and `d_input`, which for a module may be dicts.
    Dropout adds `mask`; batch and layer norm add the `mean` and `var` they used, and `Z_norm`. Each
    parameter is there with its gradient (`W` and `dW`). Where a penalty applies, `dW` includes it
    and `dW_loss` does not. `layer` is the model's layer, and `position` its place.

    `calls` has a record for each time that the layer was called. Unless that was exactly once, the
    layer's own record has only its parameters, and their gradients from all the calls.
    """

    def __init__(
        self, position: str, layer: Layer, arrays: Arrays, calls: list[Arrays] | None = None
    ) -> None:
        self.position, self.layer, self._arrays = position, layer, arrays
        self._label = label(layer)
        self._calls = None if calls is None else [LayerTrace(position, layer, c) for c in calls]

    @property
    def calls(self) -> list[LayerTrace]:
        """A record for each use of the layer, in order."""
        return [self] if self._calls is None else self._calls

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            raise KeyError(self._lacking(name))
        return self._arrays[name]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_arrays", {}):
            raise AttributeError(self._lacking(name) if vars(self) else name)
        return self._arrays[name]

    def _lacking(self, name: str) -> str:
        if self._calls and name in self._calls[0]:
            return f"this layer was called {len(self._calls)} times; use .calls[0].{name} and so on"
        reason = ", as the layer was not called" * (not self.calls)
        return f"this layer's trace has no {name!r}{reason}; it has {list(self._arrays)}"

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._arrays]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def _flat(self) -> dict[str, np.ndarray]:
        """Every array, by how to get at it."""
        flat: dict[str, np.ndarray] = {}
        for i, call in enumerate(self._calls or ()):
            flat |= {f"calls[{i}].{name}": array for name, array in call._flat().items()}
        for name, tree in self.items():
            flat |= {key: array for key, array in named(name, tree).items() if array is not None}
        return flat

    def __repr__(self) -> str:
        shown = (f"{name} {array.shape}\n{array}" for name, array in self._flat().items())
        return "\n".join([f"Layer {self.position}, {self._label}", *shown])


def arrays_of_call(layer: Layer, call: int, graph: Recording, runner: Runner) -> Arrays:
    """In the order in which a reader meets them."""
    symbols = graph.symbols_of(layer, call)
    read = {name: each(lambda x: x and runner.read(x), tree) for name, tree in symbols.items()}
    found = {"input": read["input"]}
    if isinstance(layer, Dropout):  # with p = 0 it draws no mask
        found["mask"] = read.get("mask", np.ones_like(read["input"])) != 0
    if isinstance(layer, BatchNorm | LayerNorm):
        found |= {"mean": read["mean"], "var": read["var"]}
        with np.errstate(all="ignore"):  # the kernels never store it
            found["Z_norm"] = (read["input"] - read["mean"]) / np.sqrt(read["var"] + layer.eps)
    return found | {name: read[name] for name in ("output", "d_output", "d_input") if name in read}
