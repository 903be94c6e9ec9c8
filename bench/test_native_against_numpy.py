"""`pytest bench`: the native backend against the NumPy one, grouped by kernel and by network."""

import numpy as np
import pytest

from bench.kernels import KERNELS, fastnn_calls, operands
from bench.networks import NETWORKS
from bench.sides.with_fastnn import trainer
from fastnn import kernels, reference

BACKENDS = {"native": kernels, "numpy": reference}
CASES = {
    f"{kernel} {'x'.join(map(str, shape))}": (kernel, shape)
    for kernel, (shapes, _) in KERNELS.items()
    for shape in shapes
}


@pytest.mark.benchmark(max_time=0.2)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", CASES)
def test_kernel(benchmark, case, backend):
    kernel, shape = CASES[case]
    arrays = operands(shape)
    benchmark.group = f"kernel: {case}"
    results = benchmark(fastnn_calls(BACKENDS[backend], *arrays)[kernel])
    assert_same_results(results, fastnn_calls(reference, *arrays)[kernel]())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", NETWORKS)
def test_epoch(benchmark, name, backend):
    network = NETWORKS[name]
    fit = trainer(network, backend)
    first_loss = fit(1)
    benchmark.group = f"network: {name}, an epoch of {network.steps} steps"
    assert benchmark.pedantic(fit, args=(1,), rounds=5) < first_loss


def assert_same_results(results, expected):
    if not isinstance(results, tuple):
        results, expected = (results,), (expected,)
    for result, array in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, array, rtol=1e-4, atol=1e-3)
