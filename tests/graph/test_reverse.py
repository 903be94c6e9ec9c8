"""The reverse pass on small graphs, against derivatives taken by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from op_cases import Recorded, draw

from fastnn._compiler.native import NativeRunner
from fastnn._compiler.runner import NumpyRunner
from fastnn._graph.op import Op
from fastnn._graph.reverse import backpropagate
from fastnn._ops.activations import tanh_forward
from fastnn._ops.dense import dense_forward
from fastnn._ops.moving import add, total

X, D = np.random.default_rng(0).normal(size=(2, 5, 3))
ONE, TWO, OUT = {"A": "..."}, {"A": "...", "B": "..."}, {"out": "..."}

# Neither has a lowering.
floor = Op(lambda A: np.floor(A), ONE, OUT, name="floor")
times = Op(lambda A, B: A * B, TWO, OUT, gradient=lambda d, A, B: (times(d, B), times(d, A)))


@pytest.fixture
def graph():
    with Recorded(draw("tanh_forward", 5, 3, "float64")) as graph:
        yield graph


@pytest.fixture(params=[NativeRunner, NumpyRunner])
def runner(request):
    return request.param


def test_a_tensor_used_several_times_gets_the_sum(graph, runner):
    x = graph.given(X)
    a = tanh_forward(x)
    out = add(add(a, a), x)
    gradients = backpropagate(graph, [(out, graph.given(D))], [x], total)
    dx, da = graph.results([gradients[x], gradients[a]], runner)
    assert_allclose(da, 2 * D)
    assert_allclose(dx, D * (1 + 2 / np.cosh(X) ** 2))


def test_a_fork_has_the_gradient_of_its_own_use(graph, runner):
    x = graph.given(X)
    branch = graph.fork(x)
    gradients = backpropagate(graph, [(add(tanh_forward(branch), x), graph.given(D))], [x], total)
    own, whole = graph.results([gradients[branch], gradients[x]], runner)
    assert_allclose(own, D / np.cosh(X) ** 2)
    assert_allclose(whole, own + D)


def test_an_op_with_no_lowering_runs_its_reference_between_compiled_ones(graph, runner):
    x = graph.given(X)
    out = tanh_forward(times(tanh_forward(x), x))
    dx = backpropagate(graph, [(out, graph.given(D))], [x], total)[x]
    found, expected = graph.results([out, dx], runner), np.tanh(np.tanh(X) * X)
    assert_allclose(found[0], expected)
    assert_allclose(found[1], D * (1 - expected**2) * (np.tanh(X) + X / np.cosh(X) ** 2))


def test_only_what_leads_to_a_wanted_gradient_is_recorded(graph):
    x, W = graph.given(X), graph.given(np.eye(3), batched=False)
    tanh_forward(W)  # which the output does not depend on
    out = times(dense_forward(tanh_forward(x), W, None), x)
    forward = len(graph.nodes)
    gradients = backpropagate(graph, [(out, graph.given(D))], [W], total)
    product, dense = graph.nodes[forward:]
    assert product.op is times and product.inputs[1] is x
    assert dense.outputs == (None, gradients[W], None)
    assert x not in gradients


def test_an_op_with_no_gradient_is_named_only_if_it_is_in_the_way(graph):
    x, y, d = graph.given(X), graph.given(X), graph.given(D)
    out = add(floor(x), y)
    assert backpropagate(graph, [(out, d)], [y], total)[y] is d
    with pytest.raises(TypeError, match="floor has no gradient"):
        backpropagate(graph, [(out, d)], [x], total)
