"""The dense layer. Rows are samples, and W has shape (out, in)."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..reference._out import deliver
from ._arrays import expect, expect_axes, floats, matrix, room, rooms
from ._running import TASK_ROWS, column_sums, run, run_sums, tasks_for


def _multiply(A: np.ndarray, W: np.ndarray, b: np.ndarray | None, C: np.ndarray) -> None:
    """C = A Wᵀ + b, reading W along whichever axis is contiguous."""
    rows, units = len(A), len(W)
    by_columns = units >= 64 and rows < 4 * units  # then a thread reads only its part of W
    samples, work = 0 if by_columns else rows, rows * W.size
    if W.strides[1] == W.itemsize:
        run("matmul_by_transpose", b"-rcC" if by_columns else b"r--R", (A, W, b, C), samples, work)
    else:
        run("matmul", b"-ccC" if by_columns else b"r--R", (A, W.T, b, C), samples, work)


def _refuse_shapes(A: np.ndarray, W: np.ndarray) -> None:
    expect_axes("W", W, "out", "in")
    raise ValueError(f"A has shape {A.shape}, but W (out, in) takes rows of {W.shape[1]} values")


def dense_forward(
    A: np.ndarray, W: np.ndarray, b: np.ndarray | None = None, *, out: Any = None
) -> np.ndarray:
    """Z = A Wᵀ + b"""
    if b is None:
        A, W = floats("A W", A, W)
    else:
        A, W, b = floats("A W b", A, W, b)
    shape = A.shape
    if W.ndim != 2 or not shape or shape[-1] != W.shape[1]:
        _refuse_shapes(A, W)
    units = (len(W),)
    if b is not None and b.shape != units:
        expect("b", b, units, "a value for each row of W")
    Z = room(out, shape[:-1] + units, A.dtype, (A, W, b))
    if len(shape) == 2:
        _multiply(A, W, b, Z)
    else:
        _multiply(matrix(A), W, b, matrix(Z))
    return Z if out is None else deliver(Z, out)


def dense_backward(
    dZ: np.ndarray, A: np.ndarray, W: np.ndarray, *, out: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dA = dZ W, dW = dZᵀ A and db = dZᵀ 1."""
    dZ, A, W = inputs = floats("dZ A W", dZ, A, W)
    expect_axes("A", A, "samples", "in")
    rows, features = A.shape
    if W.ndim != 2 or W.shape[1] != features:
        _refuse_shapes(A, W)
    units, work = len(W), rows * W.size
    expect("dZ", dZ, (rows, units), "that of the layer's output")
    dA, dW, db = results = rooms(out, ((rows, features), (units, features), (units,)), inputs)

    _multiply(dZ, W.T, None, dA)
    tasks = tasks_for(rows, max(TASK_ROWS, units, features)) if rows > TASK_ROWS else 1
    if tasks >= 4:
        run_sums("transpose_matmul", b"rrP", (dZ, A), (dW,), rows, tasks, work)
    else:
        run("transpose_matmul", b"-cC" if units < features else b"c-R", (dZ, A, dW), 0, work)
    column_sums(dZ, db)
    return deliver(results, out)
