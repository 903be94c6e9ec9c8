"""Activations. Each is a pair of ops, made from the reference functions and kernels of its name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._graph.graph import Node
from .._graph.op import Op
from .._graph.tensor import Tensor
from .._native.splits import KERNELS, by_rows_or_columns
from ..reference import activations as reference
from .onnx import Value, Writer
from .plan import Matrix, Planner


def elementwise(function: Callable[..., Any], **record: Any) -> Op:
    """An op whose kernel has the function's name, and takes its inputs and then one output."""
    *inputs, output = KERNELS[function.__name__][1]
    splits = by_rows_or_columns(function.__name__)
    unchanging = dict.fromkeys(splits[0].settings, 1.0)  # `relu_backward` has a slope for fusion

    def lower(plan: Planner, *operands: Matrix, **settings: float) -> None:
        operands[-1].overwrites = operands[0]
        plan.add(splits, *operands, **unchanging | settings)

    operands = dict.fromkeys(inputs, "..."), {output: "..."}
    return Op(function, *operands, lower=lower, elementwise=True, **record)


def _activation(name: str, onnx: Callable[..., Any] | None = None) -> tuple[Op, Op]:
    backward = elementwise(getattr(reference, f"{name}_backward"))
    _, known = backward.inputs  # the output A where that is enough, and otherwise the input Z

    def gradient(dA: Tensor, node: Node) -> Tensor:
        return backward(dA, node.operands()[known], **node.settings)

    forward = getattr(reference, f"{name}_forward")
    return elementwise(forward, gradient=gradient, onnx=onnx), backward


def _onnx_operator(operator: str) -> Callable[[Writer, Value], Value]:
    return lambda writer, Z: writer.node(operator, Z)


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


relu_forward, relu_backward = _activation("relu", _onnx_operator("Relu"))
leaky_relu_forward, leaky_relu_backward = _activation("leaky_relu", _onnx_leaky_relu)
sigmoid_forward, sigmoid_backward = _activation("sigmoid", _onnx_operator("Sigmoid"))
tanh_forward, tanh_backward = _activation("tanh", _onnx_operator("Tanh"))
gelu_forward, gelu_backward = _activation("gelu", _onnx_gelu)
silu_forward, silu_backward = _activation("silu", _onnx_silu)
