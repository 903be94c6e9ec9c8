"""What `x.shape[0]` is for a batch: a number that notices when it is used as one."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.symbol import Rows, Shape
from .scope import recording_into


class BatchSize:
    """As the first size of a new shape, it stands for any number of rows. So do its multiples.

    Any other use pins the graph to this number, and a batch of another size is recorded anew.
    """

    def __init__(self, rows: int) -> None:
        self._rows = int(rows)

    def __index__(self) -> int:
        if graph := recording_into():
            graph.is_pinned = True
        return self._rows

    __int__ = __index__

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(int(self), dtype)

    def __mul__(self, other: Any) -> Any:
        is_multiple = isinstance(other, int | np.integer) and other > 0
        return BatchSize(self._rows * other) if is_multiple else int(self) * other

    __rmul__ = __mul__

    def __eq__(self, other: object) -> Any:
        return self._rows == other._rows if isinstance(other, BatchSize) else int(self) == other

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return str(self._rows)

    def __format__(self, spec: str) -> str:
        return format(self._rows, spec)


def _as_a_number(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(size: BatchSize, *others: Any) -> Any:
        return function(*others, int(size)) if reflected else function(int(size), *others)

    return method


for _name in ("add", "sub", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "neg"):
    setattr(BatchSize, f"__{_name}__", _as_a_number(getattr(operator, _name)))
    setattr(BatchSize, f"__r{_name}__", _as_a_number(getattr(operator, _name), reflected=True))
for _function in (float, hash, abs, round, divmod):
    setattr(BatchSize, f"__{_function.__name__}__", _as_a_number(_function))
numbers.Integral.register(BatchSize)


def as_shape(sizes: Any) -> Shape:
    """From a size or several. The batch's size stays symbolic if it comes first."""
    listed = list(sizes) if np.iterable(sizes) else [sizes]
    first = [Rows(listed.pop(0)._rows)] if listed and isinstance(listed[0], BatchSize) else []
    return (*first, *map(operator.index, listed))
