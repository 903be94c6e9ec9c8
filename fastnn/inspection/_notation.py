"""Writes a recorded call as its user might have: `Z - mu`, `mean(Z, axis=0)`, `x[:, 0]`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.symbol import Symbol

INFIX = {
    **dict(add="+", subtract="-", multiply="*", divide="/", power="**", matmul="@"),
    **dict(floor_divide="//", remainder="%", bitwise_and="&", bitwise_or="|", bitwise_xor="^"),
    **dict(less="<", less_equal="<=", greater=">", greater_equal=">=", equal="==", not_equal="!="),
}
PREFIX = dict(negative="-", invert="~")
INDEXING = "__getitem__"
MOST_ITEMS = 6  # of a list or an array that is written out


def op_of(function: str) -> str:
    return (INFIX | PREFIX | {INDEXING: "[]"}).get(function, function)


def written(function: str, args: tuple, options: dict, name_of: Callable[[Symbol], str]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Symbol):
            return name_of(value)
        if isinstance(value, slice):
            ends = (value.start, value.stop, value.step)[: 2 if value.step is None else 3]
            return ":".join("" if end is None else text(end) for end in ends)
        if isinstance(value, list | tuple):
            items = [*value[:2], ..., value[-1]] if len(value) > MOST_ITEMS else value
            return ("[{}]" if isinstance(value, list) else "({})").format(listed(items))
        if isinstance(value, np.ndarray | np.generic):
            return f"array{value.shape}" if value.size > MOST_ITEMS else text(value.tolist())
        if isinstance(value, float):
            return f"{value:.4g}"
        return "..." if value is ... else getattr(value, "__name__", None) or repr(value)

    def listed(values: Any) -> str:
        return ", ".join(map(text, values))

    if function in INFIX and len(args) == 2:
        return f"{text(args[0])} {INFIX[function]} {text(args[1])}"
    if function in PREFIX:
        return PREFIX[function] + text(args[0])
    if function == INDEXING:
        return f"{text(args[0])}[{listed(args[1] if isinstance(args[1], tuple) else args[1:])}]"
    arguments = [*map(text, args), *(f"{key}={text(value)}" for key, value in options.items())]
    return f"{function}({', '.join(arguments)})"
