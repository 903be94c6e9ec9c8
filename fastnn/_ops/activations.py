"""Activations. Each is a pair of ops, made from the reference functions and kernels of its name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.graph import Node
from .._graph.op import Op
from .._graph.symbol import Symbol
from .._native.splits import KERNELS, by_rows_or_columns
from ..reference import activations as reference
from .arithmetic import add, exp, function_op, less, multiply, number, subtract, where
from .onnx import Value, Writer, logaddexp_form, operator
from .plan import Matrix, Planner


def elementwise(function: Callable[..., Any], **record: Any) -> Op:
    """An op whose kernel has the function's name, and takes its inputs and then one output."""
    *inputs, output = KERNELS[function.__name__][1]
    splits = by_rows_or_columns(function.__name__)
    unchanging = dict.fromkeys(splits[0].settings, 1.0)  # `relu_backward` has a slope for fusion

    def lower(plan: Planner, *operands: Matrix, **settings: float) -> None:
        operands[-1].overwrites = operands[:1]
        plan.add(plan.in_order(splits, operands[-1]), *operands, **unchanging | settings)

    operands = dict.fromkeys(inputs, "..."), {output: "..."}
    return Op(function, *operands, lower=lower, elementwise=True, **record)


def _activation(
    name: str, onnx: Callable[..., Any] | None = None, bend: Callable[..., Symbol] | None = None
) -> tuple[Op, Op]:
    """The backward pass reads the output A where that is enough, and otherwise the input Z.

    `bend` is for second derivatives: how the slope changes with what the backward pass reads.
    """

    def second_gradient(d: Symbol, dA: Symbol, node: Node) -> tuple[Symbol, Symbol | None]:
        read, settings = node.inputs[1], node.settings
        bent = bend and multiply(multiply(d, dA), bend(read, **settings))
        return backward(d, read, **settings), bent

    def gradient(dA: Symbol, node: Node) -> Symbol:
        return backward(dA, node.operands()[known], **node.settings)

    backward = elementwise(getattr(reference, f"{name}_backward"), gradient=second_gradient)
    _, known = backward.inputs
    forward = getattr(reference, f"{name}_forward")
    return elementwise(forward, gradient=gradient, onnx=onnx), backward


def _bend_of_sigmoid(A: Symbol) -> Symbol:
    return subtract(number(1), add(A, A))


def _bend_of_tanh(A: Symbol) -> Symbol:
    return multiply(A, number(-2))


def _bend_of_gelu(Z: Symbol) -> Symbol:
    square = multiply(Z, Z)
    density = multiply(exp(multiply(square, number(-0.5))), number((2 * math.pi) ** -0.5))
    return multiply(density, subtract(number(2), square))


def _bend_of_silu(Z: Symbol) -> Symbol:
    s = sigmoid_forward(Z)
    return sigmoid_backward(add(multiply(Z, _bend_of_sigmoid(s)), number(2)), s)


def _bend_of_softplus(Z: Symbol) -> Symbol:
    s = sigmoid_forward(Z)
    return multiply(s, subtract(number(1), s))


def _bend_of_elu(Z: Symbol, alpha: float) -> Symbol:
    return multiply(exp(where(less(number(0), Z), number(-math.inf), Z)), number(alpha))


def _onnx_leaky_relu(writer: Writer, Z: Value, slope: float) -> Value:
    if not writer.is_float64:
        return writer.node("LeakyRelu", Z, alpha=slope)
    leak = writer.node("Mul", writer.node("Min", Z, 0.0), slope)
    return writer.node("Add", writer.node("Relu", Z), leak)


def _onnx_gelu(writer: Writer, Z: Value) -> Value:
    if not writer.is_float64:
        erf = writer.node("Erf", writer.node("Div", Z, math.sqrt(2)))
        return writer.node("Mul", writer.node("Mul", Z, writer.node("Add", erf, 1.0)), 0.5)
    a = writer.node("Abs", Z)  # Z Φ(Z) = max(Z, 0) - a Φ(-a)
    return writer.node("Sub", writer.node("Relu", Z), writer.node("Mul", a, writer.normal_tail(a)))


def _onnx_silu(writer: Writer, Z: Value) -> Value:
    return writer.node("Mul", Z, writer.node("Sigmoid", Z))


def _onnx_softplus(writer: Writer, Z: Value) -> Value:
    """Spelled out, so that it neither overflows nor needs float32."""
    small = writer.node("Exp", writer.node("Neg", writer.node("Abs", Z)))
    rest = writer.node("Log", writer.node("Add", small, 1.0))
    return writer.node("Add", writer.node("Relu", Z), rest)


def _onnx_elu(writer: Writer, Z: Value, alpha: float) -> Value:
    below = writer.node("Sub", writer.node("Exp", writer.node("Min", Z, 0.0)), 1.0)
    return writer.node("Add", writer.node("Relu", Z), writer.node("Mul", below, alpha))


relu_forward, relu_backward = _activation("relu", operator("Relu"))
leaky_relu_forward, leaky_relu_backward = _activation("leaky_relu", _onnx_leaky_relu)
sigmoid_forward, sigmoid_backward = _activation("sigmoid", operator("Sigmoid"), _bend_of_sigmoid)
tanh_forward, tanh_backward = _activation("tanh", operator("Tanh"), _bend_of_tanh)
gelu_forward, gelu_backward = _activation("gelu", _onnx_gelu, _bend_of_gelu)
silu_forward, silu_backward = _activation("silu", _onnx_silu, _bend_of_silu)
softplus_forward, softplus_backward = _activation("softplus", _onnx_softplus, _bend_of_softplus)
elu_forward, elu_backward = _activation("elu", _onnx_elu, _bend_of_elu)

logaddexp = function_op(
    np.logaddexp,
    lambda d, A, B, out: (
        softplus_backward(d, subtract(A, B)),
        softplus_backward(d, subtract(B, A)),
    ),
    onnx=logaddexp_form,
)
