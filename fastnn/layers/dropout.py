"""Inverted dropout."""

from __future__ import annotations

from .._checks import below_one
from .._graph.steps import COUNT, PerStep
from .._graph.tensor import Tensor
from .._ops.dropout import dropout_forward
from .base import BuiltIn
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

    def _formula(self, A: Tensor, recording: Recording) -> Tensor:
        if id(self) not in recording.mask_seeds:
            return A
        return dropout_forward(A, p=self.p, seed=PerStep(COUNT, recording.mask_seeds[id(self)]))[0]
