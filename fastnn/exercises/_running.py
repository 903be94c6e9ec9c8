"""Makes and runs a student's answer, and notices what it changes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..layers import Layer
from ..model import Sequential
from ._comparing import rule
from ._feedback import Finding, WrongForm


def class_of(answer: Any, base: type) -> type:
    kind = answer if isinstance(answer, type) else type(answer)
    if not issubclass(kind, base):
        raise WrongForm(
            f"The answer must be a class that inherits from nn.{base.__name__}, "
            f"but it is {described(answer)}."
        )
    return kind


def described(answer: Any) -> str:
    if isinstance(answer, type) or inspect.isroutine(answer):
        return f"the {'class' if isinstance(answer, type) else 'function'} {answer.__name__}"
    return "None" if answer is None else f"of type {type(answer).__name__}"


def require_call(function: Callable, wanted: str, *args: Any, **kwargs: Any) -> None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise WrongForm(f"The answer must take the arguments ({wanted}): {error}.") from None


def settings_for(kind: type, defaults: dict[str, Any], **others: Any) -> dict[str, Any]:
    """The other settings where the class takes them. It may have the defaults written in."""
    return {name: others[name] if _takes(kind, name) else defaults[name] for name in defaults}


def make(kind: type, wanted: str, *args: Any, **settings: Any) -> Any:
    """An instance, with those of the settings that the class takes."""
    taken = {name: value for name, value in settings.items() if _takes(kind, name)}
    require_call(kind.__init__, wanted, None, *args, **taken)  # type: ignore[misc]
    return kind(*args, **taken)


def _takes(kind: type, name: str) -> bool:
    return name in inspect.signature(kind.__init__).parameters  # type: ignore[misc]


class Loans:
    """Copies of arrays that an answer may read but not change."""

    def __init__(self) -> None:
        self.lent: list[tuple[str, np.ndarray, np.ndarray]] = []

    def lend(self, name: str, array: np.ndarray) -> np.ndarray:
        self.lent.append((name, copy := array.copy(), array.copy()))
        return copy

    def finding(self) -> Finding:
        changed = {name for name, now, then in self.lent if not np.array_equal(now, then, True)}
        fault = (
            f"Your code changes {' and '.join(sorted(changed))} in place, and the caller may still "
            "need the old values. Write x = x * y, not x *= y or x[...] = y."
        )
        return rule("leaving the inputs alone", not changed, fault)


class Bench:
    """A student's layer, alone in a float64 model, so that it runs just as it will in training."""

    def __init__(self, layer: Layer, shape: tuple[int, ...]) -> None:
        self.layer, self.loans = layer, Loans()
        self.model = Sequential([layer], seed=0, dtype="float64").build(shape)
        if layer._is_handwritten:  # the others never see an array
            self._lend_to("forward")
            self._lend_to("backward")

    def _lend_to(self, name: str) -> None:
        method = getattr(self.layer, name)
        vars(self.layer)[name] = lambda x, *rest: method(
            self.loans.lend(f"the input of {name}", x), *rest
        )

    def forward(self, x: np.ndarray, training: bool = True) -> np.ndarray:
        return self.model.forward(x, training)

    def backward(self, dy: np.ndarray) -> np.ndarray:
        return self.model.backward(dy)

    def read(self, name: str) -> np.ndarray:
        if getattr(self.layer, name, None) is None:
            raise WrongForm(f"Once it is built, the layer must have an array self.{name}.")
        return np.array(getattr(self.layer, name))

    def write(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            if (shape := self.read(name).shape) != array.shape:
                raise WrongForm(f"self.{name} has shape {shape}, and should have {array.shape}.")
            setattr(self.layer, name, array.copy())

    def parameters_finding(self, penalized: set[str], **values: np.ndarray) -> Finding:
        """Whether just these are learned, and have the values that they were given."""
        if set(self.layer.parameters) != set(values):
            raise WrongForm(f"Declare {' and '.join(values)} with add_parameter, and nothing else.")
        if {name for name in values if self.layer._parameters[name].penalized} != penalized:
            return Finding("parameters", "Penalties reach W alone: only it has penalized=True.")
        kept = all(np.array_equal(self.read(name), values[name]) for name in values)
        fault = "The layer changes its own parameters. That is the optimizer's job."
        return rule("parameters", kept, fault)
