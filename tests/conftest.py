import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastnn as nn
from fastnn._compiler import threads as _threads

# Repeatable, and indifferent to a busy machine. `--hypothesis-profile=search` tries new examples.
settings.register_profile(
    "search", deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("repeatable", settings.get_profile("search"), derandomize=True)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def default_threads():
    """No test's choice of threads reaches the next."""
    yield
    _threads.forced = None
    nn.set_num_threads(None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["native", "numpy"])
def backend(request):
    return request.param
