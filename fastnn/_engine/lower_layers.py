"""Each instruction that layers record, as calls to the compiled kernels.

A function takes the planner, the instruction's inputs, its outputs, and its settings. The letters
are explained in schedule.py.
"""

from __future__ import annotations

from ..kernels._builds import MOMENTS
from ..reference.window import Window
from .planner import FEW_ROWS, Planner
from .program import PerStep, Shape
from .schedule import Matrix

# For each vector of terms and to finish, by bytes in a vector. As measured, in units of the tile's
# time for one vector of terms; the 16-byte builds are taken to be like AVX2.
DOT_COSTS = {16: (1.8, 17), 32: (1.8, 17), 64: (1.2, 9)}


def elementwise(name: str, plan: Planner, *operands: Matrix, slope: float = 0.0) -> None:
    """Activations, their gradients, and sums: the last operand is the result."""
    reads = len(operands) - 1
    operands[-1].overwrites = operands[0]
    by_rows, by_columns = "r" * reads + "R", "c" * reads + "C"
    plan.add(name, operands, (by_rows,) if plan.bundle else (by_rows, by_columns), (slope,))


def dense_forward(
    plan: Planner, A: Matrix, W: Matrix, b: Matrix | None, Z: Matrix, then_relu: bool = False
) -> None:
    work = max(plan.rows(Z), FEW_ROWS) * W.rows * W.stride
    by_columns = plan.shares_columns(Z)
    if A not in plan.split_inputs:
        plan.add("matmul", (A, W, b, Z), ("-ccC" if by_columns else "r--R",), (then_relu,), work)
        return
    partial = plan.temporary(1, Z.columns, batched=True)
    partial.copies = plan.tasks_by_extent[A.columns]
    plan.add("partial_matmul", (A, W, b, partial), ("cr-P",), work=work)
    numbers = (partial.copies, plan.rows(Z) * partial.stride)
    plan.add("sum_partials", (partial, Z), ("cC" if by_columns else "rR",), numbers)
    if then_relu:
        plan.add("relu_forward", (Z, Z), ("cC" if by_columns else "rR",))


def dense_input_gradient(plan: Planner, dZ: Matrix, W: Matrix, dA: Matrix) -> None:
    _input_gradient(plan, "matmul_by_transpose", (dZ, W, None, dA), ())


def gated_input_gradient(plan: Planner, *operands: Matrix, scale: float, wanted: float) -> None:
    """Dot products cost more than the tile, but only the share `wanted` of them is needed."""
    vectors = operands[0].columns / plan.native.VECTOR_LANES
    per_vector, to_finish = DOT_COSTS[plan.vector_bytes]
    by_dots = wanted * (per_vector * vectors + to_finish) < vectors
    _input_gradient(plan, "gated_input_gradient", operands, (scale, by_dots))


def _input_gradient(plan: Planner, kernel: str, operands: tuple, numbers: tuple) -> None:
    dZ, W, _, dA = operands
    plan.backpropagated.add(dZ)
    split = "-rcC" if plan.shares_columns(dA) else "r-rR"
    plan.add(kernel, operands, (split,), numbers, plan.rows(dZ) * W.rows * W.columns)


def dense_parameter_gradients(
    plan: Planner, dZ: Matrix, A: Matrix, dW: Matrix, db: Matrix | None
) -> None:
    work = plan.rows(dZ) * dW.rows * dW.columns
    # With no dA to compute, weights shared out as in the forward pass never leave their core.
    is_last = dZ not in plan.backpropagated and A not in plan.split_inputs
    if plan.is_tall(dZ, A):
        partial = plan.partial(dW)
        plan.add("transpose_matmul", (A, dZ, partial), ("rrP",), work=work)
        plan.sum_partials(partial, dW)
    elif dW.rows < dW.columns / 4 or (is_last and plan.shares_columns(dZ)):
        plan.update_split[dW] = "c"
        plan.add("transpose_matmul", (A, dZ, dW), ("-cC",), work=work)
    else:
        plan.add("transpose_matmul", (A, dZ, dW), ("c-R",), work=work)
    if db is not None:
        plan.column_sums(dZ, db)


def batchnorm_forward(
    plan: Planner,
    Z: Matrix,
    gamma: Matrix,
    beta: Matrix,
    out: Matrix,
    mean: Matrix,
    var: Matrix,
    eps: float,
    then_relu: bool = False,
) -> None:
    numbers = (plan.normal(eps), then_relu)
    if not plan.is_tall(Z):
        plan.add("batchnorm_forward", (Z, gamma, beta, out, mean, var), ("cccCCC",), numbers)
        return
    moments = plan.partial(mean, rows=MOMENTS)
    plan.add("column_moments", (Z, moments), ("rP",))
    gap = moments.rows * moments.stride
    plan.add("batch_statistics", (moments, mean, var), ("cCC",), (plan.tasks, gap))
    plan.add("normalize", (Z, gamma, beta, mean, var, out), ("r----R",), numbers)


def batchnorm_inference(
    plan: Planner, *operands: Matrix, eps: float, then_relu: bool = False
) -> None:
    operands[-1].overwrites = operands[0]
    plan.add("normalize", operands, ("r----R", "cccccC"), (plan.normal(eps), then_relu))


