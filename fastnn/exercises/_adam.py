"""The exercise "adam". Only W is looked at, so the moments may be kept in any form."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum
from typing import Any

import numpy as np

from ..optimizers import Optimizer
from ._comparing import Expected, Outputs, agree, rule
from ._feedback import Finding, WrongForm
from ._running import Loans, class_of, make, require_call, settings_for

STATEMENT = """
Write Adam. update is called for each parameter W in each step t = 1, 2, ..., with the
gradient dW and that parameter's own moments m and v, which start at zero:

    m ← β₁ m + (1 - β₁) dW        m̂ = m / (1 - β₁ᵗ)
    v ← β₂ v + (1 - β₂) dW²       v̂ = v / (1 - β₂ᵗ)        W ← W - lr m̂ / (√v̂ + ε)

Change W, m and v in place, as in m[...] = or W -=, and return nothing.
"""

SKELETON = """
import numpy as np

import fastnn as nn


class MyAdam(nn.Optimizer):
    moments = 2

    def __init__(self, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(lr)
        self.betas, self.eps = betas, eps

    def update(self, W, dW, moments, lr, step):
        m, v = moments
        raise NotImplementedError  # change m, v and W in place
"""

DEFAULTS = {"lr": 0.1, "betas": (0.9, 0.999), "eps": 1e-8}


class Slip(Enum):
    W_REBOUND = "W never changes. W = W - ... makes a new array: write W -= ..."
    M_FORGOTTEN = "m is lost between steps. m = ... makes a new array: write m[...] = ..."
    V_FORGOTTEN = "v is lost between steps. v = ... makes a new array: write v[...] = ..."
    M_UNCORRECTED = "The bias correction of m is missing: divide by 1 - β₁ᵗ."
    V_UNCORRECTED = "The bias correction of v is missing: divide by 1 - β₂ᵗ."
    NO_POWER = "The bias corrections lack their power: they are 1 - βᵗ, where t is step."
    STEP_AHEAD = "The bias corrections are one step ahead: step counts from 1 already."
    CORRECTION_KEPT = "The corrected moments are stored. Keep m and v, and only use m̂ and v̂."
    EPS_INSIDE = "ε is inside the root. In Adam it is outside: √v̂ + ε."
    EPS_EARLY = "ε is added to √v before v is corrected. Add it to √v̂."
    NO_EPS = "ε is missing, so a gradient of zero gives 0/0."
    NO_ROOT = "The root is missing: divide by √v̂ + ε."
    BETAS_SWAPPED = "β₁ and β₂ are swapped: β₁ goes with m."
    UPHILL = "The step goes uphill. Subtract it from W."
    OWN_RATE = "It uses self.lr. Use the argument lr, which follows any schedule."


def formulas(
    slips: Collection[Slip], gradients: Any, rates: list[float], betas: Any, eps: float
) -> Outputs:
    beta1, beta2 = betas[::-1] if Slip.BETAS_SWAPPED in slips else betas
    m, v, moves = 0, 0, []
    eps *= Slip.NO_EPS not in slips
    for step, (dW, lr) in enumerate(zip(gradients, rates, strict=True), 1):
        t = 1 if Slip.NO_POWER in slips else step + (Slip.STEP_AHEAD in slips)
        m = beta1 * m * (Slip.M_FORGOTTEN not in slips) + (1 - beta1) * dW
        v = beta2 * v * (Slip.V_FORGOTTEN not in slips) + (1 - beta2) * dW**2
        m_hat = m if Slip.M_UNCORRECTED in slips else m / (1 - beta1**t)
        v_hat = v if Slip.V_UNCORRECTED in slips else v / (1 - beta2**t)
        if Slip.CORRECTION_KEPT in slips:
            m, v = m_hat, v_hat
        power = 1 if Slip.NO_ROOT in slips else 0.5
        added = eps / (1 - beta2**t) ** 0.5 if Slip.EPS_EARLY in slips else eps
        divisor = (v_hat + added) ** power if Slip.EPS_INSIDE in slips else v_hat**power + added
        lr = (rates[0] if Slip.OWN_RATE in slips else lr) * (Slip.W_REBOUND not in slips)
        moves.append((lr if Slip.UPHILL in slips else -lr) * m_hat / divisor)
    return {"first step": moves[0], "later steps": moves[1:]}


def examine(answer: Any) -> Iterator[Finding]:
    kind, rng, loans = class_of(answer, Optimizer), np.random.default_rng(0), Loans()
    rates = [0.1, 0.1, 0.05, 0.2, 0.1, 0.02]
    others = settings_for(kind, DEFAULTS, lr=0.1, betas=(0.6, 0.8), eps=1e-3)
    for shape, settings in ((3, 4), DEFAULTS), ((5,), others):
        optimizer = make(kind, "lr, betas, eps", **settings)
        scales = np.geomspace(1e-8, 9, shape[-1])  # ε shows only where the gradient is tiny
        W, *gradients = rng.standard_normal((1 + len(rates), *shape))
        gradients = [dW * scales for dW in gradients]
        moves, again = (_moves(optimizer, W, gradients, rates, loans) for _ in range(2))
        case = "betas={betas} and eps={eps}, in the change of W".format(**settings)
        given = gradients, rates, settings["betas"], settings["eps"]
        expected = Expected(formulas, Slip, case, *given)
        yield expected.compare("first step", moves[0])
        yield expected.compare("later steps", moves[1:])
        fault = "One optimizer serves all parameters. Use moments and step, and not self."
        yield rule("a second parameter", agree(again, moves), fault)
        yield loans.finding()


def _moves(
    optimizer: Any, W: np.ndarray, gradients: list[np.ndarray], rates: list[float], loans: Loans
) -> np.ndarray:
    """What each step adds to W."""
    path, moments = [W], [np.zeros_like(W) for _ in range(optimizer.moments)]
    for step, (dW, lr) in enumerate(zip(gradients, rates, strict=True), 1):
        path.append(path[-1].copy())
        arguments = path[-1], loans.lend("dW", dW), moments, lr, step
        require_call(optimizer.update, "W, dW, moments, lr, step", *arguments)
        if optimizer.update(*arguments) is not None:
            raise WrongForm("update must change W in place, as in W -= ..., and return nothing.")
    return np.diff(path, axis=0)
