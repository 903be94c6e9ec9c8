"""The dense layer. Rows are samples, and W has shape (out, in)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..reference._out import deliver
from ._arrays import expect, expect_axes, floats, matrix, room, rooms
from ._running import TASK_ROWS, WORK_FOR_A_THREAD, column_sums, run, run_sums, tasks_for
from ._threads import most_threads

# Threads that share out a result's columns each read only their part of B, but write to the same
# rows of the caller's array and fight over cache lines. Sharing out rows is faster from this
# many for each core, as measured on two.
MANY_ROWS, MANY_ROWS_OF_DW = (rows * most_threads(math.inf) for rows in (80, 32))

# Small products take a few microseconds, so these two functions call no check that would pass.


def _multiply(A: np.ndarray, B: np.ndarray, b: np.ndarray | None, C: np.ndarray) -> None:
    """C = A B + b, reading B along whichever axis is contiguous."""
    rows, columns = C.shape
    by_columns = columns >= 64 and rows < 4 * columns and rows < MANY_ROWS
    samples, work = 0 if by_columns else rows, columns * A.size
    if B.strides[1] == B.itemsize:
        run("matmul", b"-ccC" if by_columns else b"r--R", (A, B, b, C), samples, work)
    else:
        splits = b"-rcC" if by_columns else b"r--R"
        run("matmul_by_transpose", splits, (A, B.T, b, C), samples, work)


def _weight_gradient(dZ: np.ndarray, A: np.ndarray, dW: np.ndarray) -> None:
    rows, (units, features) = len(A), dW.shape
    if rows >= 4 * TASK_ROWS and rows >= 4 * max(units, features):
        tasks = tasks_for(rows, max(TASK_ROWS, units, features))
        run_sums("transpose_matmul", b"rrP", (dZ, A), (dW,), rows, tasks, rows * dW.size)
    else:
        by_columns = units < features and units < MANY_ROWS_OF_DW
        run("transpose_matmul", b"-cC" if by_columns else b"c-R", (dZ, A, dW), 0, rows * dW.size)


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
    units = len(W)
    if b is not None and b.shape != (units,):
        expect("b", b, (units,), "a value for each row of W")
    if out is None and len(shape) == 2:
        Z = np.empty((shape[0], units), A.dtype)
        _multiply(A, W.T, b, Z)
        return Z
    Z = room(out, (*shape[:-1], units), A.dtype, (A, W, b))
    _multiply(matrix(A), W.T, b, matrix(Z))
    return deliver(Z, out)


def dense_backward(
    dZ: np.ndarray, A: np.ndarray, W: np.ndarray, *, out: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns dA = dZ W, dW = dZᵀ A and db = dZᵀ 1."""
    dZ, A, W = inputs = floats("dZ A W", dZ, A, W)
    if A.ndim != 2 or W.ndim != 2:
        expect_axes("A", A, "samples", "in")
        _refuse_shapes(A, W)
    (rows, given), (units, features) = A.shape, W.shape
    if given != features:
        _refuse_shapes(A, W)
    if dZ.shape != (rows, units):
        expect("dZ", dZ, (rows, units), "that of the layer's output")
    dA, dW, db = results = rooms(out, ((rows, features), (units, features), (units,)), inputs)

    is_small = rows <= TASK_ROWS and rows * units * features < WORK_FOR_A_THREAD
    if is_small and W.strides[1] == W.itemsize:  # three calls would cost as much as the work
        run("dense_backward", b"---RRR", inputs + results, 1, 0)
    else:
        _multiply(dZ, W, None, dA)
        _weight_gradient(dZ, A, dW)
        column_sums(dZ, db)
    return results if out is None else deliver(results, out)
