"""The exercise "batch_norm"."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..layers import Layer
from ._comparing import Expected, Outputs, rule
from ._feedback import Finding
from ._running import Bench, class_of, make, settings_for

STATEMENT = """
Write batch normalization for Z of shape (m, columns). In training, for each column:

    μ = mean(Z)    σ² = mean((Z - μ)²)    Z_norm = (Z - μ) / √(σ² + ε)    out = γ Z_norm + β

Each training pass also moves self.running_mean towards μ, and self.running_var towards
σ² m / (m - 1):

    stat ← (1 - update_rate) stat + update_rate · value

Inference uses those two in place of μ and σ², and changes nothing. backward gets dout, sets
self.dgamma and self.dbeta, and returns dZ. Remember that μ and σ² depend on Z.
"""

SKELETON = """
import numpy as np

import fastnn as nn


class MyBatchNorm(nn.Layer):
    def __init__(self, eps=1e-5, update_rate=0.1):
        self.eps, self.update_rate = eps, update_rate

    def build(self, input_shape):
        self.add_parameter("gamma", np.ones(input_shape))
        self.add_parameter("beta", np.zeros(input_shape))
        self.running_mean, self.running_var = np.zeros(input_shape), np.ones(input_shape)

    def forward(self, Z, training):
        raise NotImplementedError  # return out, and keep on self what backward needs

    def backward(self, dout):
        raise NotImplementedError  # set self.dgamma and self.dbeta, and return dZ
