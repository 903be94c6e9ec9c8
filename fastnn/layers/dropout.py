"""Inverted dropout."""

from __future__ import annotations

from .._checks import below_one
from .._engine.program import Buffer, PerStep, Program
from .._engine.steps import COUNT
from .base import BuiltIn

__all__ = ["Dropout"]


class Dropout(BuiltIn):
    """In training, A_d = A ∘ M / (1 - p) and dA = dA_d ∘ M / (1 - p). In inference, the identity.

    `p` is the probability of dropping. Each element of the mask M is 1 with probability 1 - p,
    independently for every row and every step.
    """

    _checks = {"p": below_one}

    def __init__(self, p: float = 0.5, *, trainable: bool = True) -> None:
        self.p, self.trainable = p, trainable

    def _record_forward(self, program: Program, A: Buffer) -> Buffer:
        if id(self) not in program.mask_seeds or self.p == 0:
            return A
        mask = program.buffers_of(self)["mask"] = Buffer(A.shape)
        seed = PerStep(COUNT, program.mask_seeds[id(self)])
        outputs = (Buffer(A.shape), mask)
        return program.call("dropout_forward", A, out=outputs, p=self.p, seed=seed)[0]

    def _record_backward(self, program: Program, dout: Buffer, dA: Buffer | None) -> None:
        program.call("dropout_backward", dout, program.buffers_of(self)["mask"], out=dA, p=self.p)
