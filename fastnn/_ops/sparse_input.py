"""A first dense layer that reads the entries of a sparse matrix, rather than a dense batch.

_compiler/sparse_input.py puts these ops in the place of the dense ones. Their A is never stored,
but its shape settles how the dense layer would have grouped its sums, and they do likewise.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._native.builds import CACHE_LINE
from .._native.splits import Split
from .batches import pick_rows
from .dense import dense_backward, dense_forward, shares_weight_columns
from .plan import Matrix, Planner

# A plan serves any matrix, so it guesses: a row costs as much as this many dense inputs would.
USUAL_COST = 256

FORWARD = Split("sparse_forward", rows="picked Z")
DW_BY_SAMPLES = Split("sparse_outer_products", rows="picked dZ", partial="dW")
DW_BY_UNITS = Split("sparse_outer_products", columns="dZ dW")
# Each call looks at all the batch's entries, so a thread makes only one.
DW_BY_INPUTS = Split("sparse_outer_products", rows="dW", unblocked=True)


def _work(plan: Planner, Z: Matrix) -> int:
    return plan.rows(Z) * USUAL_COST * Z.stride


def _ends_of_tasks(plan: Planner, A: Matrix) -> np.ndarray:
    """Where `run_task` would cut a wide input. Here no stage needs to be cut there."""
    tasks = plan.tasks_by_extent.pop(A.columns) if A in plan.split_inputs else 1
    unit = CACHE_LINE // plan.itemsize
    return -(-A.columns // unit) * np.arange(1, tasks + 1) // tasks * unit


def _lower_forward(
    plan: Planner,
    A: Matrix,
    W: Matrix,
    b: Matrix | None,
    Z: Matrix,
    then_relu: bool = False,
    **order: Any,
) -> None:
    picked, ends = pick_rows(plan, **order), plan.table(_ends_of_tasks(plan, A))
    plan.add(FORWARD, picked, W, b, ends, Z, then_relu=then_relu, work=_work(plan, Z))


def _lower_backward(
    plan: Planner,
    dZ: Matrix,
    A: Matrix,
    W: Matrix,
    dA: None,
    dW: Matrix | None,
    db: Matrix | None,
    **order: Any,
) -> None:
    if dW:
        picked, work = pick_rows(plan, **order), _work(plan, dZ)
        if plan.is_tall(dZ, A):
            with plan.partial_sums(dW) as sums:
                plan.add(DW_BY_SAMPLES, picked, dZ, *sums, by_inputs=False, work=work)
        elif shares_weight_columns(plan, dZ, A, dA, dW):
            plan.updated_by_columns.add(dW)
            plan.add(DW_BY_UNITS, picked, dZ, dW, by_inputs=False, work=work)
        else:
            plan.add(DW_BY_INPUTS, picked, dZ, dW, by_inputs=True, work=work)
    if db:
        plan.column_sums(dZ, db)


sparse_forward = replace(dense_forward, name="sparse_forward", lower=_lower_forward)
sparse_backward = replace(dense_backward, name="sparse_backward", lower=_lower_backward)
