"""Notices the slips that would leave a user's layer silently untrained."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._graph.symbol import Symbol
from .state import Observer, notes_on

__all__: list[str] = []  # nothing here is public

MOST_SKIPS = 50  # a gradient that is set only now and then must be set once in so many passes


class Watch:
    """Runs a layer's passes, and notices weights that would silently stay as they are."""

    def __init__(self, layer: Any) -> None:
        self.layer, self.observer = layer, Observer(layer)
        # In the graph this stands for all the layer's parameters, whose gradients it sets itself.
        self.weights = Symbol(())
        self.weights.array = np.zeros(())
        self.slip: str | None = None
        self.undeclared: str | None = None
        self.skips = dict.fromkeys(layer._parameters, 0)  # of gradients that were never set yet
        self.suspicious = _may_have_undeclared_weights(layer)
        self.before: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # each array, and a copy

    def forward(self, rows: int, run: Callable[[], Any]) -> Any:
        notes = notes_on(self.layer)
        notes.rows, notes.passes = rows, notes.passes + 1
        arrays = _float_arrays(vars(self.layer)) if self.suspicious else {}
        self.before = {name: (array, array.copy()) for name, array in arrays.items()}
        return self.observer.run(run)

    def backward(self, dy: np.ndarray) -> Any:
        layer = self.layer
        for name, gradient in layer.gradients.items():
            gradient[...], layer._parameters[name].gradient_seen = 0, False
        result = self.observer.run(layer.backward, dy)
        self.undeclared = self._undeclared() if layer.trainable else None
        self.slip = self.undeclared or (self._unset_gradient() if layer.trainable else None)
        return result

    def require_learning(self) -> None:
        if self.slip:
            raise ValueError(self.slip)

    def _unset_gradient(self) -> str | None:
        kind = type(self.layer)
        mentioned = _names_in_methods(kind.__mro__)
        for name in list(self.skips):
            parameter = self.layer._parameters[name]
            if parameter.gradient_seen or np.any(parameter.gradient.array):
                del self.skips[name]
                continue
            self.skips[name] += 1
            if self.skips[name] >= (MOST_SKIPS if f"d{name}" in mentioned else 1):
                return (
                    f"{kind.__name__}.backward did not set self.d{name}, so {name} would never "
                    f"learn. Assign its gradient to self.d{name}, or zeros to hold it fixed"
                )
        return None

    def _undeclared(self) -> str | None:
        """Looks for an array that both passes left alone, although it was given a gradient."""
        arrays = _float_arrays(vars(self.layer)) if self.before else {}

        def is_as_before(name: str) -> bool:
            array, values = self.before.get(name, (None, np.zeros(0)))
            return arrays.get(name) is array and np.array_equal(arrays[name], values)

        for name in self.before:
            computed = (key for key in _gradient_names(name) if key in arrays)
            is_given = any(arrays[key].any() and not is_as_before(key) for key in computed)
            if is_given and is_as_before(name):
                return (
                    f"{type(self.layer).__name__} computes a gradient for {name}, but nothing "
                    f"would update it. In its own build, declare it with self.add_parameter("
                    f"{name.rpartition('.')[2]!r}, initial), and in backward assign its gradient"
                )
        self.suspicious &= notes_on(self.layer).passes < MOST_SKIPS
        return None


def _may_have_undeclared_weights(layer: Any) -> bool:
    """Whether the layer may be one that computes gradients for plain attributes."""
    mentioned = _names_in_methods(type(layer).__mro__)
    return any(
        not mentioned.isdisjoint(_gradient_names(name)) or "grads" in mentioned or "." in name
        for name in _float_arrays(vars(layer))
    )


def _gradient_names(name: str) -> list[str]:
    return [f"d{name}", f"d_{name}", f"grad_{name}", f"grad{name}", f"{name}_grad", f"grads {name}"]


def _float_arrays(attributes: dict[str, Any]) -> dict[str, np.ndarray]:
    """By name. Some courses keep them in two dicts, `params` and `grads`."""
    found = dict(attributes)
    for holder, prefix in (("params", ""), ("grads", "grads ")):
        if isinstance(inner := attributes.get(holder), dict):
            found |= {f"{prefix}{key}": value for key, value in inner.items()}
    for name, value in attributes.items():  # a layer within it, which the model does not see
        for part in value if isinstance(value, list | tuple) else [value]:
            if hasattr(type(part), "add_parameter") and not part._guard and part.trainable:
                found |= {f"{name}.{key}": array for key, array in part.parameters.items()}
                found |= {f"d{name}.{key}": array for key, array in part.gradients.items()}
    return {k: v for k, v in found.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"}


@lru_cache(256)
def _names_in_methods(classes: tuple[type, ...]) -> frozenset[str]:
    """The attributes that the code mentions. An overridden method counts if it is called."""
    names, defined = set[str](), set[str]()
    for base in classes:
        for name, member in vars(base).items():
            if inspect.isfunction(member) and (name not in defined or name in names):
                names.update(inspect.unwrap(member).__code__.co_names)
        defined.update(vars(base))
    return frozenset(names)
