"""A model as the bytes of a safetensors file: a description in JSON, and arrays by name."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy

from .._train.learner import State
from .._train.statistics import still_in_place
from .._version import __version__
from ..layers import Inception, Layer
from ..layers.base import BuiltIn
from ..layers.branches import Branching
from ..layers.caches import attributes_to_store
from ..layers.chain import walk
from ..layers.state import ABSENT
from ..losses import without_batch
from ..model import Sequential
from ._format import (
    FORMAT_VERSION,
    METADATA_KEY,
    checksum,
    is_built_in,
    placed,
    require_sound,
)
from ._values import ValueWriter


def serialize(model: Sequential, *, pickling: bool) -> tuple[bytes, dict[str, Any]]:
    """The file's bytes, and the users' objects that it names."""
    writer = _ModelWriter(pickling)
    state = model.get_state()
    description = writer.model(model, state)
    if model.get_state().progress.steps != state.progress.steps:
        raise RuntimeError("another thread trained the model while it was being saved or copied")
    description["checksum"] = checksum(description, writer.arrays)
    metadata = {METADATA_KEY: json.dumps(description, allow_nan=False)}
    return safetensors.numpy.save(writer.arrays, metadata), writer.named


class _ModelWriter(ValueWriter):
    def model(self, model: Sequential, state: State) -> dict[str, Any]:
        for place, layer in placed(model.layers):
            self.remember(layer, place)
        history = state.history
        users = [layer for layer in walk(model.layers) if not is_built_in(layer)]
        stored = attributes_to_store(users, model.dtype)
        self.stored = dict(zip(map(id, users), stored, strict=True))
        description = {
            "format_version": FORMAT_VERSION,
            "written_by": f"fastnn {__version__}",
            "seed": model.seed,
            "dtype": model.dtype.name,
            "backend": model.backend,
            "input_shape": state.input_shape,
            "input_names": state.input_names,
            "output_names": state.output_names,
            "layers": self._chain(model.layers, "layers"),
            "loss": self.setting(without_batch(state.loss), "loss"),
            "optimizer": self.setting(state.optimizer, "optimizer"),
            "regularizer": self.setting(state.regularizer, "regularizer"),
            "metrics": {n: self.setting(m, f"metrics.{n}") for n, m in state.metrics.items()},
            "history": {
                "values": {name: self._series(name, values) for name, values in history.items()},
                "best_epoch": history.best_epoch,
                "stopped_epoch": history.stopped_epoch,
                "measured_on": history._measured_on,
            },
            **self._training_state(model, state),
            "custom": self.required,
        }
        return json.loads(json.dumps(description))  # as a reader will see it, for the checksum

    def _series(self, name: str, values: list[Any]) -> Any:
        """A callback may have recorded anything. NumPy's numbers would each become an array."""
        plain = [value.item() if isinstance(value, np.generic) else value for value in values]
        return self.value(plain, f"history.{name}")

    def _training_state(self, model: Sequential, state: State) -> dict[str, Any]:
        if state.input_shape is None:
            return {"progress": None, "moments": 0, "averages": []}
        named = {
            f"{place}.{name}": parameter
            for place, layer in placed(model.layers)
            for name, parameter in layer._parameters.items()
        }
        for number, flat in enumerate(state.moments):
            for name, parameter in named.items():
                if parameter.learned:
                    self._weights(f"moments.{number}.{name}", parameter.within(flat).array)
        names, averages = list(named), []
        for position, average, _ in still_in_place(state.set_aside, list(named.values())):
            averages.append(names[position])
            self._weights(f"averages.{names[position]}", average)
        missed = {name: n for name, n in zip(names, state.progress.missed, strict=False) if n}
        progress = asdict(state.progress) | {"missed": missed}
        return {"progress": progress, "moments": len(state.moments), "averages": averages}

    def _chain(self, chain: Sequence[Layer], prefix: str) -> list[dict[str, Any]]:
        return [self._layer(layer, f"{prefix}.{i}") for i, layer in enumerate(chain)]

    def _layer(self, layer: Layer, place: str) -> dict[str, Any]:
        kind, ours = type(layer), is_built_in(layer)
        entry: dict[str, Any] = {"class": kind.__name__} if ours else {}
        entry["settings"] = {
            name: self.setting(getattr(layer, name), f"{place}.{name}") for name in kind._checks
        }
        if kind is Inception:
            entry["shown_as"] = repr(layer)
        if not ours:
            entry |= self._users_part(layer, place)
        if isinstance(layer, Branching):
            entry["branches"] = [
                self._chain(branch, f"{place}.branches.{number}")
                for number, branch in enumerate(layer.branches)
            ]
        # A layer taken from a trained model has weights even while its new model is not built.
        if layer._built and (layer._parameters or not isinstance(layer, BuiltIn)):
            entry |= {"input_shape": layer.input_shape, "output_shape": layer.output_shape}
            for name in layer._parameters:
                self._weights(f"{place}.{name}", getattr(layer, name))
        return entry

    def _users_part(self, layer: Layer, place: str) -> dict[str, Any]:
        own, start = self.stored[id(layer)]
        part = {"custom": self.name(type(layer), place), "attributes": self.attributes(own, place)}
        # Each is a path and then its value, if it had one.
        listed = [[path] if value is ABSENT else [path, value] for path, value in start.items()]
        part["start"] = self.value(listed, f"{place}.start")
        if not isinstance(layer, BuiltIn):
            declared = layer._parameters
            part["parameters"] = {
                name: {"penalized": bool(p.penalized)} for name, p in declared.items()
            }
            for name, parameter in declared.items():  # `reset` goes back to these
                self._weights(f"initial.{place}.{name}", parameter.initial)
        return part

    def _weights(self, name: str, array: Any) -> None:
        # safetensors ignores strides, and the engine's arrays are transposed, padded views.
        self.arrays[name] = np.array(array, order="C")
        if not self.pickling:
            try:
                require_sound(name, self.arrays[name])
            except ValueError as error:
                raise ValueError(f"the model was not saved, because {error}") from None
