"""A model as the bytes of a safetensors file: a description in JSON, and arrays by name."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy

from .._train.learner import State
from .._train.loss_calls import without_batch
from .._train.statistics import still_in_place
from .._version import __version__
from ..layers import Inception, Layer, Module
from ..layers.branches import Branching
from ..layers.built_in import BuiltIn
from ..layers.caches import attributes_to_store
from ..layers.parameter import Parameter
from ..layers.state import ABSENT
from ..losses import RowLoss
from ..model import Sequential
from ._format import (
    FORMAT_VERSION,
    METADATA_KEY,
    checksum,
    is_built_in,
    placed,
    require_sound,
)
from ._value_writer import ValueWriter, cannot_follow


def serialize(model: Sequential, *, pickling: bool) -> tuple[bytes, dict[str, Any]]:
    """The file's bytes, and the users' objects that it names."""
    description, arrays, named = describe(model, pickling=pickling)
    description["checksum"] = checksum(description, arrays)
    metadata = {METADATA_KEY: json.dumps(description, allow_nan=False)}
    return safetensors.numpy.save(arrays, metadata), named


def describe(model: Sequential, *, pickling: bool) -> tuple[dict, dict[str, np.ndarray], dict]:
    """The description, the arrays, and the users' objects that it names."""
    writer = _ModelWriter(pickling)
    state = model.get_state()
    description = writer.model(model, state)
    if model.get_state().progress.steps != state.progress.steps:
        raise RuntimeError("another thread trained the model while it was being saved or copied")
    return description, writer.arrays, writer.named


def _has_attributes(layer: Layer) -> bool:
    return isinstance(layer, Module) or not is_built_in(layer)


class _ModelWriter(ValueWriter):
    def model(self, model: Sequential, state: State) -> dict[str, Any]:
        self.layers = placed(model.layers)
        for place, layer in self.layers.items():
            self.remember(layer, place)
        self.remember(model, "model")
        self.ids = {id(model), *map(id, self.layers.values())}
        history = state.history
        users = [layer for layer in self.layers.values() if _has_attributes(layer)]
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
            "loss": self._loss(state.loss),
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
        if state.input_shape and any(isinstance(layer, Module) for layer in users):
            description |= {"output_shape": model.output_shape, "rows": model.planned_rows}
        return json.loads(json.dumps(description))  # as a reader will see it, for the checksum

    @contextmanager
    def _following_layers(self, wanted: bool) -> Iterator[None]:
        """For code that is recorded, where another model's layer would pass for a constant."""
        self.own_layers = self.ids if wanted else set()
        yield
        self.own_layers = set()

    def _loss(self, loss: Any) -> Any:
        with self._following_layers(isinstance(loss, RowLoss)):
            return self.setting(without_batch(loss), "loss")

    def _series(self, name: str, values: list[Any]) -> Any:
        """A callback may have recorded anything. NumPy's numbers would each become an array."""
        plain = [value.item() if isinstance(value, np.generic) else value for value in values]
        return self.value(plain, f"history.{name}")

    def _training_state(self, model: Sequential, state: State) -> dict[str, Any]:
        if state.input_shape is None:
            return {"progress": None, "moments": 0, "averages": []}
        named = {
            f"{place}.{name}": parameter
            for place, layer in self.layers.items()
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
        if self.layers.get(place) is not layer:
            return self.value(layer, place)  # it is shared, and stored where it was first met
        kind, ours = type(layer), is_built_in(layer)
        entry: dict[str, Any] = {"class": kind.__name__} if ours else {}
        entry["settings"] = {
            name: self.setting(getattr(layer, name), f"{place}.{name}") for name in kind._checks
        }
        if kind is Inception:
            entry["shown_as"] = repr(layer)
        if not ours:
            entry["custom"] = self.name(kind, place)
        if _has_attributes(layer):
            entry |= self._own_part(layer, place)
        if isinstance(layer, Module):
            entry["sublayers"] = {
                path: self._layer(inner, f"{place}.sublayers.{path}")
                for path, inner in layer._named_sublayers().items()
            }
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

    def _own_part(self, layer: Layer, place: str) -> dict[str, Any]:
        own, start = self.stored[id(layer)]
        with self._following_layers(isinstance(layer, Module)):
            if self.is_tied(type(layer).forward):
                raise cannot_follow(f"{type(layer).__name__}.forward")
            part = {"attributes": self.attributes(own, place)}
        # Each is a path and then its value, if it had one.
        listed = [[path] if value is ABSENT else [path, value] for path, value in start.items()]
        part["start"] = self.value(listed, f"{place}.start")
        if not isinstance(layer, BuiltIn):
            part["parameters"] = {
                name: self._declaration(parameter, f"{place}.{name}")
                for name, parameter in layer._parameters.items()
            }
        return part

    def _declaration(self, parameter: Parameter, place: str) -> dict[str, Any]:
        """With what it started from, for `reset` to go back to."""
        options: dict[str, Any] = {"penalized": bool(parameter.penalized)}
        if not parameter.learned:
            options["learned"] = False
        if callable(parameter.initial):
            return options | {
                "init": self.setting(parameter.initial, f"{place}.init"),
                "shape": parameter.shape,
            }
        self._weights(f"initial.{place}", parameter.initial)
        return options

    def _weights(self, name: str, array: Any) -> None:
        # safetensors ignores strides, and the engine's arrays are transposed, padded views.
        self.arrays[name] = np.array(array, order="C")
        if not self.pickling:
            try:
                require_sound(name, self.arrays[name])
            except ValueError as error:
                raise ValueError(f"the model was not saved, because {error}") from None
