"""How a model runs a layer that a user wrote in NumPy, and the slips that it looks out for."""

from __future__ import annotations

import copy
import inspect
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .._engine import steps
from .._engine.program import Buffer, Memory, Program, Shape
from .state import NOTES, Observer, notes_on

if TYPE_CHECKING:
    from .base import Layer

__all__: list[str] = []  # nothing here is public

BUILDING, TRAINING, INFERRING = range(3)  # what a layer's random stream is for
MOST_SKIPS = 50  # a gradient that is set only now and then must be set once in so many passes


def plan_shapes(layer: Layer, shape: Shape) -> Shape:
    """Has the layer declare its parameters, and learns its output's shape from rows of zeros."""
    _start_stream(layer, BUILDING)
    layer.build(shape)
    with np.errstate(all="ignore"):
        out = _one_array(layer, "forward", call_forward(layer, np.zeros((2, *shape)), False, 0))
    if out.ndim < 2 or len(out) != 2 or out.size == 0:
        raise ValueError(
            f"forward must return an array with a row for each input row, but for shape "
            f"{(2, *shape)} it returned {out.shape}"
        )
    return out.shape[1:]


def call_forward(layer: Layer, x: np.ndarray, training: bool, count: int) -> Any:
    """`count` picks the numbers that `layer.rng` gives in this pass."""
    _start_stream(layer, TRAINING if training else INFERRING, count)
    return layer.forward(x, training) if _takes(type(layer).forward, 2) else layer.forward(x)  # type: ignore[call-arg]


def for_inference(layer: Layer) -> Layer:
    """A shallow copy. Predictions may overlap, or fall between a forward and a backward pass."""
    twin = copy.copy(layer)
    vars(twin)[NOTES] = copy.copy(notes_on(layer))
    return twin


def record_forward(layer: Layer, program: Program, x: Buffer) -> Buffer:
    assert layer.output_shape is not None
    y = Buffer(layer.output_shape)
    training = program.training and not program.measuring
    watch = program.watches[id(layer)] = Watch(layer)

    def run(memory: Memory) -> None:
        batch, notes = memory.read(x), notes_on(layer)
        if training:
            out = watch.forward(batch, int(memory.step[steps.COUNT]))
        else:
            notes.inferences += 1
            runs = layer if program.keep_all else for_inference(layer)
            out = call_forward(runs, batch, False, notes.inferences)
        out = checked_result(layer, "forward", out, (len(batch), *y.shape))
        program.blame_if_not_finite(f"{type(layer).__name__}.forward", [out], memory, x)
        memory.write(y, out)

    program.python(run, x, y)
    program.has_users_pass = True
    return y


def record_backward(layer: Layer, program: Program, dy: Buffer, dx: Buffer | None) -> None:
    """`dx` is None where nothing needs the input's gradient."""
    if not _takes(type(layer).backward, 1):
        raise TypeError(
            f"{type(layer).__name__}.backward must take (self, dy) alone; keep whatever else it "
            "needs on self, in forward"
        )
    watch = program.watches[id(layer)]

    def run(memory: Memory) -> None:
        batch = memory.read(dy)
        result, given = watch.backward(batch), list(layer.gradients.values())
        if dx is not None:
            given.append(checked_result(layer, "backward", result, (len(batch), *dx.shape)))
            memory.write(dx, given[-1])
        program.blame_if_not_finite(f"{type(layer).__name__}.backward", given, memory, dy)
        if not program.keep_all:  # by hand, the user may see to the update
            watch.require_learning()

    program.python(run, dy, dx)


def has_undeclared_weights(layer: Layer) -> bool:
    """Whether the layer may be one that computes gradients for plain attributes."""
    mentioned = _names_in_methods(type(layer).__mro__)
    return any(
        not mentioned.isdisjoint(_gradient_names(name)) or "grads" in mentioned or "." in name
        for name in _float_arrays(vars(layer))
    )


def checked_result(layer: Layer, method: str, result: Any, shape: Shape) -> np.ndarray:
    array = _one_array(layer, method, result)
    if array.shape != shape:
        got = "None" if result is None else f"shape {array.shape}"
        raise ValueError(f"{type(layer).__name__}.{method} returned {got}; expected {shape}")
    return array


class Watch:
    """Runs a layer's passes, and notices weights that would silently stay as they are."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.observer = layer, Observer(layer)
        self.slip: str | None = None
        self.undeclared: str | None = None
        self.skips = dict.fromkeys(layer.parameters, 0)  # of gradients that were never set yet
        self.suspicious = has_undeclared_weights(layer)
        self.before: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # each array, and a copy

    def forward(self, x: np.ndarray, count: int) -> Any:
        notes = notes_on(self.layer)
        notes.rows, notes.passes = len(x), notes.passes + 1
        arrays = _float_arrays(vars(self.layer)) if self.suspicious else {}
        self.before = {name: (array, array.copy()) for name, array in arrays.items()}
        return self.observer.run(call_forward, self.layer, x, True, count)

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


@lru_cache(256)
def _takes(method: Any, count: int) -> bool:
    try:
        inspect.signature(method).bind(*range(1 + count))
    except TypeError:
        return False
    return True


def _one_array(layer: Layer, method: str, result: Any) -> np.ndarray:
    if isinstance(result, tuple):
        rest = "what backward needs on self" if method == "forward" else "gradients in self.dW"
        raise TypeError(
            f"{type(layer).__name__}.{method} returned a tuple. Return the one array, and keep "
            f"{rest} and the like"
        )
    return np.asarray(result)


def _start_stream(layer: Layer, *purpose: int) -> None:
    """Only the seed is set here, as most layers never ask for a generator."""
    if (notes := notes_on(layer)).seed is not None:
        notes.stream = steps.stream_seed(notes.seed, *purpose)
