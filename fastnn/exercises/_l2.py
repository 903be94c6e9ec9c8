"""The exercise "l2"."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum
from typing import Any

import numpy as np

from ._comparing import Expected, Outputs
from ._feedback import Finding, WrongForm
from ._running import Loans, described, require_call

STATEMENT = """
Write the L2 penalty of a layer with weights W and biases b. With strength λ and n rows in the
training set, it adds this to the loss:

    λ / (2n) · Σ W²

Return that number, and what it adds to dW and to db.
"""

SKELETON = """
def my_l2(W, b, lam, n):
    raise NotImplementedError  # return penalty, dW, db
"""


class Slip(Enum):
    NO_N = "The divisor n is missing: the strength is λ/n."
    NO_LAMBDA = "λ is missing: the strength is λ/n."
    TIMES_N = "It is multiplied by n, and should be divided by it. Write lam / (2 * n)."
    NO_HALF = "The factor 1/2 is missing. It is in the penalty, and cancels the 2 from W²."
    HALF_KEPT = "The 1/2 is still there, but it cancels the 2 from W²: the gradient is (λ/n) W."
    BIAS = "The bias is penalized. The penalty is on W alone, so it adds zero to db."
    MEAN = "This is a mean over the weights, where a sum is needed."
    NORM = "This is the norm of W. The penalty is its square, Σ W², with no root."
    SUM_SQUARED = "This is (Σ W)². Square first, and then add up."
    L1 = "This is L1, with |W| and sign(W). L2 squares the weights."
    SIGN = "The sign is wrong: return the gradient, and the optimizer steps against it."


def formulas(slips: Collection[Slip], W: Any, b: Any, lam: float, n: int) -> Outputs:
    strength = 1.0 if Slip.NO_LAMBDA in slips else lam
    strength *= 1 if Slip.NO_N in slips else n if Slip.TIMES_N in slips else 1 / n
    strength *= 2 if Slip.NO_HALF in slips else 1
    strength /= W.size if Slip.MEAN in slips else 1
    size, slope = (abs(W).sum(), np.sign(W)) if Slip.L1 in slips else (np.sum(W**2), W)
    size = size**0.5 if Slip.NORM in slips else W.sum() ** 2 if Slip.SUM_SQUARED in slips else size
    slope = slope * (0.5 if Slip.HALF_KEPT in slips else 1) * (-1 if Slip.SIGN in slips else 1)
    b = b * (Slip.BIAS in slips)
    return {"penalty": strength / 2 * (size + b @ b), "dW": strength * slope, "db": strength * b}


def examine(answer: Any) -> Iterator[Finding]:
    if isinstance(answer, type) or not callable(answer):
        raise WrongForm(f"The answer must be a function, but it is {described(answer)}.")
    rng, loans = np.random.default_rng(0), Loans()
    for shape, lam, n in ((4, 4), 0.3, 50), ((3, 7), 11.0, 1300), ((1, 2), 0.0, 1):
        W, b = rng.standard_normal(shape), rng.standard_normal(shape[0])
        require_call(answer, "W, b, lam, n", W, b, lam, n)
        result = answer(loans.lend("W", W), loans.lend("b", b), lam, n)
        if not isinstance(result, tuple | list) or len(result) != 3:
            raise WrongForm("The function must return three things: the penalty, dW and db.")
        penalty, dW, db = result
        case = f"W of shape {shape}, lam={lam} and n={n}"
        expected = Expected(formulas, Slip, case, W, b, lam, n)
        yield expected.compare("penalty", penalty)
        yield expected.compare("dW", dW)
        yield expected.compare("db", np.full(b.shape, db) if np.isscalar(db) else db)
        yield loans.finding()
