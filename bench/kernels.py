"""Single kernels beside NumPy and PyTorch, each call allocating its own results."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from types import ModuleType

import numpy as np

from bench import report
from bench.race import PASSES, Times, median_of, race, start_workers
from bench.report import number, table
from bench.sides import installed

DROPOUT, EPS = 0.5, 1e-5
SQUARES = [(256, 256), (1024, 1024)]
PRODUCTS = [(32, 64, 32), (200, 784, 100), (256, 256, 256), (512, 1024, 1024)]
IMAGES = [(64, 14, 14, 32)]

# Each kernel's shapes, and what their sizes are.
KERNELS = {
    "batch norm": (SQUARES, "rows×units"),
    "dropout": (SQUARES, "rows×units"),
    "dense forward": (PRODUCTS, "rows×in×out"),
    "dense backward": (PRODUCTS, "rows×in×out"),
}
# One of each other family, timed only against the release.
OTHER_KERNELS = {
    "relu": (SQUARES, "rows×units"),
    "gelu": (SQUARES[:1], "rows×units"),
    "layer norm": (SQUARES, "rows×units"),
    "cross-entropy": ([(256, 10), (256, 1000)], "rows×classes"),
    "adam": (SQUARES, "out×in"),
    "convolution": (IMAGES, "images×height×width×channels"),
    "max pool": (IMAGES, "images×height×width×channels"),
}

Calls = dict[str, Callable[[], object]]


def operands(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Inputs A, weights W, a vector b as wide as the output, and the output's gradient."""
    rows, before, after = shape[0], shape[1], shape[-1]
    rng = np.random.default_rng(0)
    shapes = [(rows, before), (after, before), (after,), (rows, after)]
    return [rng.standard_normal(size, np.float32) for size in shapes]


def fastnn_calls(module: ModuleType, A, W, b, dout) -> Calls:
    """`module` is `fastnn.kernels` or `fastnn.reference`."""

    def batch_norm():
        out, mean, var = module.batchnorm_forward(A, b, b, eps=EPS)
        return out, *module.batchnorm_backward(dout, A, b, mean, var, eps=EPS)

    return {
        "batch norm": batch_norm,
        "dropout": lambda: module.dropout_forward(A, DROPOUT, seed=0),
        "dense forward": lambda: module.dense_forward(A, W, b),
        "dense backward": lambda: module.dense_backward(dout, A, W),
    }


def other_calls(module: ModuleType, shape: tuple[int, ...]) -> Calls:
    """The forward and the backward pass of each that has both."""
    rng = np.random.default_rng(0)
    Z, dout = rng.standard_normal((2, *shape), np.float32)
    units = shape[-1]
    b, y = rng.standard_normal(units, np.float32), rng.integers(units, size=len(Z))
    first, second = np.zeros_like(Z), np.zeros_like(Z)
    W = rng.standard_normal((units, 3, 3, units), np.float32) if Z.ndim == 4 else None

    def layer_norm():
        out, mean, var = module.layernorm_forward(Z, b, b)
        return out, *module.layernorm_backward(dout, Z, b, mean, var)

    return {
        "relu": lambda: module.relu_backward(dout, module.relu_forward(Z)),
        "gelu": lambda: (module.gelu_forward(Z), module.gelu_backward(dout, Z)),
        "layer norm": layer_norm,
        "cross-entropy": lambda: module.cross_entropy_loss(Z, y),
        "adam": lambda: module.adam_update(Z, dout, first, second, lr=1e-3, step=1),
        "convolution": lambda: (module.conv2d_forward(Z, W, b), module.conv2d_backward(dout, Z, W)),
        "max pool": lambda: module.maxpool2d_backward(module.maxpool2d_forward(Z, 2), Z, 2),
    }


