"""The base class of all layers, which is also how you write your own."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np

from .._checks import flag
from .._graph.tensor import Shape, Tensor
from .._habits import explaining
from . import handwritten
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

    def forward(self, x: np.ndarray, training: bool) -> np.ndarray:
        """Returns the output for a batch. Keep on `self` whatever `backward` needs.

        `predict` and `evaluate` call this on a shallow copy, so what they keep is thrown away.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x, training)")

    def backward(self, dy: np.ndarray) -> np.ndarray:
        """Given the output's gradient, sets the parameters' gradients and returns the input's."""
        raise NotImplementedError(f"{type(self).__name__} must define backward(self, dy)")

    def add_parameter(self, name: str, initial: Any, *, penalized: bool = False) -> None:
        """Declares a learned array. Regularizers and weight decay reach it only if `penalized`."""
        if self._built:
            raise RuntimeError("parameters must be declared in __init__ or build")
        if name in vars(self) and vars(self)[name] is None:
            del vars(self)[name]
        if not name.isidentifier() or hasattr(type(self), name) or name in vars(self):
            raise ValueError(f"{name!r} cannot name a parameter: it is taken or not an identifier")
        initial = np.array(initial, dtype=np.float64)
        if initial.size == 0:
            raise ValueError(f"parameter {name} is empty")
        vars(self).pop("d" + name, None)  # a placeholder, which would hide the gradient
        self._parameters[name] = Parameter(name, initial.shape, initial, penalized, True)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The learned arrays by name. They are views: writing into them changes the model."""
        return {name: getattr(self, name) for name, p in self._parameters.items() if p.learned}

    @property
    def gradients(self) -> dict[str, np.ndarray]:
        """Their gradients from the last backward pass, by the same names."""
        return {name: getattr(self, "d" + name) for name in self.parameters}

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"a layer is not called; run it in a model: Sequential([{self!r}]).predict")

    def __getattr__(self, name: str) -> Any:
        parameter, is_gradient = self._find(name)
        if parameter is not None and (array := parameter.array(is_gradient)) is not None:
            parameter.gradient_seen |= is_gradient
            return array
        if name == "rng" and (notes := notes_on(self)).stream is not None:
            notes.stream = np.random.default_rng(notes.stream)
            return notes.stream
        hint = "" if self._built else "; parameters exist once the model is built or fitted"
        if name == "rng":
            hint = "; a model gives one to build and forward. Outside a model, assign your own"
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        if self._built and name in ("input_shape", "output_shape"):
            raise AttributeError(f"{name} is fixed once the model is built; make a new model")
        parameter, is_gradient = self._find(name)
        if parameter is None and name not in self._checks:
            for known in self._parameters:  # or the layer would silently learn nothing
                if name.lower() == f"d{known}".lower():
                    raise AttributeError(f"the gradient of {known} goes in d{known}, not in {name}")
            return super().__setattr__(name, value)
        what = f"{type(self).__name__}.{name}"
        if self._guard:
            self._guard.allow_change(what)
        if parameter is not None:
            if is_gradient and value is None and not self._built:  # a placeholder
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
            if argument.default is argument.empty:
                shown.append(repr(value))
            elif value != argument.default:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    # What follows is how the model drives a layer. Built-in layers replace these three.

    def _plan_shapes(self, shape: Shape) -> Shape:
        """Declares the parameters for this input and returns the output's shape."""
        return handwritten.plan_shapes(self, shape)

    def _formula(self, x: Tensor, recording: Recording) -> Tensor:
        """Records the ops that give the output. Their gradient rules are the backward pass."""
        return handwritten.record(self, x, recording)

    def _learned(self, recording: Recording, even_if_frozen: bool) -> dict[Tensor, Tensor]:
        """The tensors that need a gradient, each with the tensor that is to hold it."""
        watch = recording.watches[id(self)]
        learns = self.trainable and (self._parameters or watch.suspicious)
        return {watch.weights: watch.weights} if learns or even_if_frozen else {}

    def _sublayers(self) -> tuple[Layer, ...]:
        return ()


def _checked_values(what: str, value: Any, like: np.ndarray, finite: bool) -> np.ndarray:
    value = np.asarray(value)
    if value.shape != like.shape:
        raise ValueError(f"{what} has shape {like.shape}, but the new value has {value.shape}")
    if value.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {value.dtype}")
    if finite and not np.all(np.abs(value) <= np.finfo(like.dtype).max):
        raise ValueError(f"the new value of {what} holds NaN or is too large for {like.dtype}")
    return value


class BuiltIn(Layer):
    """A layer that states its forward formula in ops, and may declare parameters for it."""

    def __init_subclass__(cls) -> None:
        if overridden := {"build", "forward", "backward"} & set(vars(cls)):
            raise TypeError(
                f"{cls.__name__}.{min(overridden)} would never run, because built-in layers run as "
                "kernels; subclass fastnn.Layer instead"
            )
        cls._checks = {**super(cls, cls)._checks, **cls._checks}  # type: ignore[misc]
        surplus = " (a layer learns the size of its input from the data)"
        if "__init__" in vars(cls) or cls.__init__ is Layer.__init__:
            cls.__init__ = explaining(cls.__init__, surplus)  # type: ignore[method-assign]

    def build(self, input_shape: Shape) -> None:
        raise TypeError(f"built-in layers run in a model: use Sequential([{self!r}]).build(shape)")

    def forward(self, x: np.ndarray, training: bool = False) -> np.ndarray:
        raise TypeError(f"built-in layers run in a model: use Sequential([{self!r}]).forward(x)")

    def backward(self, dy: np.ndarray) -> np.ndarray:
        raise TypeError(f"built-in layers run in a model: use Sequential([{self!r}]).backward(dy)")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._checks and name not in vars(self) and self._find(name)[0] is None:
            hint = "" if self._built else "; to set weights, first call model.build(input_shape)"
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}{hint}")
        super().__setattr__(name, value)

    def _build(self, shape: Shape) -> None:
        """Declares the parameters for inputs of this shape, or refuses it."""

    def _plan_shapes(self, shape: Shape) -> Shape:
        self._build(shape)
        with Recording(np.float32, 1, training=False) as recording:
            return self._formula(Tensor((1, *shape)), recording).shape[1:]

    def _learned(self, recording: Recording, even_if_frozen: bool) -> dict[Tensor, Tensor]:
        parameters = self._parameters.values() if self.trainable or even_if_frozen else ()
        return {p.value: p.gradient for p in parameters if p.learned}

    def _declare(
        self, name: str, shape: Shape, initial: Any, penalized: bool = False, learned: bool = True
    ) -> None:
        self._parameters[name] = Parameter(name, shape, initial, penalized, learned)

    def _tensors(self, *names: str) -> list[Tensor | None]:
        """The parameters by these names, for a formula; None for one that the layer lacks."""
        return [p.tensor() if p else None for p in map(self._parameters.get, names)]
