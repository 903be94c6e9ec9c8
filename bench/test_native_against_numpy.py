"""`make bench`: each op's kernel against its reference, and the two backends on whole networks."""

import numpy as np
import pytest
from op_cases import DIRECT, by_reference, direct_call, draw

from bench.networks import NETWORKS
from bench.sides.with_fastnn import trainer
from fastnn import functional as F
from fastnn._compiler.native import NativeRunner
from fastnn._compiler.runner import NumpyRunner
from fastnn._graph import steps
from fastnn._graph.graph import Graph
from fastnn._native.splits import KERNELS
from fastnn._ops import OPS, PRIMITIVES
from fastnn._tensors.scope import tensors_for
from fastnn._tensors.tensor import Tensor, symbol_of
from fastnn.reference.window import Window

pytestmark = pytest.mark.parametrize("backend", ["native", "numpy"])


def typical_case(name):
    """A batch of 256 rows of 256 values, or of 32 images of 14×14 pixels with 32 channels."""
    if "window" not in OPS[name].asks:
        return draw(name, 256, 256, "float32", inputs=256)
    geometry = (2, 2, "valid") if "pool" in name else (3, 1, "same")
    settings = {"window": Window.over((14, 14), *geometry)}
    return draw(name, 32, 32, "float32", settings=settings, samples=32, filters=32)


@pytest.mark.benchmark(max_time=0.5)
@pytest.mark.parametrize("name", DIRECT)
def test_op(benchmark, name, backend):
    case = typical_case(name)
    native, settings = direct_call(case), case.plain_settings()
    for found, exact in zip(native(), by_reference(case), strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-3)

    def numpy():
        return case.op.reference(*case.inputs, **settings)

    benchmark.group = name
    benchmark(native if backend == "native" else numpy)


def on_itself(op):
    return lambda x: Tensor(op(*[symbol_of(x)] * len(op.inputs)))


# The primitives have no patterns to draw from, so each family has an expression.
EXPRESSIONS = {name: on_itself(op) for name, op in PRIMITIVES.items() if f"{name}_each" in KERNELS}
EXPRESSIONS |= {
    "sum of each row": lambda x: x.sum(1),
    "max of each row": lambda x: x.max(1),
    "centring columns": lambda x: x - x.mean(0),
    "softmax": F.softmax,
    "slice and join": lambda x: np.concatenate([x[:, 100:], x[:, :100]], 1),
    "transpose": lambda x: x.reshape(-1, 16, 16).mT.reshape(-1, 256),  # so NumPy copies too
    "stacked product": lambda x: x.reshape(-1, 16, 16) @ x.reshape(-1, 16, 16),
    "look up": lambda x: F.take(np.eye(64), x[:, :8] > 1),
    "uniform": F.uniform_like,
}


def runner_of(expression, kind):
    """Returns a function that runs it on 256 rows of 256 values, and its result."""
    with Graph(np.dtype("float32"), 256, training=True) as graph, tensors_for(graph):
        graph.seed = 0
        x = graph.input((256,))
        graph.kept.add(out := symbol_of(expression(Tensor(x))))
    runner, table = kind(graph), steps.new_table(1)
    table[0, steps.ROWS], runner.step = 256, table[0]
    runner.write(x, np.random.default_rng(0).uniform(0.5, 2, (256, 256)).astype("float32"))
    runner.run(table)
    return lambda: runner.run(table), runner.read(out)


@pytest.mark.benchmark(max_time=0.5)
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression(benchmark, name, backend):
    (native, found), (numpy, exact) = (
        runner_of(EXPRESSIONS[name], kind) for kind in (NativeRunner, NumpyRunner)
    )
    np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-3)
    benchmark.group = name
    benchmark(native if backend == "native" else numpy)


@pytest.mark.parametrize("name", NETWORKS)
def test_epoch(benchmark, name, backend):
    fit = trainer(NETWORKS[name], backend)
    first_loss = fit(1)
    benchmark.group = f"an epoch of {name}"
    assert benchmark.pedantic(fit, args=(1,), rounds=5) < first_loss
