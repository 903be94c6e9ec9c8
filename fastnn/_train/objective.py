"""Records the loss of a step, whichever kind it is."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from .._graph import steps
from .._graph.op import Op
from .._graph.symbol import Rows, Symbol
from .._ops import OPS, batches, losses
from .._ops.arithmetic import divide, number
from .._tensors.batch_axis import with_shape
from .._tensors.row_losses import total_over_rows
from .._tensors.scope import tensors_for
from .._tensors.tensor import Tensor, symbol_of
from ..layers.calling import store_state
from ..layers.recording import Recording
from ..losses import AnyLoss, CrossEntropy, RowLoss, runs_natively
from .loss_calls import call_loss


def record_loss(
    graph: Recording, loss: Any, out: Any, y: Any, weights: Any, **order: Any
) -> tuple[Symbol, Symbol]:
    """Returns where differentiation starts, and the gradient there."""
    if isinstance(loss, RowLoss):
        total = graph.run_users_code(partial(total_of_rows, loss), out, y, weights)
        losses.report_loss(total, rows=steps.PerStep(steps.ROWS))
        return total, divide(number(1), batches.count_rows())
    if isinstance(out, dict):
        raise ValueError("in training the model's output is a dict, which only a RowLoss takes")
    if not runs_natively(loss):
        value, _ = _users_loss(graph, loss)(out, **order)
        return value, value
    if isinstance(loss, CrossEntropy):
        out, y, weights = _by_position(graph, loss, out, y, weights)
    else:
        out, y = (with_shape(x, (x.shape[0], math.prod(x.shape[1:]))) for x in (out, y))
    value, _ = OPS[f"{loss.name}_loss"](out, y, weights, **loss._settings())
    return value, value


def _by_position(
    graph: Recording, loss: CrossEntropy, out: Symbol, y: Symbol, weights: Symbol | None
) -> tuple[Symbol, Symbol, Symbol | None]:
    """Each position of a sequence becomes a row. One that is ignored gets a weight of 0."""
    rows = Rows(math.prod(out.shape[:-1]))
    out, y = (with_shape(x, (rows, math.prod(x.shape) // rows)) for x in (out, y))
    if loss.ignore_index is None and (weights is None or rows == graph.rows):
        return out, y, weights
    with tensors_for(graph):
        factors: Any = np.ones_like(Tensor(y)[:, :1], float)
        if loss.ignore_index is not None and y.shape[1] == 1:
            counts = Tensor(y) != loss.ignore_index
            factors = counts * (factors.sum() / np.maximum(counts.sum(), 1))
        if weights is not None:
            factors = factors.reshape(Tensor(weights).shape[0], -1) * Tensor(weights)
        return out, y, with_shape(symbol_of(factors), (rows, 1))


def total_of_rows(loss: RowLoss, graph: Recording, *batch: Any) -> Symbol:
    with tensors_for(graph):
        total = total_over_rows(loss.function, graph.rows, *batch)
        store_state(graph)
    return total


def _users_loss(graph: Recording, loss: AnyLoss) -> Op:
    """It reads the targets itself, so that they keep their type."""
    name = getattr(loss, "__name__", type(loss).__name__)

    def run(out: np.ndarray, runner: Any, **order: Any) -> tuple[float, np.ndarray]:
        batch = runner.data.take(batches.rows_of_step(runner, **order), ("targets", "weights"))
        largest = abs(out).max()
        value, dout = call_loss(loss, out, batch["targets"], batch.get("weights"))
        graph.blame_if_not_finite(f"the loss {name}", [np.array(value), dout], largest)
        return value, dout

    return Op(
        run,
        {"out": "..."},
        {"value": "", "dout": "..."},
        name=name,
        reports=steps.LOSS,
        gradient=lambda one, dout: dout,
        is_users=True,
    )
