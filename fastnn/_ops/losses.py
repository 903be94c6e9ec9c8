"""Losses. Each gives its value and its gradient in one pass, as they share most of the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._graph import steps
from .._graph.op import Op
from .._native.builds import FACTS
from .._native.splits import Split
from ..reference import losses as reference
from .plan import Matrix, Planner

LOSS = Split("loss", rows="out y weights row_losses dout")
TALLY = Split("tally_loss", columns="total")
OUTPUTS = "samples outputs"


def kernel_settings(name: str, settings: dict[str, float]) -> dict[str, Any]:
    """One kernel serves all losses, and none has more than one setting."""
    return dict(kind=FACTS.LOSSES[name], setting=next(iter(settings.values()), 0.0))


def _loss(function: Callable[..., Any], targets: str = OUTPUTS) -> Op:
    def lower(
        plan: Planner,
        Z: Matrix,
        y: Matrix,
        weights: Matrix | None,
        value: None,
        dZ: Matrix,
        **settings: float,
    ) -> None:
        plan.outputs = Z.columns
        row_losses, total = plan.temporary(Z.rows, 1, batched=True), plan.temporary(1, 1)
        plan.add(
            LOSS,
            Z,
            y,
            weights,
            row_losses,
            dZ,
            positions=Z.rows,
            **kernel_settings(op.name, settings),
        )
        plan.column_sums(row_losses, total)
        plan.add(TALLY, total)

    op = Op(
        function,
        {"Z": OUTPUTS, "y": targets, "weights": "samples 1"},
        {"value": "", "dZ": OUTPUTS},
        reports=steps.LOSS,
        gradient=lambda one, dZ: dZ,  # a loss is where differentiation starts
        lower=lower,
    )
    return op


mse_loss = _loss(reference.mse_loss)
mae_loss = _loss(reference.mae_loss)
huber_loss = _loss(reference.huber_loss)
poisson_loss = _loss(reference.poisson_loss)
binary_cross_entropy_loss = _loss(reference.binary_cross_entropy_loss)
cross_entropy_loss = _loss(reference.cross_entropy_loss, targets="samples labels")

# For a loss that is recorded like a module: reports the mean of the rows whose sum it is given.
report_loss = Op(
    lambda total, rows: total / rows,
    {"total": ""},
    {"value": ""},
    name="report_loss",
    reports=steps.LOSS,
    lower=lambda plan, total, value, rows: plan.add(TALLY, total),
)