def numpy_calls(A, W, b, dout) -> Calls:
    """NumPy written for speed, in place where it can be, unlike the readable reference."""
    rng = np.random.default_rng(0)

    def batch_norm():
        normed = A - A.mean(axis=0)
        r = 1 / np.sqrt(np.einsum("ij,ij->j", normed, normed) / len(A) + EPS)
        normed *= r
        out = normed * b
        out += b
        dgamma, dbeta = np.einsum("ij,ij->j", dout, normed), dout.sum(axis=0)
        dZ = np.multiply(normed, -dgamma / len(A), out=normed)
        dZ += dout
        dZ -= dbeta / len(A)
        dZ *= b * r
        return out, dZ, dgamma, dbeta

    def dropout():
        mask = rng.random(A.shape, np.float32) >= DROPOUT
        out = A * mask
        out *= 1 / (1 - DROPOUT)
        return out, mask

    def dense_forward():
        Z = A @ W.T
        Z += b
        return Z

    return {
        "batch norm": batch_norm,
        "dropout": dropout,
        "dense forward": dense_forward,
        "dense backward": lambda: (dout @ W, dout.T @ A, dout.sum(axis=0)),
    }


def torch_calls(*arrays: np.ndarray) -> Calls:
    """PyTorch's own kernels, called without autograd."""
    import torch

    A, W, b, dout = map(torch.from_numpy, arrays)
    backward = torch.ops.aten.native_batch_norm_backward.default

    def batch_norm():
        out, mean, r = torch.native_batch_norm(A, b, b, None, None, True, 0.1, EPS)
        return out, *backward(dout, A, b, None, None, mean, r, True, EPS, [True] * 3)

    return {
        "batch norm": batch_norm,
        "dropout": lambda: torch.native_dropout(A, DROPOUT, True),
        "dense forward": lambda: torch.nn.functional.linear(A, W, b),
        "dense backward": lambda: (dout @ W, dout.T @ A, dout.sum(0)),
    }


def job(side: str, kernel: str, shape: tuple[int, ...]) -> Callable[[int], None]:
    if side == "fastnn":
        from bench.sides.with_fastnn import use_worker_threads
        from fastnn import kernels

        use_worker_threads()
        if kernel in OTHER_KERNELS:
            call = other_calls(kernels, shape)[kernel]
        else:
            call = fastnn_calls(kernels, *operands(shape))[kernel]
    else:
        call = {"numpy": numpy_calls, "torch": torch_calls}[side](*operands(shape))[kernel]

    def repeat(count: int) -> None:
        for _ in range(count):
            call()

    repeat(3)
    return repeat


def _gain(seconds: Times, rival: str) -> float | None:
    return min(seconds[rival].values()) / seconds["fastnn"]["2"] if rival in seconds else None


def publish() -> None:
    rows = []
    for kernel, shapes in report.load("kernels").items():
        figures = [
            [1e6 * seconds["fastnn"]["2"], _gain(seconds, "numpy"), _gain(seconds, "torch")]
            for seconds in shapes.values()
        ]
        columns = [" / ".join(map(number, column)) for column in zip(*figures, strict=True)]
        sizes = " / ".join(shapes).replace("x", "×")
        rows.append([f"{kernel}, {KERNELS[kernel][1]}", sizes, *columns])
    if rows:
        header = ["Kernel", "Shapes", "fastnn, µs", "Times NumPy", "Times PyTorch"]
        report.publish("kernels", table(header, rows))


def main() -> None:
    results, passes = {kernel: {} for kernel in KERNELS}, defaultdict(list)
    with start_workers(installed(["fastnn", "numpy", "torch"])) as workers:
        for _, (kernel, (shapes, _)) in product(range(PASSES), KERNELS.items()):
            for shape in shapes:
                for (side, _), worker in workers.items():
                    worker.load("bench.kernels:job", side, kernel, shape)
                timings = race(workers, seconds=0.03, rounds=9, drop_beaten=False)
                passes[kernel, shape].append(timings)
                results[kernel]["x".join(map(str, shape))] = median_of(passes[kernel, shape])
    report.save("kernels", results)
    publish()


if __name__ == "__main__":
    main()
