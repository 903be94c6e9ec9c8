"""The public kernels, and their accuracy. native/test_builds.py runs this on each build."""

import inspect
import math

import numpy as np
import pytest
from kernel_cases import NAMES, case, change_floats, results
from op_cases import DTYPES, SIZES, assert_close, assert_same_bits

from fastnn import kernels, reference
from fastnn._compiler import threads


def assert_agrees(name, arguments, options, dtype):
    precise = change_floats(lambda X: X.astype(np.float64), arguments)
    exact = results(reference, name, precise, options)
    assert_close(results(kernels, name, arguments, options), exact, dtype, name)


def test_the_functions_are_those_of_the_reference():
    assert sorted(kernels.__all__) == sorted(NAMES)
    for name in NAMES:
        ours, theirs = getattr(kernels, name), getattr(reference, name)
        assert inspect.signature(ours).parameters == inspect.signature(theirs).parameters
        assert ours.__doc__


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_the_reference(name, dtype):
    """The arguments reach the op, which ops/test_lowerings.py tries at many more sizes."""
    for size in SIZES[::5]:
        assert_agrees(name, *case(name, *size, dtype), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_product_at_every_shape_of_tile(dtype):
    rng = np.random.default_rng(0)
    for rows in range(1, 19):
        for columns in (1, 3, 5, 9, 13, 17, 25, 33, 49, 65, 81):
            # Small whole numbers, so that every sum is exact.
            shapes = [(rows, columns), (rows, 19), (columns, 19), columns]
            dZ, A, W, b = (rng.integers(-9, 10, shape).astype(dtype) for shape in shapes)
            assert_same_bits([kernels.dense_forward(A, W, b)], [A @ W.T + b])
            assert_same_bits(kernels.dense_backward(dZ, A, W), [dZ @ W, dZ.T @ A, dZ.sum(axis=0)])


def whole_numbers(rng, shape, dtype):
    """Small ones, so that every sum is exact."""
    return rng.integers(-4, 5, shape).astype(dtype)


def assert_exact(name, *arguments, **options):
    """Written over NaN, in case a kernel skips a pixel or adds to what is there."""
    expected = results(reference, name, arguments, options)
    out = tuple(np.full(X.shape, np.nan, X.dtype) for X in expected)
    getattr(kernels, name)(*arguments, **options, out=out if len(out) > 1 else out[0])
    np.testing.assert_equal(list(out), list(expected))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(40))
def test_convolution_with_any_window(seed, dtype):
    rng = np.random.default_rng(seed)
    channels, filters = rng.choice([1, 3, 16, 37, 112]), rng.choice([1, 16, 33])
    A = whole_numbers(rng, (rng.integers(1, 4), *rng.integers(5, 26, 2), channels), dtype)
    W = whole_numbers(rng, (filters, *rng.integers(1, 6, 2), channels), dtype)
    b = whole_numbers(rng, filters, dtype) if seed % 2 else None
    stride = (1 if seed % 4 else 2, int(rng.integers(1, 3)))
    padding = ["same", "valid", tuple(rng.integers(0, 7, 2).tolist())][seed % 3]
    dZ = whole_numbers(rng, reference.conv2d_forward(A, W, b, stride, padding).shape, dtype)
    assert_exact("conv2d_forward", A, W, b, stride, padding)
    assert_exact("conv2d_backward", dZ, A, W, stride, padding)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(18))
def test_convolution_by_winograd_tiles(seed, dtype):
    """Its only fractions are halves and quarters, so whole numbers stay exact."""
    rng = np.random.default_rng(seed)
    channels, filters = rng.choice([16, 19, 64, 67, 130], 2)
    A = whole_numbers(rng, (rng.integers(1, 5), *rng.integers(11, 17, 2), channels), dtype)
    W = whole_numbers(rng, (filters, 3, 3, channels), dtype)
    b = whole_numbers(rng, filters, dtype) if seed % 2 else None
    padding = ["same", "valid", tuple(rng.integers(0, 4, 2).tolist())][seed % 3]
    dZ = whole_numbers(rng, reference.conv2d_forward(A, W, b, 1, padding).shape, dtype)
    assert_exact("conv2d_forward", A, W, b, 1, padding)
    assert_exact("conv2d_backward", dZ, A, W, 1, padding)


