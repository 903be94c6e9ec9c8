"""One of a layer's arrays, and its place in the flat vectors of a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._compiler.memory import row_stride
from .._compiler.planner import rows_and_columns
from .._graph.symbol import Shape, Symbol

__all__: list[str] = []  # nothing here is public


class Parameter:
    """One of a layer's arrays. Running statistics count too, with `learned` false."""

    value: Symbol
    gradient: Symbol
    gradient_seen = False  # whether anyone has asked for the gradient since this was cleared
    loose_gradient: np.ndarray | None = None  # for a user's layer that is run outside a model
    is_flag = False  # whether it is state that began as True and False
    transposed = True  # whether the first axis (a layer's units) runs along the storage's rows

    def __init__(
        self,
        name: str,
        shape: Shape,
        initial: Any,
        penalized: bool = False,
        learned: bool = True,
        transposed: bool = True,
    ) -> None:
        self.name, self.shape, self.penalized, self.learned = name, shape, penalized, learned
        self.initial = initial  # an array, a number, or a function of (shape, rng)
        self.current: np.ndarray | None = None  # what a copy brings along until it has a store
        self.offset = -1  # in the flat vectors, once there is a store
        self.transposed = transposed
        self.rows, self.columns = rows_and_columns(shape or (1,), transposed)

    @property
    def is_transposed(self) -> bool:
        return self.transposed and len(self.shape) > 1

    @property
    def start(self) -> Any:
        return self.initial if self.current is None else self.current

    def symbol(self) -> Symbol:
        """Before the model is built, it has only its shape."""
        return self.value if self.offset >= 0 else Symbol(self.shape)

    def array(self, gradient: bool) -> np.ndarray | None:
        """The values or their gradient, if there are any yet."""
        if self.offset >= 0:
            return (self.gradient if gradient else self.value).array
        if not isinstance(self.start, np.ndarray):
            return None
        if gradient and self.loose_gradient is None:
            self.loose_gradient = np.zeros_like(self.start)
        return self.loose_gradient if gradient else self.start

    def size(self, itemsize: int) -> int:
        return self.rows * row_stride(self.columns, itemsize)

    def within(self, flat: np.ndarray) -> Symbol:
        """This parameter's part of a flat vector."""
        storage = flat[self.offset : self.offset + self.size(flat.itemsize)].reshape(self.rows, -1)
        symbol = Symbol(self.shape)
        symbol.storage, symbol.transposed = storage[:, : self.columns], self.is_transposed
        symbol.array = (symbol.storage.T if self.transposed else symbol.storage).reshape(self.shape)
        return symbol

    def __getstate__(self) -> dict[str, Any]:
        """A copy is free of the store, and starts from the current values."""
        left_out = ("value", "gradient", "loose_gradient")
        state = {k: v for k, v in vars(self).items() if k not in left_out}
        if self.offset >= 0:
            state.update(offset=-1, current=np.array(self.value.array, order="C"))
        return state
