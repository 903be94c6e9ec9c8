"""A learned vector for each of a number of ids."""

from __future__ import annotations

import numpy as np

from .._checks import whole_number
from .._graph.symbol import Shape, Symbol
from .._tensors.indexing import checked, look_up
from ..initializers import Initializer, Normal, as_initializer, check_initializer
from ..regularizers import Regularizer, check_regularizer
from .built_in import BuiltIn
from .recording import Recording

__all__ = ["Embedding"]

STANDARD_NORMAL = Normal(1.0)


class Embedding(BuiltIn):
    """out = W[ids], where W has shape (count, width): each id becomes a last axis of `width`.

    Ids are whole numbers from 0 to count - 1. Backward, each row of dW is the sum of the gradients
    at the places where that row was looked up. `init` and `regularizer` are as in `Dense`.
    """

    W: np.ndarray
    dW: np.ndarray

    _checks = {
        "count": whole_number,
        "width": whole_number,
        "init": check_initializer,
        "regularizer": check_regularizer,
    }
    _structural = ("count", "width", "init")
    _has_weights = True

    def __init__(
        self,
        count: int,
        width: int,
        *,
        init: str | Initializer = STANDARD_NORMAL,
        regularizer: Regularizer | None = None,
        trainable: bool = True,
    ) -> None:
        self.count, self.width, self.init = count, width, init
        self.regularizer, self.trainable = regularizer, trainable
        self._build(())  # a module may use W without ever calling the layer

    def _build(self, shape: Shape) -> None:
        self._declare("W", (self.count, self.width), as_initializer(self.init), penalized=True)

    def _fits(self, shape: Shape) -> bool:
        return True

    def _formula(self, ids: Symbol, recording: Recording) -> Symbol:
        message = (
            f"{{}} is no id for {self!r}, which takes whole numbers from 0 to {self.count - 1}. "
            "Number the ids from 0 without scaling them, and count them all"
        )
        valid = checked(ids, self.count, IndexError, message)
        return look_up(recording.parameter(self, "W"), valid, axis=0)