def batchnorm_backward(plan: Planner, *operands: Matrix, eps: float, fixed: bool = False) -> None:
    dout, Z, gamma, mean, var, dZ, dgamma, dbeta = operands
    dZ.overwrites, eps = dout, plan.normal(eps)
    if not plan.is_tall(Z):
        plan.add("batchnorm_backward", operands, ("cccccCCC",), (eps, not fixed))
        return
    partials = plan.partial(dgamma), plan.partial(dbeta)
    plan.add("batchnorm_sums", (dout, Z, mean, var, *partials), ("rr--PP",), (eps, plan.pixels(Z)))
    plan.sum_partials(partials[0], dgamma)
    plan.sum_partials(partials[1], dbeta)
    numbers = (eps, 0 if fixed else 1 / Z.rows)
    plan.add("batchnorm_gradient", (*operands[:5], dgamma, dbeta, dZ), ("rr-----R",), numbers)


def batchnorm_inference_backward(plan: Planner, *operands: Matrix, eps: float) -> None:
    batchnorm_backward(plan, *operands, eps=eps, fixed=True)


def update_running_statistics(
    plan: Planner, *operands: Matrix, rate: float, rows: PerStep, pixels: int
) -> None:
    plan.add("running_statistics", operands, ("CCcc",), (rate, pixels))


def layernorm_forward(plan: Planner, *operands: Matrix, eps: float) -> None:
    plan.add("layernorm", operands, ("r--RRR",), (eps,))


def layernorm_backward(plan: Planner, *operands: Matrix, eps: float) -> None:
    dout, *_, dgamma, dbeta = operands
    terms = plan.temporary(dout.rows, dout.columns, batched=True)
    plan.add("layernorm_gradient", (*operands[:-2], terms), ("rr-rrRR",), (eps,))
    plan.column_sums(terms, dgamma)
    plan.column_sums(dout, dbeta)


def _dropout(plan: Planner, A: Matrix, out: Matrix, mask: Matrix, keep_mask: bool) -> None:
    out.overwrites = A
    plan.add("dropout", (A, out, mask if keep_mask else None), ("rRR", "cCC"), plan.masks[mask])


def dropout_forward(
    plan: Planner, A: Matrix, out: Matrix, mask: Matrix, p: float, seed: PerStep
) -> None:
    plan.masks[mask] = (p, seed.offset, A.rows)
    _dropout(plan, A, out, mask, mask.kept)


def dropout_backward(plan: Planner, dout: Matrix, mask: Matrix, dA: Matrix, p: float) -> None:
    _dropout(plan, dout, dA, mask, False)


def _is_dense(window: Window) -> bool:
    """A 1×1 convolution that visits every pixel once is a dense layer on pixels."""
    return window[4:] == (1, 1, 1, 1, 0, 0)


def convolve(
    plan: Planner, A: Matrix, W: Matrix, b: Matrix | None, Z: Matrix, window: Window
) -> None:
    if _is_dense(window):
        return dense_forward(plan, A, W, b, Z)
    work = plan.rows(Z) * W.rows * W.columns
    plan.add("convolution", (A, W, b, Z), ("r--R",), window, work)


def convolve_input_gradient(
    plan: Planner, dZ: Matrix, W: Matrix, dA: Matrix, window: Window
) -> None:
    if _is_dense(window):
        return dense_input_gradient(plan, dZ, W, dA)
    work = plan.rows(dZ) * W.rows * W.columns
    plan.add("convolution_input_gradient", (dZ, W, dA), ("r-R",), window, work)


def convolve_parameter_gradients(
    plan: Planner, dZ: Matrix, A: Matrix, dW: Matrix, db: Matrix | None, window: Window
) -> None:
    if _is_dense(window):
        return dense_parameter_gradients(plan, dZ, A, dW, db)
    work = plan.rows(dZ) * dW.rows * dW.columns
    if plan.is_tall(dZ) and plan.rows(dZ) >= plan.tasks * dW.rows // 2:
        partial = plan.partial(dW)
        plan.add("convolution_weight_gradient", (A, dZ, partial), ("rrP",), window, work)
        plan.sum_partials(partial, dW)
    else:
        plan.add("convolution_weight_gradient", (A, dZ, dW), ("--R",), window, work)
    if db is not None:
        plan.column_sums(dZ, db)


def pooling(name: str, plan: Planner, *operands: Matrix, window: Window) -> None:
    reads = len(operands) - 1
    plan.add(name, operands, ("r" * reads + "R", "c" * reads + "C"), window)


def reshape(plan: Planner, A: Matrix, out: Matrix, shape: Shape) -> None:
    plan.add("reshape", (A, out), ("rR",))
    if A.rows > out.rows and not plan.program.training:
        plan.schedule.barrier()  # a block of one image would leave dense layers one row at a time


def concatenate(plan: Planner, *operands: Matrix) -> None:
    first = 0
    for part in operands[:-1]:
        plan.add("copy_columns", (part, operands[-1]), ("rR",), (0, first, part.columns))
        first += part.columns


def take_columns(plan: Planner, A: Matrix, out: Matrix, first: int, count: int) -> None:
    plan.add("copy_columns", (A, out), ("rR",), (first, 0, count))