"""

DEFAULTS = {"eps": 1e-5, "update_rate": 0.1}
START = {"gamma": 1, "beta": 0, "running_mean": 0, "running_var": 1}


class Slip(Enum):
    STYLE = ""  # as in Z.var(axis): no keepdims, and a mean of its own
    BY_ROWS = "The statistics are over the wrong axis. Each column has its own: use axis=0."
    OF_ALL = "The statistics are of the whole array. Each column has its own: use axis=0."
    SUM_FOR_MEAN = "μ is a sum: the mean needs its 1/m."
    SUM_FOR_VARIANCE = "σ² is a sum: the variance needs its 1/m."
    UNBIASED = "σ² is the unbiased variance. To normalize, divide by m, not m - 1."
    EPS_OUTSIDE = "ε is outside the root. It belongs inside: √(σ² + ε)."
    NO_EPS = "ε is missing, so a constant column would be divided by zero."
    NO_ROOT = "The root is missing: divide by √(σ² + ε)."
    NO_GAMMA = "The factor γ is missing."
    NO_BETA = "β is never added."
    NOT_RUNNING = "Training does not move the running statistics."
    RATE_SWAPPED = "The shares are swapped: update_rate is that of the batch's value."
    RUNNING_BIASED = "The running variance must move towards the unbiased σ² m / (m - 1)."
    BATCH_AT_INFERENCE = "Inference uses the batch's statistics, and not the running ones."
    MEAN_FOR_SUM = "This is a mean over the rows where a sum is needed: dout has the 1/m already."
    SUM_BY_ROWS = "It is summed over the wrong axis. Add up the rows, with axis=0."
    DGAMMA_FROM_Z = "dγ uses Z. It needs what γ multiplied, which is Z_norm."
    CONSTANT_MEAN = "μ is treated as a constant, but it depends on Z: add dμ / m."
    CONSTANT_VARIANCE = "σ² is treated as a constant, but it depends on Z: add (2/m) (Z - μ) dσ²."
    DMEAN_WHOLE = "The mean needs its 1/m on the way back too: each row gets dμ / m."
    DZ_TIMES_M = "The 1/m is missing from dZ = (γ r / m) (m dout - dβ - Z_norm dγ)."


def formulas(slips: Collection[Slip], given: SimpleNamespace) -> Outputs:
    Z, dout, m = given.Z, given.dout, len(given.Z)
    gamma = 1 if Slip.NO_GAMMA in slips else given.gamma
    beta = 0 if Slip.NO_BETA in slips else given.beta
    axis = 1 if Slip.BY_ROWS in slips else None if Slip.OF_ALL in slips else 0

    def average(X: np.ndarray) -> np.ndarray:
        return X.mean(axis, keepdims=Slip.STYLE not in slips)

    def spread(var: np.ndarray) -> np.ndarray:
        eps, power = given.eps * (Slip.NO_EPS not in slips), 1 if Slip.NO_ROOT in slips else 0.5
        return var**power + eps if Slip.EPS_OUTSIDE in slips else (var + eps) ** power

    def moved(stat: np.ndarray, value: np.ndarray) -> np.ndarray:
        rate = 1 - given.update_rate if Slip.RATE_SWAPPED in slips else given.update_rate
        return stat if Slip.NOT_RUNNING in slips else stat + rate * (value.ravel() - stat)

    def total(X: np.ndarray) -> np.ndarray:
        return X.sum(int(Slip.SUM_BY_ROWS in slips)) / (m if Slip.MEAN_FOR_SUM in slips else 1)

    mean = average(Z) * (m if Slip.SUM_FOR_MEAN in slips else 1)
    var = Z.var(axis) if Slip.STYLE in slips else average((Z - mean) ** 2)
    var *= m if Slip.SUM_FOR_VARIANCE in slips else m / (m - 1) if Slip.UNBIASED in slips else 1
    s, unbiased = spread(var), var * m / (m - 1)
    Z_norm, dZ_norm = (Z - mean) / s, gamma * dout
    fixed = (Z - given.running_mean) / spread(given.running_var)
    via_mean = average(dZ_norm) * (m if Slip.DMEAN_WHOLE in slips else 1)
    via_mean = via_mean * (Slip.CONSTANT_MEAN not in slips)
    via_variance = Z_norm * average(dZ_norm * Z_norm) * (Slip.CONSTANT_VARIANCE not in slips)
    return {
        "out": gamma * Z_norm + beta,
        "running_mean": moved(given.running_mean, mean),
        "running_var": moved(given.running_var, var if Slip.RUNNING_BIASED in slips else unbiased),
        "inference": gamma * (Z_norm if Slip.BATCH_AT_INFERENCE in slips else fixed) + beta,
        "dgamma": total(dout * (Z if Slip.DGAMMA_FROM_Z in slips else Z_norm)),
        "dbeta": total(dout),
        "dZ": (dZ_norm - via_mean - via_variance) / s * (m if Slip.DZ_TIMES_M in slips else 1),
    }


def examine(answer: Any) -> Iterator[Finding]:
    kind, rng = class_of(answer, Layer), np.random.default_rng(0)
    others = settings_for(kind, DEFAULTS, eps=0.01, update_rate=0.3)
    for columns, batches, settings in (5, [5], DEFAULTS), (3, [8, 8, 70], others):
        bench = Bench(make(kind, "eps=1e-5, update_rate=0.1", **settings), (columns,))
        starts_right = all(np.all(bench.read(name) == value) for name, value in START.items())
        for m in batches:
            yield from _one_batch(bench, rng, (m, columns), settings)
        fault = "Until a training pass, gamma and running_var must be 1, and the other two 0."
        yield rule("starting values", starts_right, fault)
        yield bench.loans.finding()


def _one_batch(
    bench: Bench, rng: np.random.Generator, shape: tuple[int, int], settings: dict[str, float]
) -> Iterator[Finding]:
    scales = np.geomspace(0.003, 3, shape[1])  # ε shows only where the variance is small
    Z, dout = rng.normal(1, 1, shape) * scales, rng.standard_normal(shape)
    gamma, beta, mean, var = rng.uniform(0.5, 2, (4, shape[1]))
    running = {"running_mean": mean * scales, "running_var": var * scales**2}
    given = SimpleNamespace(Z=Z, dout=dout, gamma=gamma, beta=beta, **running, **settings)
    case = f"Z of shape {shape}, eps={given.eps} and update_rate={given.update_rate}"
    expected = Expected(formulas, Slip, case, given)

    bench.write(gamma=gamma, beta=beta, **running)
    inference = bench.forward(Z, training=False)
    unmoved = all(np.array_equal(bench.read(name), running[name]) for name in running)
    bench.write(**running)
    yield expected.compare("out", bench.forward(Z))
    for name in running:
        yield expected.compare(name, bench.read(name))
    yield expected.compare("inference", inference)
    yield rule("inference", unmoved, "It moves the running statistics. Only training may do that.")
    dZ = bench.backward(dout)
    parameters = bench.parameters_finding(set(), gamma=gamma, beta=beta)
    yield expected.compare("dgamma", bench.read("dgamma"))
    yield expected.compare("dbeta", bench.read("dbeta"))
    yield expected.compare("dZ", dZ)
    yield parameters
