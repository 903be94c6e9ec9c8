"""Inverted dropout."""

from __future__ import annotations

from .._checks import below_one
from .._graph.steps import COUNT, PerStep
from .._graph.symbol import Symbol
from .._ops.dropout import dropout_forward
from .._tensors.batch_axis import with_shape
from .built_in import BuiltIn
from .recording import Recording

__all__ = ["Dropout"]


class Dropout(BuiltIn):
    """In training, A_d = A ∘ M / (1 - p) and dA = dA_d ∘ M / (1 - p). In inference, the identity.

    `p` is the probability of dropping. Each element of the mask M is 1 with probability 1 - p,
    independently for every row and every step.
    """

    _checks = {"p": below_one}

    def __init__(self, p: float = 0.5, *, trainable: bool = True) -> None:
        self.p, self.trainable = p, trainable

    def _formula(self, A: Symbol, recording: Recording) -> Symbol:
        if not (recording.training and self.p) or recording.measuring:
            return A
        seed = recording.mask_seeds.pop(id(self), None) or recording.new_stream()  # if used again
        rows = with_shape(A, (*A.shape, 1)) if len(A.shape) < 2 else A
        return with_shape(dropout_forward(rows, p=self.p, seed=PerStep(COUNT, seed))[0], A.shape)
