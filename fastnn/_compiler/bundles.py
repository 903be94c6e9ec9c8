"""A layout for narrow networks, in which a vector holds one unit of several samples.

A vector normally holds neighbouring units of one sample, so a layer of 4 or 17 units wastes lanes.
Here every batch is stored in *bundles* of samples instead, unit after unit; see src_c/bundles.h.
Element-wise ops do not notice, and the others get the lowerings below.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .._graph.graph import Node
from .._graph.op import Op
from .._native.builds import FACTS
from .._native.splits import Split
from .._ops import OPS, batches, dense, losses
from .memory import row_stride
from .planner import Planner
from .schedule import Matrix

# As measured: wider layers fill their vectors well enough with units, and in a smaller batch adding
# up the lanes of dW costs more than bundles save.
WIDEST, FEWEST_ROWS = 48, 128
MOST_WORK = 0.87  # with 64-byte vectors; see `_relative_work`

GATHER = Split("gather_bundles", rows="picked bundles")
FORWARD = Split("bundled_forward", rows="A Z")
INPUT_GRADIENT = Split("bundled_input_gradient", rows="dZ gate dA")
PARAMETER_GRADIENTS = Split("bundled_parameter_gradients", rows="dZ A", partial="dW db")
LOSS = Split("bundled_loss", rows="out y weights dout", partial="total")


def bundle_if_narrow(plan: Planner, nodes: list[Node]) -> dict[Op, Callable[..., None]]:
    """Lays the batches out in bundles if that pays, and then returns the lowerings to use.

    This shows in the bits, so it rests on what `fit` and `trace` both record: the layers.
    """
    layers = [node.operands()["W"].shape for node in nodes if node.op is dense.dense_forward]
    if not (
        plan.graph.training
        and 0 < max(map(max, layers), default=0) <= WIDEST
        and plan.graph.rows >= FEWEST_ROWS
        and all(_can_be_bundled(plan, node) for node in nodes)
        and (plan.lanes * plan.itemsize < 64 or _relative_work(plan, layers) <= MOST_WORK)
    ):
        return {}
    for symbol in (*plan.kept, *(x for node in nodes for x in node.inputs + node.outputs)):
        if symbol and symbol.batched:
            matrix = plan.matrix(symbol)
            matrix.bundle = plan.native.SIZES["bundle"]
            matrix.stride = row_stride(matrix.columns * matrix.bundle, plan.itemsize)
    return LOWERINGS


def _can_be_bundled(plan: Planner, node: Node) -> bool:
    operands = [x for x in node.inputs + node.outputs if x]
    shapes = [x.shape for x in operands if x.batched]
    if not shapes:
        return node.op not in LOWERINGS
    if any(len(shape) != 2 or shape[0] != plan.graph.rows for shape in shapes):
        return False
    if node.op is dense.dense_backward and not node.operands()["W"].transposed:
        return False  # the copy from `transposed_once`, which these kernels would misread
    are_alike = len(shapes) == len(operands) and len(set(shapes)) == 1
    return node.op in (*LOWERINGS, batches.gather_in_python) or (node.op.elementwise and are_alike)


def _relative_work(plan: Planner, layers: list[tuple[int, int]]) -> float:
    """Multiply-adds with bundles over those without, counting the ones on padding.

    Adding up the lanes of dW costs about as much as half a bundle more.
    """
    rows, lanes, bundle = plan.graph.rows, plan.lanes, plan.native.SIZES["bundle"]
    weights = sum(inputs * units for units, inputs in layers)
    padded_weights = sum(inputs * math.ceil(units / lanes) * lanes for units, inputs in layers)
    return (math.ceil(rows / bundle) + 0.5) * bundle * weights / (rows * padded_weights)


def _gather(plan: Planner, *outputs: Matrix, shapes: Any, **order: Any) -> None:
    picked = batches.pick_rows(plan, **order)
    for name, out in zip(shapes, outputs, strict=True):
        work = batches.GATHERING * plan.rows(out) * out.columns
        plan.add(GATHER, picked, out, place=FACTS.PLACES[name], work=work)


def _forward(
    plan: Planner, A: Matrix, W: Matrix, b: Matrix | None, Z: Matrix, then_relu: bool = False
) -> None:
    plan.add(FORWARD, A, W, b, Z, then_relu=then_relu, work=plan.rows(Z) * W.rows * W.columns)


def _backward(plan: Planner, *operands: Any, relu_slope: float = 0.0) -> None:
    """After dW, A is needed only for ReLU's backward pass, so dA can overwrite it."""
    dZ, A, W, dA, dW, db = operands
    work = plan.rows(dZ) * W.rows * W.columns
    if dW or db:
        with plan.partial_sums(dW or plan.temporary(W.rows, W.columns), db) as sums:
            plan.add(PARAMETER_GRADIENTS, dZ, A, *sums, work=work)
    if dA:
        dA.overwrites = (A,) if relu_slope else ()  # without dropout, the slope is 1
        plan.add(INPUT_GRADIENT, dZ, W, A if relu_slope else None, dA, work=work)


def _loss(name: str, plan: Planner, *operands: Any, **settings: float) -> None:
    Z, y, weights, _, dZ = operands
    plan.outputs, total = Z.columns, plan.temporary(1, 1)
    with plan.partial_sums(total) as sums:
        plan.add(LOSS, Z, y, weights, *sums, dZ, **losses.kernel_settings(name, settings))
    plan.add(losses.TALLY, total)


LOWERINGS: dict[Op, Callable[..., None]] = {
    batches.gather: _gather,
    dense.dense_forward: _forward,
    dense.dense_backward: _backward,
    **{OPS[name]: partial(_loss, name) for name in FACTS.LOSSES},
}
