"""Any layout gives the same numbers, `out=` is safe, and bad input gets an error, not a crash."""

import contextlib

import numpy as np
import pytest
from kernel_cases import NAMES, case, change_floats, results
from op_cases import assert_same_bits

from fastnn import kernels

UPDATES = [name for name in NAMES if name.endswith("update")]
PURE = [name for name in NAMES if name not in UPDATES]
SIZES = [(16, 16), (21, 19)]


def amid_nan(X):
    """Rows that are far apart, with NaN wherever a kernel must not look."""
    wide = np.full((*X.shape[:-1], X.shape[-1] + 19), np.nan, X.dtype)
    wide[..., 3:-16] = X
    return wide[..., 3:-16]


def unaligned(X):
    return np.frombuffer(bytearray(b"\0" + X.tobytes()), X.dtype, offset=1).reshape(X.shape)


def read_only(X):
    return np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)


WRITABLE_LAYOUTS = [
    np.asfortranarray,
    amid_nan,
    unaligned,
    lambda X: np.flip(np.flip(X).copy()),
    lambda X: np.flip(np.flip(X, 0).copy(), 0),
    lambda X: np.repeat(X, 2, axis=-1)[..., ::2],
]
LAYOUTS = [*WRITABLE_LAYOUTS, read_only, lambda X: X.astype(X.dtype.newbyteorder())]


def array_results(name, arguments, options):
    return [X for X in results(kernels, name, arguments, options) if isinstance(X, np.ndarray)]


@pytest.mark.parametrize("name", PURE)
def test_any_layout_gives_the_same_bits_and_is_left_alone(name):
    for size in SIZES:
        arguments, options = case(name, *size, "float32")
        expected = results(kernels, name, arguments, options)
        for layout in LAYOUTS:
            moved = change_floats(layout, arguments)
            assert_same_bits(results(kernels, name, moved, options), expected)
            np.testing.assert_equal(moved, arguments)


@pytest.mark.parametrize("name", UPDATES)
def test_updates_write_through_any_layout(name):
    for layout in WRITABLE_LAYOUTS:
        arguments, options = case(name, 21, 19, "float32")
        expected = results(kernels, name, arguments, options)
        moved = change_floats(layout, arguments)
        getattr(kernels, name)(*moved, **options)
        assert_same_bits(moved, expected)


@pytest.mark.parametrize("name", PURE)
def test_lists_are_taken_as_float64(name):
    arguments, options = case(name, 5, 3, "float64")
    lists = change_floats(np.ndarray.tolist, arguments)
    assert_same_bits(*(results(kernels, name, given, options) for given in (lists, arguments)))


def test_the_precision_is_the_one_that_holds_every_input():
    W = np.ones((2, 3), np.float32)
    for given, used in [("u1", "f4"), ("f2", "f4"), ("?", "f4"), ("i8", "f8"), ("f8", "f8")]:
        Z = kernels.dense_forward(np.ones((1, 3), given), W)
        assert_same_bits([Z], [np.full((1, 2), 3, used)])


def test_a_mask_of_any_layout():
    A = np.arange(512.0).reshape(2, 256)
    for layout in WRITABLE_LAYOUTS:
        mask = layout(A % 3 == 0)
        assert_same_bits([kernels.dropout_backward(A, mask, 0.5)], [2 * A * mask])


def test_broadcast_rows():
    A = np.broadcast_to(np.arange(16.0), (5, 16))
    assert_same_bits([kernels.dense_forward(A, A)], [A @ A.T])


@pytest.mark.parametrize("name", PURE)
def test_out_receives_the_results(name):
    for size in SIZES:
        arguments, options = case(name, *size, "float32")
        expected = array_results(name, arguments, options)
        for layout in [np.copy, np.float64, *WRITABLE_LAYOUTS]:
            out = tuple(change_floats(layout, map(np.ones_like, expected)))
            found = array_results(name, arguments, options | {"out": out if out[1:] else out[0]})
            assert all(X is target for X, target in zip(found, out, strict=True))
            np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("name", PURE)
def test_out_may_overlap_the_first_input(name):
    arguments, options = case(name, 64, 16, "float32")
    first, expected = arguments[0], array_results(name, arguments, options)
    for shift in (0, 16):
        memory = np.zeros(first.size + expected[0].size + shift, np.float32)
        memory[: first.size] = first.ravel()
        X = memory[: first.size].reshape(first.shape)
        out = memory[shift : shift + expected[0].size].reshape(expected[0].shape)
        out = X if not shift and out.shape == X.shape else out
        found = array_results(name, [X, *arguments[1:]], options | {"out": out})
        assert_same_bits(found, expected)


