"""The kernels of NumPy's functions: at the edges of their domains, and to the last digits."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tensor_helpers import computed

import fastnn as nn
from fastnn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = "exp expm1 exp2 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh absolute sign floor "
UNARY += "ceil trunc round reciprocal square negative isnan isinf isfinite"
BINARY = "power maximum minimum divide remainder less less_equal greater greater_equal "
BINARY += "equal not_equal logical_and"


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def special(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, 0.1, 0.5, 1, 2, 2.5, 3, 100, 1e4, 1e-20, limits.tiny, limits.max, np.inf])
    return np.array([*sizes, *-sizes, np.nan], dtype)


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def assert_follows_numpy(function, *arrays, backend="native"):
    limits = np.finfo(arrays[0].dtype)  # the kernels take a subnormal number for 0
    found = computed(function, *arrays, backend=backend)
    assert_allclose(found, function(*arrays), 4 * limits.eps, limits.tiny)


@pytest.mark.parametrize("name", UNARY.split())
def test_one_operand(name, special, backend):
    assert_follows_numpy(getattr(np, name), special, backend=backend)


@pytest.mark.parametrize("name", BINARY.split())
def test_two_operands(name, special):
    assert_follows_numpy(getattr(np, name), *pairs(special))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, 1.5, -1, -2, -8, 9])
def test_powers_that_are_written_as_numbers(exponent, special):
    assert_follows_numpy(lambda x: x**exponent, special)


def test_logaddexp(special):
    """Its two terms may cancel, so near 0 its error is that of a number near 1."""
    eps, operands = np.finfo(special.dtype).eps, pairs(special)
    assert_allclose(computed(np.logaddexp, *operands), np.logaddexp(*operands), 4 * eps, eps)


def test_floor_division(special):
    a, b = pairs(special[(abs(special) <= 1e4) & ((special == 0) | (abs(special) > 0.01))])
    assert_follows_numpy(np.floor_divide, a, b)


def test_clip(special):
    assert_follows_numpy(lambda x, low: np.clip(x, low, 2), *pairs(special))
    assert_follows_numpy(lambda x, high: np.clip(x, -1, high), *pairs(special))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "sum", "prod"])
def test_reductions(name, axis, special):
    assert_follows_numpy(partial(getattr(np, name), axis=axis), np.stack(pairs(special), axis))


def samples(kind, dtype, rng, count=20_000):
    low, high = np.log([np.finfo(dtype).tiny, np.finfo(dtype).max])
    signs = rng.choice([-1, 1], count)
    return {
        "exponents": rng.uniform(low + 1, high - 1, count),
        "positive": np.exp(rng.uniform(low + 1, high - 1, count)),
        "small": signs * np.exp(rng.uniform(-30, -0.1, count)),
        "near 1": 1 + signs * np.exp(rng.uniform(-15, -1, count)),
        "angles": signs * np.exp(rng.uniform(0, 15, count)),
        "right angles": np.round(signs * np.exp(rng.uniform(0, 14, count))) * np.pi / 2,
    }[kind].astype(dtype)


ACCURACY = {  # units in the last place, and where to try
    np.exp: (2, ["exponents", "small"]),
    np.expm1: (3, ["exponents", "small"]),
    np.log: (4, ["positive", "near 1"]),
    np.log1p: (4, ["positive", "small"]),
    np.sqrt: (1, ["positive"]),
    np.sin: (3, ["small", "angles", "right angles", "positive"]),
    np.cos: (3, ["small", "angles", "right angles", "positive"]),
    np.tanh: (3, ["small", "angles"]),
}


@pytest.mark.parametrize("function", ACCURACY, ids=lambda f: f.__name__)
def test_accuracy(function, dtype, rng):
    most, kinds = ACCURACY[function]
    x = np.concatenate([samples(kind, dtype, rng) for kind in kinds])
    exact = function(x.astype(np.longdouble))
    assert (abs(computed(function, x) - exact) / np.spacing(abs(exact).astype(dtype))).max() <= most


def test_masked_and_huge_logits(dtype, backend):
    logits = np.array([[0, -np.inf, 0], [1e4, 1e4, -1e4]], dtype)
    shares = np.array([[0.5, 0, 0.5], [0.5, 0.5, 0]])
    assert_array_equal(computed(F.softmax, logits, backend=backend), shares)
    assert_array_equal(computed(partial(F.softmax, axis=0), logits.T, backend=backend), shares.T)
    assert_allclose(np.exp(computed(F.log_softmax, logits, backend=backend)), shares, 1e-6)
    assert_allclose(computed(F.logsumexp, logits, backend=backend), np.log(2) + logits[:, 0], 1e-6)


AT_ZERO = {
    "abs": (abs, 0),
    "relu": (F.relu, 0),
    "a tie": (lambda x: np.maximum(x, 0), 0.5),
    "ties along an axis": (np.max, 1 / 3),
    "a bound": (lambda x: np.clip(x, 0, 1), 1),
    "norm": (np.linalg.norm, 0),
    "std": (np.std, 0),
    "prod": (np.prod, 0),
    "x to the 0": (lambda x: x**0, 0),
    "x to the 1.5": (lambda x: x**1.5, 0),
    "0 to the x": (lambda x: 0 ** (x + 1), 0),
    "sqrt": (np.sqrt, np.inf),
}


@pytest.mark.parametrize("name", AT_ZERO)
def test_slopes_at_zero(name, backend):
    function, expected = AT_ZERO[name]
    slope = computed(nn.grad(lambda x: function(x).sum()), np.zeros(3), backend=backend)
    assert_array_equal(slope, np.full(3, expected))


def test_exp_overflows_no_sooner_than_numpys(dtype):
    edge = np.log(np.finfo(dtype).max)
    assert_follows_numpy(np.exp, (edge + np.array([-9, -0.3, -0.01, 0.01])).astype(dtype))
