"""Batch normalization, with statistics for each column, and layer normalization, for each row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._graph.op import Op
from .._graph.steps import PerStep
from .._graph.symbol import Symbol
from .._native.builds import FACTS
from .._native.splits import Split
from ..reference import batchnorm, layernorm
from .onnx import Value, Writer
from .plan import Matrix, Planner

BATCH, COLUMNS, ROWS = "... columns", "columns", "... 1"

# Columns are independent, so threads share them out ...
FORWARD = Split("batchnorm_forward", columns="Z gamma beta out mean var")
BACKWARD = Split("batchnorm_backward", columns="dout Z gamma mean var dZ dgamma dbeta")
INFERENCE = (
    Split("batchnorm_inference", rows="Z out"),
    Split("batchnorm_inference", columns="Z gamma beta mean var out"),
)
RUNNING = Split("update_running_statistics", columns="running_mean running_var mean var")
# ... unless the batch is tall. Then each pass is cut in two at its sums over the rows.
MOMENTS = Split("column_moments", rows="Z", partial="moments")
STATISTICS = Split("batch_statistics", columns="moments mean var")
SUMS = Split("batchnorm_parameter_gradients", rows="dout Z", partial="dgamma dbeta")
GRADIENT = Split("batchnorm_gradient_of_rows", rows="dout Z dZ")
SHORT_BATCH = 256  # rows


def _is_shared_by_rows(plan: Planner, Z: Matrix) -> bool:
    """A caller's array has no padding, so a long strip of columns would crowd the cache's sets."""
    return plan.is_tall(Z) or (Z.argument is not None and plan.rows(Z) > SHORT_BATCH)


def _lower_forward(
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
    eps = plan.normal(eps)
    if not _is_shared_by_rows(plan, Z):
        plan.add(FORWARD, Z, gamma, beta, out, mean, var, eps=eps, then_relu=then_relu)
        return
    moments = plan.partial(FACTS.SIZES["moments"], Z.columns)
    plan.add(MOMENTS, Z, moments)
    plan.add(STATISTICS, moments, mean, var, tasks=moments.copies, gap=moments.size(1))
    plan.add(INFERENCE[0], Z, gamma, beta, mean, var, out, eps=eps, then_relu=then_relu)


def _lower_inference(plan: Planner, *operands: Matrix, eps: float, then_relu: bool = False) -> None:
    operands[-1].overwrites = operands[:1]
    plan.add(INFERENCE, *operands, eps=plan.normal(eps), then_relu=then_relu)


def _lower_backward(plan: Planner, *operands: Matrix, eps: float, fixed: bool = False) -> None:
    dout, Z, gamma, mean, var, dZ, dgamma, dbeta = operands
    dZ.overwrites, eps = (dout,), plan.normal(eps)
    if not _is_shared_by_rows(plan, Z):
        plan.add(BACKWARD, *operands, eps=eps, fixed=fixed)
        return
    with plan.partial_sums(dgamma, dbeta) as sums:
        plan.add(SUMS, dout, Z, mean, var, *sums, eps=eps, pixels=plan.pixels(Z))
    per_pixel = 0 if fixed else 1 / Z.rows
    plan.add(GRADIENT, dout, Z, gamma, mean, var, dgamma, dbeta, dZ, eps=eps, per_pixel=per_pixel)


def _lower_running(
    plan: Planner, *operands: Matrix, rate: float, rows: PerStep, pixels: float
) -> None:
    plan.add(RUNNING, *operands, rate=rate, pixels=pixels)


def is_far_from_zero(mean: np.ndarray, var: np.ndarray, eps: float) -> bool:
    """Whether a column's mean dwarfs its spread, as with years or dates.

    PyTorch and ONNX Runtime scale Z and the mean before they subtract, which then loses digits.
    """
    return bool(np.any(np.abs(mean) > 1000 * np.sqrt(var + eps)))


def _onnx_inference(writer: Writer, Z: Value, *arrays: np.ndarray, eps: float) -> Value:
    gamma, beta, mean, var = arrays
    if Z.ndim in (2, 4) and not writer.is_float64 and not is_far_from_zero(mean, var, eps):
        Z = writer.arranged(Z, channels_first=Z.ndim == 4)  # the operator wants them on axis 1
        return writer.node("BatchNormalization", Z, *arrays, epsilon=eps)
    centred = writer.node("Sub", writer.arranged(Z, channels_first=False), mean)
    return writer.node("Add", writer.node("Mul", centred, gamma / np.sqrt(var + eps)), beta)


_GIVEN = {"dout": BATCH, "Z": BATCH, "gamma": COLUMNS, "mean": COLUMNS, "var": COLUMNS}
_GRADIENTS = {"dZ": BATCH, "dgamma": COLUMNS, "dbeta": COLUMNS}


def _gradient_by(backward: Op) -> Callable[..., tuple]:
    def rule(d: Symbol, Z: Symbol, gamma: Symbol, mean: Symbol, var: Symbol, eps: float) -> tuple:
        return backward(d, Z, gamma, mean, var, eps=eps)

    return rule


batchnorm_backward = Op(batchnorm.batchnorm_backward, _GIVEN, _GRADIENTS, lower=_lower_backward)
batchnorm_forward = Op(
    batchnorm.batchnorm_forward,
    {"Z": BATCH, "gamma": COLUMNS, "beta": COLUMNS},
    {"out": BATCH, "mean": COLUMNS, "var": COLUMNS},
    gradient=_gradient_by(batchnorm_backward),
    lower=_lower_forward,
)

batchnorm_inference_backward = Op(
    batchnorm.batchnorm_inference_backward,
    _GIVEN,
    _GRADIENTS,
    lower=lambda plan, *operands, eps: _lower_backward(plan, *operands, eps=eps, fixed=True),
)
batchnorm_inference = Op(
    batchnorm.batchnorm_inference,
    {"Z": BATCH, "gamma": COLUMNS, "beta": COLUMNS, "mean": COLUMNS, "var": COLUMNS},
    {"out": BATCH},
    gradient=_gradient_by(batchnorm_inference_backward),
    lower=_lower_inference,
    onnx=_onnx_inference,
)

update_running_statistics = Op(
    batchnorm.update_running_statistics,
    dict.fromkeys(("running_mean", "running_var", "mean", "var"), COLUMNS),
    changes=("running_mean", "running_var"),
    lower=_lower_running,
)

LAYER_FORWARD = Split("layernorm_forward", rows="Z out mean var")
LAYER_BACKWARD = Split("layernorm_backward", rows="dout Z mean var dZ dgamma_terms")


def _lower_layer_backward(plan: Planner, *operands: Matrix, eps: float) -> None:
    dout, *_, dgamma, dbeta = operands
    terms = plan.temporary(dout.rows, dout.columns, dout.batched)
    plan.add(LAYER_BACKWARD, *operands[:-2], terms, eps=eps)
    plan.column_sums(terms, dgamma)
    plan.column_sums(dout, dbeta)


def _onnx_layer(writer: Writer, Z: Value, gamma: np.ndarray, beta: np.ndarray, eps: float) -> Value:
    Z = writer.arranged(Z, channels_first=False)
    if not writer.is_float64:
        return writer.node("LayerNormalization", Z, gamma, beta, epsilon=eps)
    centred = writer.node("Sub", Z, writer.node("ReduceMean", Z, axes=[-1]))
    var = writer.node("ReduceMean", writer.node("Mul", centred, centred), axes=[-1])
    spread = writer.node("Sqrt", writer.node("Add", var, eps))
    # γ goes in before the division, or ONNX Runtime would fuse this back into its operator.
    return writer.node("Add", writer.node("Div", writer.node("Mul", centred, gamma), spread), beta)


layernorm_backward = Op(
    layernorm.layernorm_backward,
    _GIVEN | {"mean": ROWS, "var": ROWS},
    _GRADIENTS,
    lower=_lower_layer_backward,
)
layernorm_forward = Op(
    layernorm.layernorm_forward,
    {"Z": BATCH, "gamma": COLUMNS, "beta": COLUMNS},
    {"out": BATCH, "mean": ROWS, "var": ROWS},
    gradient=_gradient_by(layernorm_backward),
    lower=lambda plan, *operands, eps: plan.add(LAYER_FORWARD, *operands, eps=eps),
    onnx=_onnx_layer,
)