def test_a_gradient_may_overlap_its_weights():
    memory = np.arange(600.0)
    expected = memory[16:] - memory[:-16]
    kernels.sgd_update(memory[16:], memory[:-16], lr=1)
    assert_same_bits([memory[16:]], [expected])


@pytest.mark.parametrize("name", NAMES)
def test_a_spoilt_argument_is_refused_or_harmless(name):
    """Under `make sanitize`, this also shows that no wrong shape reaches the compiled code."""
    arguments, options = case(name, 6, 16, "float32")
    for i, X in enumerate(arguments):
        refused = ["text", [[1], [1, 2]], np.ones((0, 16)), np.ones(16, complex), {}]
        doubtful = [None, 0, -1, np.nan, 2**70]
        if isinstance(X, np.ndarray):
            doubtful += [X[1:], X[..., 1:], X[None], X[0], X.T, X.ravel(), np.tile(X, 2)]
        for bad in refused:
            with pytest.raises((TypeError, ValueError)):
                getattr(kernels, name)(*arguments[:i], bad, *arguments[i + 1 :], **options)
        for bad in doubtful:
            with contextlib.suppress(TypeError, ValueError):
                getattr(kernels, name)(*arguments[:i], bad, *arguments[i + 1 :], **options)


X, V, IMAGES = np.ones((4, 3)), np.ones(3), np.ones((1, 4, 4, 3))
MISTAKES = {
    "takes rows of 4 values": lambda: kernels.dense_forward(X, X.T),
    r"b must have shape \(4,\)": lambda: kernels.dense_forward(X, X, V),
    r"dZ must have shape \(4, 4\)": lambda: kernels.dense_backward(X, X, X),
    "W must be an array of real numbers, not NoneType": lambda: kernels.dense_forward(X, None),
    "Z is empty": lambda: kernels.relu_forward(X[:0]),
    r"dA must have shape \(3, 4\)": lambda: kernels.relu_backward(X, X.T),
    r"beta must have shape \(3,\)": lambda: kernels.batchnorm_forward(X, V, V[1:]),
    "eps must not be negative": lambda: kernels.layernorm_forward(X, V, V, -1),
    "less than 1": lambda: kernels.dropout_forward(X, 1),
    "A is empty": lambda: kernels.dropout_forward(X[:0], 0.5, mask=X),
    "mask must have shape": lambda: kernels.dropout_backward(X, V, 0.5),
    r"y\[2\] is 3, but the classes": lambda: kernels.cross_entropy_loss(X, [0, 1, 3, 2]),
    r"y\[0\] is 0.5": lambda: kernels.cross_entropy_loss(X, [0.5, 1, 1, 2]),
    r"y must have shape \(4, 1\)": lambda: kernels.mse_loss(X[:, :1], X[:, 0]),
    "as many channels as A": lambda: kernels.conv2d_forward(IMAGES, IMAGES[..., 1:]),
    r"less than 2\*\*31": lambda: kernels.maxpool2d_forward(IMAGES, 2**40, 1, "same"),
    "out is read-only": lambda: kernels.relu_forward(X, out=read_only(X)),
    "out has shape": lambda: kernels.relu_forward(X, out=np.empty((3, 4))),
    "out must be an array of floats": lambda: kernels.relu_forward(X, out=X.astype(int)),
    "out has 2 entries": lambda: kernels.batchnorm_forward(X, V, V, out=(None, None)),
    "out must not share memory": lambda: kernels.batchnorm_forward(X, V, V, out=(None, V, V)),
    "W is read-only": lambda: kernels.sgd_update(read_only(X), X, lr=1),
    "W must be a NumPy array": lambda: kernels.sgd_update([1.0], [1.0], lr=1),
    "W and squares must not share": lambda: kernels.adagrad_update(X, X, X, lr=1),
    "like W, not of float32": lambda: kernels.rmsprop_update(X, X, np.float32(X), lr=1),
    "step must be at least 1": lambda: kernels.adam_update(X, X, +X, +X, lr=1, step=0),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_an_error_names_the_cause_and_changes_nothing(message):
    with pytest.raises((TypeError, ValueError), match=message):
        MISTAKES[message]()
    assert (X == 1).all() and (V == 1).all()
