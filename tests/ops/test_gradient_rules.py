"""Every op's gradient rule, through the reverse pass, against central differences in float64."""

import numpy as np
import pytest
from model_helpers import slope
from op_cases import Recorded, by_reference, draw

from fastnn._compiler.native import NativeRunner
from fastnn._compiler.runner import NumpyRunner
from fastnn._graph.reverse import backpropagate
from fastnn._ops import OPS, PRIMITIVES
from fastnn._ops.moving import total

RUNNERS = {"native": NativeRunner, "numpy": NumpyRunner}
SIZES = [(1, 1), (5, 3), (9, 17), (4, 33), (400, 3)]  # the last is tall
CONSTANTS = {"y", "weights", "mean", "var", "mask"}  # inputs that need no gradient


def gradients(case, upstream, backend):
    """Of the first output times `upstream`, for each input that the rule gives one."""
    with Recorded(case) as graph:
        case.op(*graph.inputs, **case.settings)
        out = graph.nodes[0].outputs[0]
        d = graph.given(upstream) if out.batched else out
        found = backpropagate(graph, [(out, d)], filter(None, graph.inputs), total)
    return graph.results([found.get(x) for x in graph.inputs], RUNNERS[backend])


def assert_matches_differences(case, backend, rng):
    shape = np.shape(by_reference(case)[0])
    upstream = rng.normal(size=shape) if shape else 1.0  # a loss is where differentiation starts
    found = gradients(case, upstream, backend)
    for name, X, dX in zip(case.names, case.inputs, found, strict=True):
        if X is None or (dX is None and name in CONSTANTS):
            continue
        dX = np.zeros_like(X) if dX is None else dX
        assert np.shape(dX) == X.shape, f"d{name} of {case}"
        for direction in rng.normal(size=(2, *X.shape)):
            expected = slope(lambda: np.sum(by_reference(case)[0] * upstream), X, direction)
            assert np.sum(dX * direction) == pytest.approx(expected, 1e-6, 1e-7), f"d{name}, {case}"


@pytest.mark.parametrize(
    "name", [n for n, op in OPS.items() if op.gradient and n not in PRIMITIVES]
)
def test_the_rule_gives_the_slope(name, backend, rng):
    for size in SIZES:
        assert_matches_differences(draw(name, *size, "float64", inputs=size[1] + 2), backend, rng)


def test_a_wrong_rule_is_noticed(backend, rng, monkeypatch):
    monkeypatch.setattr(OPS["tanh_forward"], "gradient", OPS["sigmoid_forward"].gradient)
    with pytest.raises(AssertionError, match="dZ, tanh_forward"):
        assert_matches_differences(draw("tanh_forward", 5, 3, "float64"), backend, rng)
