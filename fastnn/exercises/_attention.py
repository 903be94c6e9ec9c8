"""The exercise "attention"."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from typing import Any

import numpy as np

from .._graph.symbol import Shape
from ..layers import Layer
from ._comparing import Expected, Outputs, rule
from ._feedback import Finding
from ._running import Bench, Loans, class_of, require_call

STATEMENT = """
Write one head of attention. Q, K and V have shape (batch, time, d). For each sequence:

    out = softmax(Q Kᵀ / √d) V

The softmax runs over the keys, so each query's weights add up to 1. It must not overflow when
the scores are in the thousands. If causal, position i sees positions 0 to i, and no later one.
K.T would reverse all three axes: use K.swapaxes(-1, -2).

The layer gets Q, K and V side by side, as a Dense(3 * d) before it gives them. A Module needs
no backward. For more work, inherit from nn.Layer and write one that returns dQ, dK and dV side
by side. A plain function of (Q, K, V, causal) is also accepted.
"""

SKELETON = """
import numpy as np

import fastnn as nn


class MyAttention(nn.Module):
    def __init__(self, causal=False):
        self.causal = causal

    def forward(self, x):
        Q, K, V = np.split(x, 3, axis=-1)
        raise NotImplementedError  # return out
"""

OVERFLOW = (
    "The softmax overflows, or gives 0/0, when scores are in the thousands. After masking, "
    "subtract each row's own largest score: that leaves its softmax the same."
)


class Slip(Enum):
    NO_SCALE = "The scores are not divided by √d."
    NO_ROOT = "The scores are divided by d, and should be divided by √d."
    TIMES_ROOT = "The scores are multiplied by √d, and should be divided by it."
    WHOLE_WIDTH = "d is the width of Q, which is a third of the width of x."
    ROOT_OF_TIME = "The scores are divided by the root of the length. d is Q's last axis."
    SWAPPED = "The scores are K Qᵀ. In Q Kᵀ, a row is a query and a column is a key."
    NOT_TRANSPOSED = "K is not transposed. Swap its last two axes."
    NO_SOFTMAX = "The softmax is missing."
    OVER_QUERIES = "The softmax is over the wrong axis. It runs over the keys, with axis=-1."
    OVER_BATCH = "The softmax is over the wrong axis, the batch. Use axis=-1."
    OVER_ALL = "The softmax is over the whole array. Each query has its own: use axis=-1."
    NO_MASK = "The causal mask is missing, so positions see the future."
    ALWAYS_MASKED = "The mask is applied even when causal is False."
    INVERTED = "The causal mask is inverted: it hides the past, and shows the future."
    TRANSPOSED = "The causal mask is transposed: a position sees itself and the future."
    HIDES_ITSELF = "The causal mask is off by one: a position must see itself."
    SEES_NEXT = "The causal mask is off by one: a position sees the next one."
    ZEROED = "Hidden scores are set to 0, but exp(0) is 1. Set them to -inf."
    MASKED_LATE = "The mask comes after the softmax, so the weights do not add up to 1."
    UNSCALED_BACK = "The scores were divided by √d, so their gradient must be too."
    BACK_TRANSPOSED = "A transpose is missing: dK = dSᵀ Q / √d and dV = Pᵀ dout."
    DIAGONAL = "Each weight depends on its whole row of scores: dS = P ∘ (dP - Σ dP ∘ P)."


def formulas(slips: Collection[Slip], Q: Any, K: Any, V: Any, dout: Any, causal: bool) -> Outputs:
    _, time, d = Q.shape
    divisors = {Slip.NO_SCALE: 1, Slip.NO_ROOT: d, Slip.TIMES_ROOT: d**-0.5}
    divisors |= {Slip.WHOLE_WIDTH: (3 * d) ** 0.5, Slip.ROOT_OF_TIME: time**0.5}
    S = Q @ (K if Slip.NOT_TRANSPOSED in slips else _T(K)) / _chosen(slips, divisors, d**0.5)
    P = _weights(slips, _T(S) if Slip.SWAPPED in slips else S, causal)
    dP = dout @ _T(V)
    dS = P * (dP - (dP * P if Slip.DIAGONAL in slips else (dP * P).sum(-1, keepdims=True)))
    dS /= 1 if Slip.UNSCALED_BACK in slips else d**0.5
    back = np.asarray if Slip.BACK_TRANSPOSED in slips else _T
    outs = dict.fromkeys(["out", "causal out", "large scores"], P @ V)
    return outs | {"dQ": dS @ K, "dK": back(dS) @ Q, "dV": back(P) @ dout}


def _weights(slips: Collection[Slip], S: np.ndarray, causal: bool) -> np.ndarray:
    time = S.shape[1]
    seen = np.tri(time, k=_chosen(slips, {Slip.SEES_NEXT: 1, Slip.HIDES_ITSELF: -1}, 0), dtype=bool)
    seen = _chosen(slips, {Slip.INVERTED: ~seen, Slip.TRANSPOSED: seen.T}, seen)
    seen |= Slip.NO_MASK in slips or not (causal or Slip.ALWAYS_MASKED in slips)
    if Slip.NO_SOFTMAX in slips:
        return S * seen
    S = np.where(seen, S, _chosen(slips, {Slip.ZEROED: 0, Slip.MASKED_LATE: S}, -np.inf))
    axis = _chosen(slips, {Slip.OVER_QUERIES: 1, Slip.OVER_BATCH: 0, Slip.OVER_ALL: None}, -1)
    E = np.exp(S - S.max(axis, keepdims=True))
    return E / E.sum(axis, keepdims=True) * (seen if Slip.MASKED_LATE in slips else 1)


def _chosen(slips: Collection[Slip], choices: dict[Slip, Any], right: Any) -> Any:
    return next((choices[slip] for slip in slips if slip in choices), right)


def _T(X: np.ndarray) -> np.ndarray:
    return X.swapaxes(-1, -2)


def examine(answer: Any) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    for shape in (5, 5, 5), (3, 7, 2), (1, 1, 6):
        is_right = True
        for causal in False, True:
            attend, bench, loans = _prepared(answer, shape, causal)
            Q, K, V, dout = rng.standard_normal((4, *shape))
            case = f"Q, K and V of shape {shape} and causal={causal}"
            expected = Expected(formulas, Slip, case, Q, K, V, dout, causal)
            yield (found := expected.compare("causal out" if causal else "out", attend(Q, K, V)))
            is_right &= not found.fault
            if not is_right:  # the rest would only repeat it
                continue
            out = attend(800 * Q, K, V)
            yield rule("large scores", np.isfinite(out).all(), OVERFLOW)
            large = Expected(formulas, (), case, 800 * Q, K, V, dout, causal)
            yield large.compare("large scores", out)
            if bench:
                attend(Q, K, V)
                gradients = np.split(bench.backward(dout), 3, axis=-1)
                yield from map(expected.compare, ["dQ", "dK", "dV"], gradients)
            yield loans.finding()
        if not is_right:
            return


def _prepared(answer: Any, shape: Shape, causal: bool) -> tuple[Callable, Bench | None, Loans]:
    """A function of Q, K and V, and the bench if the answer is a layer."""
    if inspect.isroutine(answer):
        require_call(answer, "Q, K, V, causal", 0, 0, 0, causal=causal)
        loans = Loans()
        return lambda *QKV: answer(*map(loans.lend, "QKV", QKV), causal=causal), None, loans
    kind = class_of(answer, Layer)
    require_call(kind.__init__, "causal", None, causal=causal)  # type: ignore[misc]
    bench = Bench(kind(causal=causal), (shape[1], 3 * shape[2]))
    return lambda *QKV: bench.forward(np.concatenate(QKV, axis=-1)), bench, bench.loans
