"""The base class of the layers that are kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.symbol import Shape, Symbol
from .._habits import explaining
from .base import Layer
from .parameter import Parameter
from .recording import Recording

__all__: list[str] = []  # nothing here is public


class BuiltIn(Layer):
    """A layer that states its forward formula in ops, and may declare parameters for it."""

    _is_handwritten = False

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

    def forward(self, x: np.ndarray, training: bool | None = None) -> np.ndarray:
        return self(x, training)

    def backward(self, dy: np.ndarray) -> np.ndarray:
        raise TypeError(f"built-in layers run in a model: use Sequential([{self!r}]).backward(dy)")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._checks and name not in vars(self) and self._find(name)[0] is None:
            hint = "" if self._built else "; to set weights, first call model.build(input_shape)"
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}{hint}")
        super().__setattr__(name, value)

    def _build(self, shape: Shape) -> None:
        """Declares the parameters for inputs of this shape, or refuses it."""

    def _fits(self, shape: Shape) -> bool:
        """Whether the weights that it has also serve inputs of this shape."""
        return self.input_shape is not None and shape[-1:] == self.input_shape[-1:]

    def _prepare(self, shape: Any, recording: Recording, is_new: bool) -> None:
        if not self._has_weights or (is_new and not (self._built and self._parameters)):
            self._build(shape)
        elif not self._parameters:
            raise ValueError(f"{self!r} was not used when the model was built; make a new model")
        elif not self._fits(shape):
            raise ValueError(
                f"the weights of {self!r} are for inputs of shape {self.input_shape}, not {shape}"
            )

    def _declare(self, name: str, shape: Shape, initial: Any, **options: bool) -> None:
        self._parameters[name] = Parameter(name, shape, initial, **{"transposed": False} | options)

    def _symbols(self, recording: Recording, *names: str) -> list[Symbol | None]:
        """The parameters by these names, for a formula; None for one that the layer lacks."""
        return [recording.parameter(self, n) if n in self._parameters else None for n in names]
