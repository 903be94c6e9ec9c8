import struct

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


@pytest.fixture
def idx_folder(tmp_path):
    """The digits, written as MNIST's four files."""
    X, y, X_test, y_test = nn.datasets.load_digits(flatten=False)
    names = ["train-images", "train-labels", "t10k-images", "t10k-labels"]
    for name, array in zip(names, [255 * X, y, 255 * X_test, y_test], strict=True):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (tmp_path / f"{name}-idx{array.ndim}-ubyte").write_bytes(
            header + array.astype("uint8").tobytes()
        )
    return tmp_path
