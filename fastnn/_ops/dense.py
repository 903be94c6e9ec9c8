"""The dense layer: Z = A Wᵀ + b."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.op import Op
from .._graph.symbol import Shape
from .._native.splits import Split
from ..reference import dense as reference
from .activations import relu_forward
from .onnx import Value, Writer
from .plan import Matrix, Planner

FEW_ROWS = 8  # up to here, a product waits for its weights rather than for arithmetic

# Which of W's axes a thread shares depends on whether W is stored transposed, as in a model.
FORWARD_BY_SAMPLES = Split("dense_forward", rows="A Z")
FORWARD_BY_UNITS = {
    True: Split("dense_forward", columns="W b Z"),
    False: Split("dense_forward", rows="W", columns="b Z"),
}
FORWARD_BY_INPUTS = Split("dense_forward_part", columns="A", rows="W", partial="Z")
BACKWARD_BY_SAMPLES = Split("dense_backward", rows="dZ A dA", partial="dW db")
DA_BY_SAMPLES = Split("dense_input_gradient", rows="dZ A dA")
DA_BY_INPUTS = {
    True: Split("dense_input_gradient", rows="W", columns="A dA"),
    False: Split("dense_input_gradient", columns="W A dA"),
}
DW_BY_ROWS = Split("outer_products", columns="X", rows="total")
DW_BY_COLUMNS = Split("outer_products", columns="Y total")


def _require_fit(A: Shape, W: Shape) -> None:
    if len(W) == 2 and A[-1:] != W[1:]:
        raise ValueError(f"A has shape {A}, but W (out, in) takes rows of {W[1]} values")


def lower_forward(
    plan: Planner, A: Matrix, W: Matrix, b: Matrix | None, Z: Matrix, then_relu: bool = False
) -> None:
    work = max(plan.rows(Z), FEW_ROWS) * W.rows * W.stride
    by_units = plan.shares_columns(Z)
    if A not in plan.split_inputs:
        split = FORWARD_BY_UNITS[W.transposed] if by_units else FORWARD_BY_SAMPLES
        plan.add(split, A, W, b, Z, work=work, transposed=W.transposed, then_relu=then_relu)
        return
    partial = plan.temporary(1, Z.columns, batched=True)
    partial.copies = plan.tasks_by_extent[A.columns]
    plan.add(FORWARD_BY_INPUTS, A, W, b, partial, work=work)
    plan.sum_partials(partial, Z, by_columns=by_units)
    if then_relu:
        plan.lower(relu_forward, Z, Z)


def lower_backward(
    plan: Planner,
    dZ: Matrix,
    A: Matrix,
    W: Matrix,
    dA: Matrix | None,
    dW: Matrix | None,
    db: Matrix | None,
    relu_slope: float = 0.0,
    by_dots: bool = False,
) -> None:
    work = plan.rows(dZ) * W.rows * W.columns
    settings: dict[str, Any] = dict(transposed=W.transposed, relu_slope=relu_slope, by_dots=by_dots)
    if dW and plan.is_tall(dZ, A):
        with plan.partial_sums(dW, db) as sums:
            settings |= dict(pixels=plan.pixels(dZ), work=work * (2 if dA else 1))
            plan.add(BACKWARD_BY_SAMPLES, dZ, A, W, dA, *sums, **settings)
        return
    if dA:
        split = DA_BY_INPUTS[W.transposed] if plan.shares_columns(dA) else DA_BY_SAMPLES
        plan.add(split, dZ, A if relu_slope else None, W, dA, work=work, **settings)
    if dW:
        by_columns = shares_weight_columns(plan, dZ, A, dA, dW)
        if by_columns:
            plan.updated_by_columns.add(dW)
        factors = (A, dZ) if W.transposed else (dZ, A)
        plan.add(DW_BY_COLUMNS if by_columns else DW_BY_ROWS, *factors, dW, onto=False, work=work)
    if db:
        plan.column_sums(dZ, db)


def shares_weight_columns(
    plan: Planner, dZ: Matrix, A: Matrix, dA: Matrix | None, dW: Matrix
) -> bool:
    # With no dA to compute, weights shared out as in the forward pass never leave their core.
    as_in_forward = not dA and A not in plan.split_inputs and plan.shares_columns(dZ)
    return dW.rows < dW.columns / 4 or as_in_forward


def _wanted_gradients(
    dZ: np.ndarray, A: np.ndarray, W: np.ndarray, wanted: tuple[bool, ...] = (True,) * 3
) -> tuple[np.ndarray | None, ...]:
    dA = reference.dense_input_gradient(dZ, W) if wanted[0] else None
    return dA, *(reference.dense_parameter_gradients(dZ, A) if any(wanted[1:]) else (None, None))


def _onnx_forward(writer: Writer, A: Value, W: np.ndarray, b: np.ndarray | None) -> Value:
    if A.ndim == 2:
        return writer.node("Gemm", A, W, b, transB=1)
    Z = writer.node("MatMul", writer.arranged(A, channels_first=False), W.T)
    return Z if b is None else writer.node("Add", Z, b)


dense_backward: Op = Op(
    _wanted_gradients,
    {"dZ": "... units", "A": "... inputs", "W": "units inputs"},
    {"dA": "... inputs", "dW": "units inputs", "db": "units"},
    name="dense_backward",
    optional=("dA", "dW", "db"),
    shape_rule=lambda dZ, A, W: _require_fit(A, W),
    # That of dA = dZ W, which is all that `grad` asks of a layer.
    gradient=lambda d, dZ, W: (dense_forward(d, W, None), None, dense_backward(dZ, d, W)[1]),
    lower=lower_backward,
)
dense_forward: Op = Op(
    reference.dense_forward,
    {"A": "... inputs", "W": "units inputs", "b": "units"},
    {"Z": "... units"},
    shape_rule=lambda A, W, b: _require_fit(A, W),
    gradient=lambda dZ, A, W: dense_backward(dZ, A, W),
    lower=lower_forward,
    onnx=_onnx_forward,
)
