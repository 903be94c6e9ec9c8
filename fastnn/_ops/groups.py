"""A batch times a stack of weights, as when each column of a table has a layer of its own.

A is (batch, ..., *groups, 1, inputs) and B is (*groups, inputs, units). As a `stacked_product`,
every sample would need a copy of B, and one of its gradient.
"""

from __future__ import annotations

import math

from .._graph.op import Op
from .._graph.symbol import Shape, Symbol
from .._native.splits import Split
from ..reference import arrays as reference
from . import views
from .broadcasting import OUT, given_shape
from .onnx import Value, Writer
from .plan import Matrix, Planner
from .products import TWO, onnx_product

PRODUCTS = Split("grouped_products", rows="A out")
OUTER_SUMS = Split("grouped_outer_sums", columns="B out")


def shape_as_groups(A: Symbol, B: Symbol) -> Shape | None:
    """B's shape, less a first axis that only lines it up with A, if A @ B is such a product."""
    shape = B.shape[1:] if len(B.shape) == len(A.shape) > 3 and B.shape[0] == 1 else B.shape
    fits = len(A.shape) > len(shape) and A.shape[-len(shape) : -1] == (*shape[:-2], 1)
    return shape if fits and A.batched and not B.batched else None


def _lower_product(plan: Planner, A: Matrix, B: Matrix, out: Matrix, transposed: bool) -> None:
    groups, work = math.prod(B.shape[:-2]), plan.rows(out) * A.columns * out.columns
    plan.add(PRODUCTS, A, B, out, groups=groups, transposed=transposed, work=work)
    views.clear_padding(plan, out)


def _product_gradients(d: Symbol, A: Symbol, B: Symbol, transposed: bool) -> tuple:
    dB = grouped_outer_sum(*((d, A) if transposed else (A, d)), shape=B.shape)
    return grouped_product(d, B, transposed=not transposed), dB


grouped_product: Op = Op(
    reference.grouped_product,
    TWO,
    OUT,
    shape_rule=lambda A, B, transposed: (*A[:-1], B[-2 if transposed else -1]),
    gradient=_product_gradients,
    lower=_lower_product,
    onnx=lambda writer, A, B, transposed: onnx_product(writer, A, B, False, transposed),
)


def _lower_outer_sum(plan: Planner, A: Matrix, B: Matrix, out: Matrix, shape: Shape) -> None:
    work = plan.rows(A) * A.columns * B.columns
    plan.updated_by_columns.add(out)
    plan.add(OUTER_SUMS, A, B, out, groups=math.prod(shape[:-2]), work=work)
    views.clear_padding(plan, out)


def _onnx_outer_sum(writer: Writer, A: Value, B: Value, shape: Shape) -> Value:
    terms = writer.reshape(onnx_product(writer, A, B, True, False), -1, *shape)
    return writer.node("ReduceSum", terms, writer.integers([0]), keepdims=0)


grouped_outer_sum: Op = Op(
    reference.grouped_outer_sum,
    TWO,
    OUT,
    shape_rule=given_shape,
    gradient=lambda d, A, B: (
        grouped_product(B, d, transposed=True),
        grouped_product(A, d, transposed=False),
    ),
    lower=_lower_outer_sum,
    onnx=_onnx_outer_sum,
)
