"""The exercise "dropout". The mask is the student's own, so it is read from the output."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum
from typing import Any

import numpy as np

from ..layers import Layer
from ._comparing import Expected, Outputs
from ._feedback import Finding
from ._running import Bench, class_of, make

STATEMENT = """
Write inverted dropout. p is the probability of dropping. In training, each element of the
mask M is 1 with probability 1 - p and otherwise 0, drawn anew for every row and every step:

    A_d = A ∘ M / (1 - p)

In inference the layer changes nothing. backward gets dA_d and returns dA.
Draw from self.rng, a NumPy generator that follows the model's seed.
"""

SKELETON = """
import fastnn as nn


class MyDropout(nn.Layer):
    def __init__(self, p):
        self.p = p

    def forward(self, A, training):
        raise NotImplementedError  # return A_d, and keep on self what backward needs

    def backward(self, dA_d):
        raise NotImplementedError  # return dA
"""

SHAPE = (400, 250)
SIGMAS = 7  # a right mask strays this far less than once in a billion checks


class Slip(Enum):
    NO_SCALE = "The factor 1/(1 - p) is missing. Both passes need M / (1 - p)."
    OVER_P = "It is divided by p. The share that is kept is 1 - p, so divide by that."
    TIMES_KEEP = "It is multiplied by 1 - p, and should be divided by it."
    SCALED_TWICE = "The factor 1/(1 - p) is applied twice."
    NO_MASK = "The mask is missing: what was dropped had no effect, and gets no gradient."
    INVERTED = "The mask is inverted: the gradient goes to the elements that were dropped."
    NEW_MASK = "backward draws a new mask. It needs the one that forward used."
    AT_INFERENCE = "Elements are dropped in inference. When training is False, return A."
    SHRUNK_INFERENCE = "Inference is multiplied by 1 - p. Inverted dropout scales in training only."
    SCALED_INFERENCE = "Inference is divided by 1 - p. Inverted dropout scales in training only."


def formulas(
    slips: Collection[Slip], A: Any, dA_d: Any, p: float, masks: dict[str, Any]
) -> Outputs:
    """`masks` says which elements of each of the student's outputs are not zero."""
    scale = 1 / np.float64(p if Slip.OVER_P in slips else 1 - p)
    for slip, power in (Slip.NO_SCALE, 0), (Slip.TIMES_KEEP, -1), (Slip.SCALED_TWICE, 2):
        scale **= power if slip in slips else 1
    back = 1 if Slip.NO_MASK in slips else masks["A_d"] ^ (Slip.INVERTED in slips)
    if Slip.NEW_MASK in slips and _is_near(masks["dA"].mean(), 1 - p, p * (1 - p) / A.size):
        back = masks["dA"]
    inference = A * (1 - p if Slip.SHRUNK_INFERENCE in slips else 1)
    inference = inference * (scale if Slip.SCALED_INFERENCE in slips else 1)
    if Slip.AT_INFERENCE in slips and 0 < masks["inference"].mean() < 1:
        inference = A * masks["inference"] * scale
    return {"A_d": A * masks["A_d"] * scale, "dA": dA_d * back * scale, "inference": inference}


def _is_near(value: float, mean: float, variance: float) -> bool:
    return abs(value - mean) <= SIGMAS * variance**0.5


def _mask_fault(M: np.ndarray, next_M: np.ndarray, A: np.ndarray, p: float) -> str:
    dropped, variance = 1 - M.mean(), p * (1 - p)
    if p and M.all():
        return "Nothing is dropped in training."
    if p and (M[0] == M).all():
        return "All rows share one mask. Draw a number for each element, with A's whole shape."
    if p and (M.T[0] == M.T).all():
        return "Whole rows are dropped. Draw a number for each element, with A's whole shape."
    if not _is_near(dropped, p, variance / M.size):
        is_swapped = _is_near(dropped, 1 - p, variance / M.size)
        reason = "p is used as the probability of keeping, but it is that of dropping. "
        return f"{reason * int(is_swapped)}With p = {p}, {dropped:.1%} of the elements are dropped."
    if p and np.array_equal(M, next_M):
        return "Every step has the same mask. Draw a new one in each forward, and set no seed."
    for other in next_M - (1 - p), np.roll(M, 1, 0) - (1 - p), A, abs(A) - abs(A).mean():
        if not _is_near(np.mean((M - (1 - p)) * other), 0, variance * other.var() / M.size):
            return "The mask must be independent of A, of the other rows and of the last step."
    if p and min(M.sum(axis=0).var() / len(M), M.sum(axis=1).var() / len(M.T)) < variance / 4:
        return "A fixed number of elements is dropped. Each must be drawn independently."
    return ""


def examine(answer: Any) -> Iterator[Finding]:
    kind, rng = class_of(answer, Layer), np.random.default_rng(0)
    for p in 0.3, 0.85, 0.0:  # not 0.5, where p and 1 - p cannot be told apart
        bench = Bench(make(kind, "p", p), SHAPE[1:])
        A, dA_d = rng.standard_normal((2, *SHAPE))
        bench.forward(A[:3])  # batches differ in size
        inference, earlier, A_d = bench.forward(A, False), bench.forward(A), bench.forward(A)
        masks = {"inference": inference != 0, "A_d": A_d != 0, "dA": A_d != 0}
        yield Finding("mask", _mask_fault(masks["A_d"], earlier != 0, A, p))
        expected = Expected(formulas, Slip, f"p = {p}", A, dA_d, p, masks)
        yield expected.compare("A_d", A_d)
        yield expected.compare("inference", inference)
        dA = bench.backward(dA_d)
        expected = Expected(formulas, Slip, f"p = {p}", A, dA_d, p, masks | {"dA": dA != 0})
        yield expected.compare("dA", dA)
        yield bench.loans.finding()
