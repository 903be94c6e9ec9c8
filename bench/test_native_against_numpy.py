"""`make bench`: each op's kernel against its reference, and the two backends on whole networks."""

import numpy as np
import pytest
from op_cases import DIRECT, by_reference, direct_call, draw

from bench.networks import NETWORKS
from bench.sides.with_fastnn import trainer
from fastnn._ops import OPS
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


@pytest.mark.parametrize("name", NETWORKS)
def test_epoch(benchmark, name, backend):
    fit = trainer(NETWORKS[name], backend)
    first_loss = fit(1)
    benchmark.group = f"an epoch of {name}"
    assert benchmark.pedantic(fit, args=(1,), rounds=5) < first_loss
