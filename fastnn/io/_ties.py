"""Users' functions that name a model's own layers, as a RowLoss that penalizes one does.

Beside a copy of the model, such a function would still name the original's layers. Those count as
constants there, so the copy would silently train on something else.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ..layers import Layer
from ..layers.state import is_model


def layers_named(value: Any, own: Collection[int]) -> Iterator[Layer]:
    """Those with these ids that a value holds, or that its code can reach."""
    pending: list[tuple[Any, Any]] = [(value, None)]
    seen: set[tuple[int, Any]] = set()
    while pending:
        value, names = pending.pop()
        if isinstance(value, Layer) and id(value) in own:
            yield value
        elif not isinstance(value, str | int | float) and (id(value), names) not in seen:
            seen.add((id(value), names))
            if isinstance(value, FunctionType):
                names = frozenset(name for code in _codes(value.__code__) for name in code.co_names)
            pending += [(part, names) for part in _parts(value, names)]


def _parts(value: Any, names: frozenset[str] | None) -> Sequence[Any]:
    """`names` are those in the code that has led here. It can read no other attribute."""
    if is_model(value):
        return value.layers
    if isinstance(value, FunctionType):
        if value.__globals__.get("__name__", "").startswith(("fastnn.", "numpy.")):
            return [value.__wrapped__] if hasattr(value, "__wrapped__") else []
        defaults = value.__defaults__, value.__kwdefaults__
        return [
            *closure_of(value).values(),
            *defaults,
            *map(value.__globals__.get, _globals_of(value)),
        ]
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, list | tuple | dict):
        return list(value.values() if isinstance(value, dict) else value)
    attributes = {} if isinstance(value, type | ModuleType) else getattr(value, "__dict__", {})
    return [
        v for name, v in attributes.items() if names is None or name in names or callable(value)
    ]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _codes(inner)


def _globals_of(function: FunctionType) -> set[str]:
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}


def closure_of(function: Any) -> dict[str, Any]:
    variables = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not assigned yet
                variables[name] = cell.cell_contents
    return variables


def rebound(function: Any, variables: dict[str, Any]) -> Any:
    """The function with other values for these variables. It shares the rest of its closure."""
    if (
        not isinstance(function, FunctionType)
        or not variables.keys() & function.__code__.co_freevars
    ):
        return function
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    cells = tuple(CellType(variables[name]) if name in variables else cell for name, cell in pairs)
    twin = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, cells
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


class TiedLoss:
    """A loaded RowLoss's function, which must name some of these layers, as it did when saved.

    That is checked at each use, since a global may get its value from the very call of `load`.
    """

    def __init__(self, function: Any, variables: dict[str, Any], layers: list[Layer]) -> None:
        self.function, self.variables = rebound(function, variables), variables
        self.layers, self.__name__ = layers, getattr(function, "__name__", "function")

    def __call__(self, out: Any, y: Any) -> Any:
        values = self.function(out, y)
        if not any(layers_named(self.function, set(map(id, self.layers)))):
            raise ValueError(
                "the RowLoss named layers of the model that was saved or copied, and names none of "
                "this one's. Give loss=RowLoss(f), with an f that names this model's layers"
            )
        return values

    def __deepcopy__(self, memo: Any) -> TiedLoss:
        return self  # as functions are
