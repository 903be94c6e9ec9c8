"""The base class of all layers, which is also how you write your own."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._checks import flag, whole_number
from .._graph.symbol import Shape, Symbol
from .._graph.trees import Tree
from .._tensors.scope import recording_into
from ..initializers import as_initializer, check_initializer
from . import calling, handwritten
from .parameter import Parameter
from .recording import Recording
from .state import notes_on

__all__ = ["Layer"]


class Layer:
    """Subclass this and write `forward` and `backward` in NumPy; built-in neighbours stay native.

    Declare parameters with `add_parameter`, in `__init__` or in `build`. A parameter named `w` is
    then `self.w`, and `backward` assigns its gradient to `self.dw`. Assigning to a parameter, or
    writing into it, changes the model. With `trainable=False`, training leaves the layer alone.

    Draw random numbers from `self.rng`, a NumPy generator that follows the model's seed.
    """

    trainable: bool
    input_shape: Shape | None
    output_shape: Shape | None

    # How each setting is checked when it is assigned, and which ones fix shapes.
    _checks: ClassVar[dict[str, Callable[[str, Any], Any]]] = {"trainable": flag}
    _structural: ClassVar[tuple[str, ...]] = ()
    _is_handwritten: ClassVar[bool] = True  # so it runs in Python; the others are recorded as ops
    _takes_sequences: ClassVar[bool] = False
    _has_weights: ClassVar[bool] = False  # whether a built-in layer of this kind declares any

    _parameters: dict[str, Parameter]
    _guard: Any  # that of the model which owns the layer
    _built: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # Here rather than in __init__, so that a subclass need not call that.
        layer = super().__new__(cls)
        vars(layer).update(_parameters={}, _guard=None, _built=False, trainable=True)
        vars(layer).update(input_shape=None, output_shape=None)
        return layer

    def __init__(self, *, trainable: bool = True) -> None:
        self.trainable = trainable

    def build(self, input_shape: Shape) -> None:
        """Called with the shape of one input row before first use. Declare parameters here."""

    def forward(self, *args: Any, **options: Any) -> Any:
        """Write it as `forward(self, x, training)`, and return the output for that batch.

        Keep on `self` whatever `backward` needs.
        `predict` and `evaluate` call this on a shallow copy, so what they keep is thrown away.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x, training)")

    def backward(self, dy: np.ndarray) -> np.ndarray:
        """Given the output's gradient, sets the parameters' gradients and returns the input's."""
        raise NotImplementedError(f"{type(self).__name__} must define backward(self, dy)")

    def add_parameter(
        self, name: str, initial: Any, shape: Any = None, *, penalized: bool = False
    ) -> None:
        """Declares a learned array. Regularizers and weight decay reach it only if `penalized`.

        `initial` is its first value. With a `shape`, it may instead be an initializer, such as
        `He()` or "xavier", which draws from the model's seed.
        """
        self._add(name, initial, shape, penalized, learned=True)

    def _add(self, name: str, initial: Any, shape: Any, penalized: bool, learned: bool) -> None:
        if self._built or recording_into():
            raise RuntimeError("parameters must be declared in __init__ or build")
        if name in vars(self) and vars(self)[name] is None:
            del vars(self)[name]
        if not name.isidentifier() or hasattr(type(self), name) or name in vars(self):
            raise ValueError(f"{name!r} cannot name a parameter: it is taken or not an identifier")
        initial, shape = _checked_start(name, initial, shape)
        if self._is_handwritten:
            vars(self).pop("d" + name, None)  # a placeholder, which would hide the gradient
        self._parameters[name] = Parameter(name, shape, initial, penalized, learned, False)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The learned arrays by name. They are views: writing into them changes the model."""
        return {name: getattr(self, name) for name, p in self._parameters.items() if p.learned}

    @property
    def gradients(self) -> dict[str, np.ndarray]:
        """Their gradients from the last backward pass, by the same names."""
        return {name: getattr(self, "d" + name) for name in self.parameters}

    def __call__(self, x: Any, training: bool | None = None) -> Any:
        """The output for a tensor, in a module's `forward`; or once built, for a plain array.

        `training` is that of the module around the call, and otherwise false.
        """
        return calling.call_layer(self, x, training)

    def __getattr__(self, name: str) -> Any:
        if isinstance(getattr(type(self), name, None), property):  # it has raised AttributeError
            return object.__getattribute__(self, name)
        parameter, is_gradient = self._find(name)
        if parameter is not None and not is_gradient and (graph := recording_into()):
            return calling.read_parameter(self, name, graph)
        if parameter is not None and (array := parameter.array(is_gradient)) is not None:
            parameter.gradient_seen |= is_gradient
            return array
        if name == "rng" and recording_into():
            raise TypeError("forward is recorded once; draw with fastnn.functional.normal_like(x)")
        if name == "rng" and (notes := notes_on(self)).stream is not None:
            notes.stream = np.random.default_rng(notes.stream)
            return notes.stream
        hint = "" if self._built else "; parameters exist once the model is built or fitted"
        if name == "training":
            hint = "; to know the mode, write forward(self, x, training)"
        if name == "rng":
            hint = "; a model gives one to build and forward. Outside a model, assign your own"
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        if self._built and name in ("input_shape", "output_shape"):
            raise AttributeError(f"{name} is fixed once the model is built; make a new model")
        parameter, is_gradient = self._find(name)
        if parameter is None and name not in self._checks:
            for known in self._parameters if self._is_handwritten else ():  # it would not learn
                if name.lower() == f"d{known}".lower():
                    raise AttributeError(f"the gradient of {known} goes in d{known}, not in {name}")
            return super().__setattr__(name, value)
        if parameter is not None and not is_gradient and (graph := recording_into()):
            return calling.assign_state(self, name, value, graph)
        what = f"{type(self).__name__}.{name}"
        if self._guard:
            self._guard.allow_change(what)
        if parameter is not None:
            if value is None and not self._built:  # a placeholder, or what add_parameter returns
                return
            array = getattr(self, name)
            array[...] = _checked_values(what, value, array, finite=not is_gradient)
            return
        if self._built and name in self._structural:
            raise AttributeError(f"{what} cannot change once the model is built; make a new model")
        super().__setattr__(name, self._checks[name](what, value))
        if self._guard:
            self._guard.version += 1

    def _find(self, name: str) -> tuple[Parameter | None, bool]:
        if name in self._parameters or not name.startswith("d"):
            return self._parameters.get(name), False
        return self._parameters.get(name[1:]), True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_guard": None}

    def __repr__(self) -> str:
        shown = []
        for name, argument in inspect.signature(type(self).__init__).parameters.items():
            value = vars(self).get(name, argument.default)
            if isinstance(value, np.ndarray) or value is argument.empty:
                continue
            if argument.default is argument.empty and argument.kind is not argument.KEYWORD_ONLY:
                shown.append(repr(value))
            elif value != argument.default:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    # What follows is how the model drives a layer. Built-in layers and modules replace parts of it.

    def _recorded(self, x: Tree[Symbol], recording: Recording) -> Tree[Symbol]:
        if isinstance(x, dict):
            raise ValueError(f"it takes one array; only a Module takes a dict, as of {list(x)}")
        return recording.call(self, x, lambda: self._formula(x, recording))

    def _prepare(self, shape: Any, recording: Recording, is_new: bool) -> None:
        """Declares the parameters if the layer `is_new` to the planning, or checks the shape."""
        if is_new and not (self._built and self._parameters):
            vars(self)["output_shape"] = handwritten.plan_shapes(self, shape)
        elif shape[len(shape) > 1 :] != (self.input_shape or ())[len(shape) > 1 :]:  # any length
            raise ValueError(f"its weights are for inputs of shape {self.input_shape}")

    def _formula(self, x: Symbol, recording: Recording) -> Symbol:
        """Records the ops that give the output. Their gradient rules are the backward pass."""
        return handwritten.record(self, x, recording)

    def _learned(self, recording: Recording, even_if_frozen: bool) -> dict[Symbol, list[Symbol]]:
        """The symbols that need a gradient. Each has the one to hold it, then any it stands for."""
        learned = [p for p in self._parameters.values() if p.learned]
        if not (self.trainable or even_if_frozen):
            return {}
        if (watch := recording.watches.get(id(self))) is None:
            return {p.value: [p.gradient] for p in learned}
        learns = learned or watch.suspicious or even_if_frozen
        return {watch.weights: [watch.weights, *(p.gradient for p in learned)]} if learns else {}

    def _sublayers(self) -> tuple[Layer, ...]:
        return ()


def _checked_start(name: str, initial: Any, shape: Any) -> tuple[Any, Shape]:
    sizes = None if shape is None else shape if np.iterable(shape) else [shape]
    sizes = sizes and tuple(whole_number("each size in shape", size) for size in sizes)
    if isinstance(initial, str) or callable(initial):
        if sizes is None:
            raise TypeError(f"an initializer needs a shape: ({name!r}, {initial!r}, shape=(3, 4))")
        return as_initializer(check_initializer("initial", initial)), tuple(sizes)
    values = np.array(initial if sizes is None else np.broadcast_to(initial, sizes), np.float64)
    if values.size == 0:
        raise ValueError(f"parameter {name} is empty")
    return values, values.shape


def _checked_values(what: str, value: Any, like: np.ndarray, finite: bool) -> np.ndarray:
    value = np.asarray(value)
    if value.shape != like.shape:
        raise ValueError(f"{what} has shape {like.shape}, but the new value has {value.shape}")
    if value.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {value.dtype}")
    if finite and not np.all(np.abs(value) <= np.finfo(like.dtype).max):
        raise ValueError(f"the new value of {what} holds NaN or is too large for {like.dtype}")
    return value