@pytest.mark.parametrize("dtype", DTYPES)
def test_winograd_tiles_are_as_accurate_as_other_kernels(dtype):
    rng = np.random.default_rng(0)
    shapes = [(3, 13, 14, 70), (3, 13, 14, 130), (70, 3, 3, 130)]
    dZ, A, W = (rng.normal(1, 1, shape).astype(dtype) for shape in shapes)
    assert_agrees("conv2d_forward", [A, W, None, 1, "same"], {}, dtype)
    assert_agrees("conv2d_backward", [dZ, A, W, 1, "same"], {}, dtype)


@pytest.mark.parametrize("pixel", [(0, 0), (3, 4), (4, 3), (6, 7)])
def test_a_nan_pixel_spoils_only_the_outputs_that_see_it(pixel):
    A, W = np.ones((2, 7, 8, 16), "float32"), np.ones((16, 3, 3, 16), "float32")
    A[0][pixel][5] = np.nan
    assert_exact("conv2d_forward", A, W, None, 1, "same")


@pytest.mark.parametrize("image", [(6, 6), (7, 6), (6, 7), (5, 8)])
@pytest.mark.parametrize("padding", ["valid", "same", 1])
@pytest.mark.parametrize("size", [2, 3, (2, 3)])
def test_pooling_windows_that_lie_side_by_side(size, padding, image):
    rng = np.random.default_rng(0)
    A = whole_numbers(rng, (2, *image, 16), "float32")
    pooled = reference.maxpool2d_forward(A, size, padding=padding)
    dout = whole_numbers(rng, pooled.shape, "float32")
    assert_exact("maxpool2d_backward", dout, A, size, padding=padding)


@pytest.mark.parametrize("name", NAMES)
def test_real_threads_give_the_same_bits(name, monkeypatch):
    """ops/test_splits.py only plays them, and so cannot see them meet in scratch memory."""
    for call in (case(name, 49, 129, "float32"), case(name, 1103, 24, "float64")):
        monkeypatch.setattr(threads, "forced", 1)
        expected = results(kernels, name, *call)
        monkeypatch.setattr(threads, "forced", 5)
        assert_same_bits(results(kernels, name, *call), expected)


@pytest.mark.parametrize("seed", [0, 2**32 + 1, 2**53, 2**53 + 1, 2**64 - 1])
def test_dropout_draws_the_masks_of_the_reference(seed):
    A = np.ones((3, 5, 37))
    found, expected = (module.dropout_forward(A, 0.25, seed) for module in (kernels, reference))
    assert_same_bits(found, expected)
    assert set(found[0].flat) == {0, 4 / 3}
    assert_same_bits(kernels.dropout_forward(A, 0.25, mask=found[1].tolist()), expected)


def test_batch_norm_does_not_cancel_far_from_zero():
    Z = np.float32([[10000, 0.1], [10001, 0.1], [10002, 0.1], [10003, 0.1]])
    out, _, var = kernels.batchnorm_forward(Z, np.float32([1, 1]), np.float32([0, 7]))
    assert var.tolist() == [1.25, 0]
    np.testing.assert_allclose(out[:, 0], [-1.341635, -0.447212, 0.447212, 1.341635], atol=1e-6)
    assert (out[:, 1] == 7).all()


def test_long_sums_keep_their_accuracy():
    A = np.full((300_000, 2), 0.1, np.float32)
    _, dW, db = kernels.dense_backward(A, A, A[:2])
    np.testing.assert_allclose(dW, 3000, rtol=3e-5)
    np.testing.assert_allclose(db, 30000, rtol=3e-5)


