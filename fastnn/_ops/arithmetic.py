"""NumPy's element-wise functions, each with its gradient. Their operands broadcast.

A batch is only ever combined with batches of as many axes, and with what has no first axis of its
own. `_tensors/batch_axis.py` sees to that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.graph import Node, current_graph
from .._graph.op import Op
from .._graph.symbol import Shape, Symbol, is_batch
from .._native.splits import KERNELS, split_by
from ..reference import arrays as reference
from . import views
from .broadcasting import OUT, summed_like
from .onnx import (
    comparison,
    expm1_form,
    log1p_form,
    operator,
    remainder_form,
    share_form,
    where_form,
)
from .plan import Matrix, Planner

BROADCASTING: set[Op] = set()  # all that `function_op` has made


def number(value: float) -> Symbol:
    return current_graph().constant(value)


def broadcast_shape(*shapes: Shape) -> Shape:
    shape = shapes[0] if len(set(shapes) - {()}) < 2 and shapes[0] else np.broadcast_shapes(*shapes)
    return next(((given[0], *shape[1:]) for given in shapes if is_batch(given)), shape)


def _with_rows_to_repeat(plan: Planner, X: Matrix, out: Matrix) -> Matrix:
    """The kernels can go round and round an operand's rows. Any other pattern is written out."""
    if (X.batched, X.rows) == (out.batched, out.rows) or (X.rows == 1 and not X.batched):
        return X
    if out.batched and not X.batched:
        own = tuple(np.trim_zeros(np.subtract(X.shape[:-1], 1), "f") + 1)
        if own == out.shape[-1 - len(own) : -1]:
            return X
    full = plan.temporary(out.rows, X.columns, out.batched)
    views.read(plan, X, views.View.of(X).broadcast((*out.shape[:-1], X.columns)), full)
    return full


def function_op(function: Any, rule: Callable[..., Any] | None = None, **record: Any) -> Op:
    """`rule(d, *inputs, out)` gives the inputs' gradients, still in the shape of `out`."""
    kernel = f"{function.__name__}_each"
    *names, _ = KERNELS[kernel][1]

    def gradient(d: Symbol, node: Node) -> tuple:
        given = rule(d, *node.inputs, *node.outputs) if rule else ()
        pairs = zip(given if isinstance(given, tuple) else [given], node.inputs, strict=False)
        return tuple(dx and x and summed_like(dx, x) for dx, x in pairs)

    def lower(plan: Planner, *operands: Matrix) -> None:
        out = operands[-1]
        inputs = {
            n: _with_rows_to_repeat(plan, X, out) for n, X in zip(names, operands[:-1], strict=True)
        }
        tall = [n for n, X in inputs.items() if (X.batched, X.rows) == (out.batched, out.rows)]
        wide = [n for n, X in inputs.items() if X.columns == out.columns]
        out.overwrites = tuple(inputs[name] for name in tall if name in wide)
        splits = (
            split_by(kernel, "rows", " ".join([*tall, "out"])),
            split_by(kernel, "columns", " ".join([*wide, "out"])),
        )
        plan.add(plan.in_order(splits, out), *inputs.values(), out)

    operands = dict.fromkeys(names, "...")
    op = Op(
        function,
        operands,
        OUT,
        shape_rule=broadcast_shape,
        gradient=gradient,
        lower=lower,
        **record,
    )
    BROADCASTING.add(op)
    return op


def negative(A: Symbol) -> Symbol:
    return multiply(A, number(-1))


def _power_gradients(d: Symbol, A: Symbol, B: Symbol, out: Symbol) -> tuple[Symbol, Symbol]:
    """Where B or A is 0, the formulas would give 0 times infinity."""
    one = number(1)
    slope = multiply(B, power(A, where(B, subtract(B, one), one)))
    return multiply(d, slope), multiply(d, multiply(out, log(where(A, A, one))))


add: Op = function_op(
    np.add,
    lambda d, A, B, out: (d, d),
    onnx=lambda writer, *terms: writer.node("Add", *writer.alike(*terms)),
    elementwise=True,
)
subtract: Op = function_op(
    np.subtract, lambda d, A, B, out: (d, negative(summed_like(d, B))), onnx=operator("Sub")
)
multiply: Op = function_op(
    np.multiply, lambda d, A, B, out: (multiply(d, B), multiply(d, A)), onnx=operator("Mul")
)
divide: Op = function_op(
    np.divide,
    lambda d, A, B, out: (dA := divide(d, B), negative(summed_like(multiply(dA, out), B))),
    onnx=operator("Div"),
)
power: Op = function_op(np.power, _power_gradients, onnx=operator("Pow"))
remainder: Op = function_op(
    np.remainder,
    lambda d, A, B, out: (d, multiply(d, divide(subtract(out, A), B))),
    onnx=remainder_form,
)
maximum: Op = function_op(
    np.maximum,
    lambda d, A, B, out: (share_if_larger(d, A, B), share_if_larger(d, B, A)),
    onnx=operator("Max"),
)
minimum: Op = function_op(
    np.minimum,
    lambda d, A, B, out: (share_if_larger(d, B, A), share_if_larger(d, A, B)),
    onnx=operator("Min"),
)
share_if_larger: Op = function_op(
    reference.share_if_larger, lambda d, A, B, C, out: share_if_larger(d, B, C), onnx=share_form
)
where: Op = function_op(
    np.where,
    lambda d, A, B, C, out: (None, where(A, d, number(0)), where(A, number(0), d)),
    onnx=where_form,
)

exp: Op = function_op(np.exp, lambda d, A, out: multiply(d, out), onnx=operator("Exp"))
expm1: Op = function_op(np.expm1, lambda d, A, out: multiply(d, exp(A)), onnx=expm1_form)
log: Op = function_op(np.log, lambda d, A, out: divide(d, A), onnx=operator("Log"))
log1p: Op = function_op(np.log1p, lambda d, A, out: divide(d, add(A, number(1))), onnx=log1p_form)
sqrt: Op = function_op(np.sqrt, lambda d, A, out: divide(d, add(out, out)), onnx=operator("Sqrt"))
sin: Op = function_op(np.sin, lambda d, A, out: multiply(d, cos(A)), onnx=operator("Sin"))
cos: Op = function_op(np.cos, lambda d, A, out: negative(multiply(d, sin(A))), onnx=operator("Cos"))
absolute: Op = function_op(
    np.absolute, lambda d, A, out: multiply(d, sign(A)), onnx=operator("Abs")
)

# These are flat wherever they have a slope.
sign: Op = function_op(np.sign, onnx=operator("Sign"))
less: Op = function_op(np.less, onnx=comparison("Less"))
equal: Op = function_op(np.equal, onnx=comparison("Equal"))
floor: Op = function_op(np.floor, onnx=operator("Floor"))
