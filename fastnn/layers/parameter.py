"""One of a layer's arrays, and its place in the flat vectors of a model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._compiler.memory import row_stride
from .._graph.tensor import Shape, Tensor

__all__: list[str] = []  # nothing here is public


class Parameter:
    """One of a layer's arrays. Running statistics count too, with `learned` false."""

    value: Tensor
    gradient: Tensor
    gradient_seen = False  # whether anyone has asked for the gradient since this was cleared
    loose_gradient: np.ndarray | None = None  # for a user's layer that is run outside a model

    def __init__(self, name: str, shape: Shape, initial: Any, penalized: bool, learned: bool):
        self.name, self.shape, self.penalized, self.learned = name, shape, penalized, learned
        self.initial = initial  # an array, a number, or a function of (shape, rng)
        self.current: np.ndarray | None = None  # what a copy brings along until it has a store
        self.offset = -1  # in the flat vectors, once there is a store
        # The first axis (a layer's units) runs along the rows of the storage.
        self.columns, self.rows = shape[0] if shape else 1, math.prod(shape[1:])

    @property
    def start(self) -> Any:
        return self.initial if self.current is None else self.current

    def tensor(self) -> Tensor:
        """Before the model is built, it has only its shape."""
        return self.value if self.offset >= 0 else Tensor(self.shape, batched=False)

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

    def within(self, flat: np.ndarray) -> Tensor:
        """This parameter's part of a flat vector."""
        storage = flat[self.offset : self.offset + self.size(flat.itemsize)].reshape(self.rows, -1)
        tensor = Tensor(self.shape, batched=False)
        tensor.storage, tensor.transposed = storage[:, : self.columns], True
        tensor.array = tensor.storage.T.reshape(self.shape)
        return tensor

    def __getstate__(self) -> dict[str, Any]:
        """A copy is free of the store, and starts from the current values."""
        left_out = ("value", "gradient", "loose_gradient")
        state = {k: v for k, v in vars(self).items() if k not in left_out}
        if self.offset >= 0:
            state.update(offset=-1, current=np.array(self.value.array, order="C"))
        return state