def test_leading_axes_count_as_rows():
    rng = np.random.default_rng(0)
    A, W, b = rng.normal(size=(2, 3, 4, 5)), rng.normal(size=(5, 5)), rng.normal(size=5)
    for X in (A, A[0, 0, 0]):
        assert_agrees("dense_forward", [X, W, b], {}, "float64")
        for kind in ("batchnorm", "layernorm"):
            assert_agrees(f"{kind}_forward", [X, b, b], {}, "float64")
            statistics = getattr(kernels, f"{kind}_forward")(X, b, b)[1:]
            assert_agrees(f"{kind}_backward", [X**2, X, b, *statistics], {}, "float64")
        assert_agrees("mse_loss", [X, X**2], {}, "float64")


@pytest.mark.parametrize("dtype", DTYPES)
def test_huge_logits(dtype):
    value, dZ = kernels.cross_entropy_loss(np.array([[1000, 0]], dtype), [1])
    assert (value, dZ.tolist()) == (1000, [[1, -1]])
    value, dZ = kernels.binary_cross_entropy_loss(*np.array([[[1000, -1000]], [[0, 0]]], dtype))
    assert (value, dZ.tolist()) == (500, [[0.5, 0]])


def exponential(x):
    """The kernels' own exp: the Poisson gradient for y = 0, over a power of two of outputs."""
    return kernels.poisson_loss(x[:, None], np.zeros_like(x)[:, None])[1][:, 0] * len(x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("ours", "exact"),
    [
        (exponential, np.exp),
        (kernels.tanh_forward, np.tanh),
        (kernels.sigmoid_forward, lambda x: 1 / (1 + np.exp(-x))),
        (kernels.silu_forward, lambda x: x / (1 + np.exp(-x))),
    ],
    ids=["exp", "tanh", "sigmoid", "silu"],
)
def test_relative_error_is_a_few_roundings(ours, exact, dtype):
    sizes = np.concatenate([np.geomspace(1e-20, 1, 4096), np.linspace(1, 70, 4096)])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    error = np.abs(ours(x) / exact(x.astype(np.longdouble)) - 1)
    assert error.max() <= 3 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_normal_distribution_in_gelu(dtype):
    x = np.linspace(-12, 12, 10_000, dtype=dtype)
    exact = [math.erfc(-z / math.sqrt(2)) / 2 for z in x.tolist()]
    assert np.abs(kernels.gelu_forward(x) / x - exact).max() <= 4 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", DTYPES)
def test_extreme_values_saturate_and_nan_stays_visible(dtype):
    x = np.array([-np.inf, -1e30, -800, 800, 1e30, np.inf], dtype)
    assert kernels.sigmoid_forward(x).tolist() == [0, 0, 0, 1, 1, 1]
    assert kernels.tanh_forward(x).tolist() == [-1, -1, -1, 1, 1, 1]
    for name in ("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu"):
        A = getattr(kernels, f"{name}_forward")(np.array([1, np.nan, -1], dtype))
        assert np.isnan(A).tolist() == [False, True, False]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [1, 4, 17, 33, 100, 104, 130])
@pytest.mark.parametrize("rows", [30, 61, 900])
def test_a_product_with_a_nearly_empty_last_vector(rows, width, order, dtype):
    """Those columns are computed with rows in the lanes, except in a product of a few rows."""
    rng = np.random.default_rng(0)
    A, dZ = rng.normal(size=(2, rows, width + 32)).astype(dtype)
    W = rng.normal(size=(width + 32, width + 32)).astype(dtype, order=order)
    Z = kernels.dense_forward(A, W[:width], W[0, :width])
    dA, _, _ = kernels.dense_backward(dZ, A[:, :width], W[:, :width])
    np.testing.assert_array_equal(Z[-3:], kernels.dense_forward(A[-3:], W[:width], W[0, :width]))
    few = kernels.dense_backward(dZ[-3:], A[-3:, :width], W[:, :width])
    np.testing.assert_array_equal(dA[-3:], few[0])

    whole_A, whole_dZ = np.rint(3 * A[:, :width]), np.rint(3 * dZ) + 20
    _, dW, _ = kernels.dense_backward(whole_dZ, whole_A, W[:, :width])
    np.testing.assert_array_equal(dW, whole_dZ.T @ whole_A)
