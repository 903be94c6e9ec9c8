"""A model from a description and its arrays, neither of which is trusted.

Shapes are worked out from the layers' settings and compared with the file's header first. Only
then are weights read and allocated, so the memory used is in proportion to the file's size.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, fields
from typing import Any

import numpy as np

from .._checks import not_negative, whole_number
from .._graph.symbol import Shape
from .._graph.trees import each
from .._train.metrics import name_metrics
from .._train.store import Progress, SetAside, flattened
from ..history import History
from ..layers.parameter import Parameter
from ..losses import as_loss
from ..model import Sequential
from ..optimizers import Optimizer, Schedule, as_optimizer
from ..regularizers import check_regularizer
from ._form import checked_form
from ._format import checksum, require_sound
from ._layer_reader import LayerReader
from ._migration import upgraded
from ._value_reader import require_keys

MOST_MOMENTS = 64
MOST_STEPS = 2**50  # counts pass through doubles, with a seed added


class ModelReader(LayerReader):
    """`shapes` come from the file's header, and `fetch` reads one array."""

    def __init__(
        self,
        shapes: dict[str, Shape],
        fetch: Callable[[str], np.ndarray],
        named: dict[str, Any],
        *,
        pickled: bool,
    ) -> None:
        super().__init__(self._array, named)
        self.shapes, self.fetch, self.pickled = shapes, fetch, pickled
        self.arrays: dict[str, np.ndarray] = {}
        self.weights: dict[str, Parameter] = {}

    def read_into(self, model: Sequential, written: dict[str, Any]) -> Sequential:
        """`model` comes from `__new__`."""
        description = upgraded(written, self._array)
        options = {name: description[name] for name in ("dtype", "backend")}
        seed = whole_number("seed", description["seed"], 0)
        self.seen["model"] = model
        chain, layers = self.layers(description["layers"])
        for place, layer in layers.items():
            for name, parameter in layer._parameters.items() if layer._built else ():
                self._expect(f"{place}.{name}", parameter.shape)
                self.weights[f"{place}.{name}"] = parameter
        Sequential.__init__(model, chain, seed=seed, **options)
        state = self._settings(description)

        built = description["input_shape"] is not None
        if built:
            form = checked_form(model, description, layers, self.pickled)
        elif state["optimizer"] is not None or description["moments"] or description["progress"]:
            raise ValueError("it has been trained, yet has no input_shape")
        moments = self._expect_moments(state["optimizer"], description["moments"])
        averages = {f"averages.{name}": self.weights[name] for name in description["averages"]}
        for name, parameter in averages.items():
            self._expect(name, parameter.shape)
        self._read_weights(written, [*moments, averages], model.dtype if built else None)
        parameters = list(self.weights.values())
        if built:
            model.build_as_saved(*form)
            state["input_shape"] = model.input_shape
            state["progress"] = _progress(description["progress"], list(self.weights))
            state["set_aside"] = tuple(
                SetAside(parameters.index(p), self.arrays[name], np.array(p.value.array))
                for name, p in averages.items()
            )
        state["moments"] = [
            flattened({p: self.arrays[name] for name, p in moment.items()}, parameters, model.dtype)
            for moment in moments
        ]
        model.update_state(**state)
        return model

    def _settings(self, description: dict[str, Any]) -> dict[str, Any]:
        """The fields of the model's `State` that do not depend on its weights."""
        loss, optimizer, regularizer = (
            self.value(description[name], name) for name in ("loss", "optimizer", "regularizer")
        )
        optimizer = None if optimizer is None else as_optimizer(optimizer)
        if optimizer is not None and isinstance(optimizer.lr, Schedule):
            np.array(astuple(optimizer.lr), float)  # its settings may overflow
        metrics = {n: self.value(m, f"metrics.{n}") for n, m in description["metrics"].items()}
        recorded, history = description["history"], History()
        for name, values in recorded["values"].items():
            history[name] = list(self.value(values, f"history.{name}"))
        for name in ("best_epoch", "stopped_epoch"):
            if recorded[name] is not None:
                setattr(history, name, whole_number(name, recorded[name], 0))
        history._measured_on = tuple(recorded.get("measured_on", ()))
        names = {key: description[key] for key in ("input_names", "output_names")}
        return {
            "loss": None if loss is None else as_loss(loss),
            "optimizer": optimizer,
            "regularizer": check_regularizer("regularizer", regularizer),
            "metrics": name_metrics(metrics),
            "history": history,
            **{key: each(_column_names, listed) for key, listed in names.items()},
        }

    def _expect_moments(
        self, optimizer: Optimizer | None, count: Any
    ) -> list[dict[str, Parameter]]:
        """For each moment, the parameters by the name of their array."""
        kept = 0 if optimizer is None else optimizer.moments
        count = whole_number("moments", count, 0)
        if count > MOST_MOMENTS or (count != kept and not self.pickled):
            raise ValueError(f"it has {count} moments, and its optimizer keeps {kept}")
        learned = {name: p for name, p in self.weights.items() if p.learned}
        moments = [{f"moments.{i}.{name}": p for name, p in learned.items()} for i in range(count)]
        for parameters in moments:
            for name, parameter in parameters.items():
                self._expect(name, parameter.shape)
        return moments

    def _read_weights(
        self, description: dict[str, Any], others: list[dict[str, Parameter]], dtype: Any
    ) -> None:
        """`dtype` is None for a model that is not built, whose layers may come from any other."""
        names = [name for group in (self.weights, *others) for name in group]
        if unused := set(self.shapes) - {*names, *self.arrays}:
            raise ValueError(f"the array {min(unused)} belongs to no layer")
        for name in names:
            array = self._array(name)
            if array.dtype.kind != "f" or (dtype is not None and array.dtype != dtype):
                raise ValueError(f"{name} holds {array.dtype}, not {description['dtype']}")
            if not self.pickled:
                require_sound(name, array)
        if "checksum" in description and description["checksum"] != checksum(
            description, self.arrays
        ):
            raise ValueError("its checksum is wrong, so it has changed since it was written")
        for name, parameter in self.weights.items():
            parameter.current = self.arrays[name]

    def _expect(self, name: str, shape: Shape) -> None:
        if name not in self.shapes:
            raise ValueError(f"the array {name} is missing")
        if self.shapes[name] != shape:
            raise ValueError(f"{name} has shape {self.shapes[name]}, but its layer needs {shape}")

    def _array(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            self._expect(name, self.shapes.get(name, ()))
            self.arrays[name] = self.fetch(name)
        return self.arrays[name]


def _column_names(listed: Any) -> tuple[str, ...] | None:
    return None if listed is None else tuple(map(str, listed))


def _progress(data: dict[str, Any], parameters: list[str]) -> Progress:
    require_keys("progress", data, {field.name for field in fields(Progress)})
    counts = {
        k: whole_number(k, n, 0) for k, n in data.items() if k not in ("rate_scale", "missed")
    }
    missed = {name: whole_number(name, n, 0) for name, n in data["missed"].items()}
    if (
        max(counts.values()) > MOST_STEPS
        or max(missed.values(), default=0) > counts["moment_steps"]
        or counts["schedule_start"] > counts["steps"]
    ):
        raise ValueError("it counts more steps than can have been taken")
    return Progress(
        **counts,
        rate_scale=not_negative("rate_scale", data["rate_scale"]),
        missed=tuple(missed.get(name, 0) for name in parameters) if missed else (),
    )
