"""The exercise "dense"."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum
from typing import Any

import numpy as np

from ..layers import Layer
from ._comparing import Expected, Outputs, rule
from ._feedback import Finding
from ._running import Bench, class_of, make

STATEMENT = """
Write a dense layer. Each of the m rows of A is a sample, and W has shape (units, inputs).

    Z = A Wᵀ + b

backward gets dZ, the gradient of the loss with respect to Z. It sets self.dW and self.db,
and returns dA. Each gradient has the shape of its array. The loss has divided by m already.
"""

SKELETON = """
import numpy as np

import fastnn as nn


class MyDense(nn.Layer):
    def __init__(self, units):
        self.units = units

    def build(self, input_shape):
        (inputs,) = input_shape
        W = self.rng.normal(size=(self.units, inputs)) / np.sqrt(inputs)
        self.add_parameter("W", W, penalized=True)
        self.add_parameter("b", np.zeros(self.units))

    def forward(self, A, training):
        raise NotImplementedError  # return Z, and keep on self what backward needs

    def backward(self, dZ):
        raise NotImplementedError  # set self.dW and self.db, and return dA
"""


class Slip(Enum):
    NO_BIAS = "The bias b is never added."
    Z_TRANSPOSED = "W is transposed: its shape is (units, inputs), so Z = A Wᵀ + b."
    RELU = "A ReLU is applied. The activation is a layer of its own."
    DW_TRANSPOSED = "dW is transposed: it has the shape of W, so dW = dZᵀ A."
    DW_FROM_OUTPUT = "dW uses this layer's output. It needs the input, the previous layer's A."
    DW_OTHER_AXIS = "dW must sum over the samples, which are the rows: dW = dZᵀ A."
    MEAN = "This is a mean over the rows where a sum is needed: dZ has the 1/m already."
    DB_OTHER_AXIS = "db is summed over the wrong axis. Add up the rows, with axis=0."
    DA_TRANSPOSED = "W is transposed: on the way back, dA = dZ W."


def formulas(slips: Collection[Slip], A: Any, W: Any, b: Any, dZ: Any) -> Outputs:
    Z = A @ (W if Slip.Z_TRANSPOSED in slips else W.T)
    if Slip.NO_BIAS not in slips:
        Z = Z + b
    if Slip.RELU in slips:
        Z = np.maximum(Z, 0)
    seen = Z if Slip.DW_FROM_OUTPUT in slips else A
    dW = dZ @ seen.T if Slip.DW_OTHER_AXIS in slips else dZ.T @ seen
    divisor = len(A) if Slip.MEAN in slips else 1
    return {
        "Z": Z,
        "dW": (dW.T if Slip.DW_TRANSPOSED in slips else dW) / divisor,
        "db": dZ.sum(axis=1 if Slip.DB_OTHER_AXIS in slips else 0) / divisor,
        "dA": dZ @ (W.T if Slip.DA_TRANSPOSED in slips else W) / divisor,
    }


def examine(answer: Any) -> Iterator[Finding]:
    kind, rng = class_of(answer, Layer), np.random.default_rng(0)
    # Square arrays come first: there a wrong axis gives telling numbers, and not an exception.
    for inputs, units, batches in (4, 4, [4]), (5, 3, [7, 7, 1]), (1, 6, [2]), (40, 1, [150]):
        bench = Bench(make(kind, "units", units), (inputs,))
        start = bench.read("W")
        for m in batches:
            A, W, b, dZ = map(
                rng.standard_normal, [(m, inputs), (units, inputs), (units,), (m, units)]
            )
            case = f"A of shape {A.shape} and W of shape {W.shape}"
            expected = Expected(formulas, Slip, case, A, W, b, dZ)
            bench.write(W=W, b=b)
            yield expected.compare("Z", bench.forward(A, training=False))
            yield expected.compare("Z", bench.forward(A))
            dA = bench.backward(dZ)
            parameters = bench.parameters_finding({"W"}, W=W, b=b)
            yield expected.compare("dW", bench.read("dW"))
            yield expected.compare("db", bench.read("db"))
            yield expected.compare("dA", dA)
            yield parameters
        fault = "W must start at random, or all units will learn the same."
        yield rule("parameters", np.ptp(start) > 0, fault)
        yield bench.loans.finding()
