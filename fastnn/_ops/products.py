"""Matrix products. Their gradients are products again, so they differentiate to any order."""

from __future__ import annotations

from contextlib import nullcontext

from .._graph.op import Op
from .._graph.symbol import Shape, Symbol
from .._native.splits import Split
from ..reference import arrays as reference
from . import dense, views
from .broadcasting import OUT, SUMS_BY_COLUMNS, SUMS_BY_ROWS
from .onnx import Value, Writer
from .plan import Matrix, Planner

TWO = {"A": "...", "B": "..."}
OUTER_BY_SAMPLES = Split("outer_products", rows="X Y", partial="total")
STACKED = {
    True: Split("stacked_products", rows="A B out"),
    False: Split("stacked_products", alone=True),
}


def _lower_times_matrix(plan: Planner, A: Matrix, B: Matrix, out: Matrix, transposed: bool) -> None:
    """A dense layer with no bias. Its W is Bᵀ, so it is stored the other way round from B."""
    by_units = plan.shares_columns(out)
    split = dense.FORWARD_BY_UNITS[not transposed] if by_units else dense.FORWARD_BY_SAMPLES
    work = plan.rows(out) * B.rows * B.columns
    plan.add(split, A, B, None, out, transposed=not transposed, then_relu=False, work=work)
    views.clear_padding(plan, out)


def _times_matrix_gradients(d: Symbol, A: Symbol, B: Symbol, transposed: bool) -> tuple:
    dB = outer_sum(d, A) if transposed else outer_sum(A, d)
    return times_matrix(d, B, transposed=not transposed), dB


def onnx_product(writer: Writer, A: Value, B: Value, swap_a: bool, swap_b: bool) -> Value:
    return writer.node(
        "MatMul", writer.swapped(A) if swap_a else A, writer.swapped(B) if swap_b else B
    )


times_matrix: Op = Op(
    reference.times_matrix,
    TWO,
    OUT,
    shape_rule=lambda A, B, transposed: (*A[:-1], B[0] if transposed else B[1]),
    gradient=_times_matrix_gradients,
    lower=_lower_times_matrix,
    onnx=lambda writer, A, B, transposed: onnx_product(writer, A, B, False, transposed),
)


def lower_sums(plan: Planner, *operands: Matrix, factors: int) -> None:
    """Adds up column sums, or with two `factors` in each term, outer sums."""
    *inputs, out = operands
    terms = [inputs[i : i + factors] for i in range(0, len(inputs), factors)]
    is_tall = all(plan.is_tall(*term) for term in terms)
    by_columns = factors == 1 or out.rows < out.columns / 4
    if by_columns and not is_tall:
        plan.updated_by_columns.add(out)
    with plan.partial_sums(out) if is_tall else nullcontext([out]) as (total,):
        for number, term in enumerate(terms):
            if factors == 1:
                split = SUMS_BY_ROWS if is_tall else SUMS_BY_COLUMNS
                plan.add(split, *term, total, pixels=0, onto=number > 0)
                continue
            split = (
                OUTER_BY_SAMPLES if is_tall else (dense.DW_BY_ROWS, dense.DW_BY_COLUMNS)[by_columns]
            )
            work = plan.rows(term[0]) * out.rows * out.columns
            plan.add(split, *term, total, onto=number > 0, work=work)
    views.clear_padding(plan, out)


def _onnx_outer_sum(writer: Writer, A: Value, B: Value) -> Value:
    return writer.node("Gemm", *(writer.reshape(X, -1, X.shape[-1]) for X in (A, B)), transA=1)


outer_sum: Op = Op(
    reference.outer_sum,
    TWO,
    OUT,
    shape_rule=lambda A, B: (A[-1], B[-1]),
    gradient=lambda d, A, B: (
        times_matrix(B, d, transposed=True),
        times_matrix(A, d, transposed=False),
    ),
    lower=lambda plan, A, B, out: lower_sums(plan, A, B, out, factors=2),
    onnx=_onnx_outer_sum,
)


def _stacked_shape(A: Shape, B: Shape, swap_a: bool, swap_b: bool) -> Shape:
    return (*A[:-2], A[-1 if swap_a else -2], B[-2 if swap_b else -1])


def _stacked_gradients(d: Symbol, A: Symbol, B: Symbol, swap_a: bool, swap_b: bool) -> tuple:
    def product(X: Symbol, swap_x: bool, Y: Symbol, swap_y: bool) -> Symbol:
        return stacked_product(X, Y, swap_a=swap_x, swap_b=swap_y)

    dA = product(B, swap_b, d, True) if swap_a else product(d, False, B, not swap_b)
    dB = product(d, True, A, swap_a) if swap_b else product(A, not swap_a, d, False)
    return dA, dB


def _lower_stacked(
    plan: Planner, A: Matrix, B: Matrix, out: Matrix, swap_a: bool, swap_b: bool
) -> None:
    work = plan.rows(out) * out.columns * A.shape[-2 if swap_a else -1]
    settings = dict(height=out.shape[-2], transpose_a=swap_a, transpose_b=swap_b)
    plan.add(STACKED[out.batched], A, B, out, work=work, **settings)
    views.clear_padding(plan, out)


stacked_product: Op = Op(
    reference.stacked_product,
    TWO,
    OUT,
    shape_rule=_stacked_shape,
    gradient=_stacked_gradients,
    lower=_lower_stacked,
    onnx=onnx_product,
)
