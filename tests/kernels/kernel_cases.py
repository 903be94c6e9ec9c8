"""Arguments for every public kernel at a given size, shared by the tests of the kernels."""

import copy
import inspect

import numpy as np
from op_cases import DTYPES, draw

from fastnn import reference

NAMES = [name for name in reference.__all__ if name != "batchnorm_backward_steps"]


def image_case(name, rows, columns, dtype):
    """These functions take a size, a stride and padding where their ops take a window."""
    rng = np.random.default_rng([rows, columns])

    def normal(*shape):
        return rng.standard_normal(shape, dtype)

    size = tuple(int(k) for k in rng.integers(1, 4, 2))
    stride = tuple(int(k) for k in rng.integers(1, 3, 2))
    padding = ["same", "valid", (size[0] - 1, 0)][rng.integers(3)]
    A = normal(1 + rows % 5, 3 + rows % 7, 3 + rows % 11, columns)
    if name.startswith("conv"):
        W = normal(int(rng.choice([1, 7, 16, 33])), *size, columns)
        if name.endswith("forward"):
            return [A, W, normal(len(W)) if rng.random() < 0.7 else None, stride, padding], {}
        dZ = normal(*reference.conv2d_forward(A, W, None, stride, padding).shape)
        return [dZ, A, W, stride, padding], {}
    A = A.round()  # so that maxima tie
    if name.endswith("forward"):
        return [A, size, stride, padding], {}
    dout = normal(*reference.avgpool2d_forward(A, size, stride, padding).shape)
    return [dout, A, size, stride, padding], {}


def case(name, rows, columns, dtype):
    """The arguments and options of one call. Settings vary from one size to the next."""
    if "2d" in name:
        return image_case(name, rows, columns, dtype)
    drawn = draw(name, rows, columns, dtype)
    given = dict(zip(drawn.names, drawn.inputs, strict=True)) | drawn.plain_settings()
    if given.get("weights") is not None:
        given["weights"] = given["weights"].ravel()
    if name == "cross_entropy_loss" and rows % 2:
        given["y"] = given["y"].argmax(axis=1)
    given = {key: value for key, value in given.items() if key != "velocity" or value is not None}
    call = inspect.signature(getattr(reference, name)).bind(**given)
    return list(call.args), call.kwargs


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
