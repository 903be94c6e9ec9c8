"""Arguments for every public kernel at a given size, shared by the tests of the kernels."""

import copy

import numpy as np

from fastnn import reference

NAMES = [name for name in reference.__all__ if name != "batchnorm_backward_steps"]
DTYPES = ["float32", "float64"]


def dense_case(name, draw, rows, columns, rng):
    depth = int(rng.choice([1, 3, 8, 17, 64, 255, 257, 520]))
    A, W = draw(rows, depth), draw(columns, depth)
    if name == "dense_backward":
        return [draw(rows, columns), A, W], {}
    return [A, W, draw(columns) if rng.random() < 0.7 else None], {}


def normalization_case(name, draw, rows, columns, rng):
    Z, gamma, beta = draw(rows, columns) + 3, draw(columns), draw(columns)
    # A large eps keeps the gradient of one or two values, which nearly cancels, well conditioned.
    eps = 0.1
    if name.endswith("forward"):
        return [Z, gamma, beta, eps], {}
    if name.endswith("inference"):
        return [Z, gamma, beta, draw(columns), draw(columns) ** 2, eps], {}
    forward = getattr(reference, name.replace("backward", "forward"))
    return [draw(rows, columns), Z, gamma, *forward(Z, gamma, beta, eps)[1:], eps], {}


def image_case(name, draw, rows, columns, rng):
    size = tuple(int(k) for k in rng.integers(1, 4, 2))
    stride = tuple(int(k) for k in rng.integers(1, 3, 2))
    padding = ["same", "valid", (size[0] - 1, 0)][rng.integers(3)]
    A = draw(1 + rows % 5, 3 + rows % 7, 3 + rows % 11, columns)
    if name.startswith("conv"):
        W = draw(int(rng.choice([1, 7, 16, 33])), *size, columns)
        if name.endswith("forward"):
            return [A, W, draw(len(W)) if rng.random() < 0.7 else None, stride, padding], {}
        dZ = draw(*reference.conv2d_forward(A, W, None, stride, padding).shape)
        return [dZ, A, W, stride, padding], {}
    A = A.round()  # so that maxima tie
    if name.endswith("forward"):
        return [A, size, stride, padding], {}
    dout = draw(*reference.avgpool2d_forward(A, size, stride, padding).shape)
    return [dout, A, size, stride, padding], {}


def loss_case(name, draw, rows, columns, rng):
    Z, y = 2 * draw(rows, columns), np.minimum(abs(draw(rows, columns)), 1)
    weights = abs(draw(rows)) if rng.random() < 0.5 else None
    if name == "cross_entropy_loss":
        y = rng.integers(columns, size=rows) if rng.random() < 0.5 else y
        return [Z, y, weights], {"label_smoothing": float(rng.choice([0, 0.1]))}
    return [Z, y, weights], {"delta": 0.7} if name == "huber_loss" else {}


def update_case(name, draw, rows, columns, rng):
    W, dW, first, second = (draw(rows, columns) for _ in range(4))
    options = {"lr": 0.1, "weight_decay": 0.3}
    if name == "adam_update":
        return [W, dW, first, second**2], options | {"step": 3, "betas": (0.8, 0.9), "eps": 0.01}
    if name != "sgd_update":
        return [W, dW, second**2], options | {"eps": 0.01}
    if rng.random() < 0.3:
        return [W, dW], options
    return [W, dW, first], options | {"momentum": 0.9, "dampening": 0.2, "nesterov": rows % 2 == 0}


def elementwise_case(name, draw, rows, columns, rng):
    X = 3 * draw(rows, columns)
    if name == "dropout_forward":
        return [X, 0.3, int(rng.integers(2**40))], {}
    if name == "dropout_backward":
        return [X, draw(rows, columns) > 0, 0.3], {}
    arguments = [X] if name.endswith("forward") else [draw(rows, columns), X]
    return arguments, {"slope": 0.2} if name.startswith("leaky") else {}


FAMILIES = {
    "dense": dense_case,
    "norm": normalization_case,
    "2d": image_case,
    "loss": loss_case,
    "update": update_case,
}


def case(name, rows, columns, dtype):
    """The arguments and options of one call. Settings vary from one size to the next."""
    rng = np.random.default_rng([rows, columns])
    make = next((make for part, make in FAMILIES.items() if part in name), elementwise_case)
    return make(name, lambda *shape: rng.standard_normal(shape, dtype), rows, columns, rng)


def results(module, name, arguments, options):
    """Everything that a call computes, as a list of arrays. Updates work on a copy."""
    if name.endswith("update"):
        arguments = copy.deepcopy(arguments)
        getattr(module, name)(*arguments, **options)
        return arguments
    result = getattr(module, name)(*arguments, **options)
    return list(result) if isinstance(result, tuple) else [result]


def change_floats(change, arguments):
    return [change(X) if getattr(X, "dtype", None) in DTYPES else X for X in arguments]


def assert_same_bits(found, expected):
    for X, Y in zip(found, expected, strict=True):
        np.testing.assert_array_equal(X, Y, strict=True)
