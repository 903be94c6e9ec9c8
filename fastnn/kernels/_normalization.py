"""Batch normalization (statistics for each column) and layer normalization (for each row)."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import not_negative
from ..reference._out import deliver
from ._arrays import Three, expect, floats, matrix, room, rooms, width
from ._builds import MOMENTS, build_for
from ._running import ELEMENT, WORK_FOR_A_THREAD, column_sums, run, run_sums, tasks_for

SHORT_BATCH = 256  # rows; up to here, threads share out the columns and need a single call


def _one_per_column(Z: np.ndarray, **vectors: np.ndarray) -> tuple[int]:
    shape = (width("Z", Z),)
    for name, vector in vectors.items():
        if vector.shape != shape:
            expect(name, vector, shape, "a value for each column of Z")
    return shape


def _work_by_columns(Z: np.ndarray) -> int:
    """Each thread needs a page of every row, or their prefetchers take each other's columns."""
    return min(Z.size * ELEMENT, Z.nbytes // len(Z) // 4096 * WORK_FOR_A_THREAD)


def _normalize(Z: np.ndarray, *vectors: np.ndarray, out: np.ndarray, eps: float) -> None:
    run("normalize", b"r----R", (Z, *vectors, out), len(Z), Z.size * ELEMENT, (eps,))


def _batch_statistics(Z: np.ndarray, mean: np.ndarray, var: np.ndarray) -> None:
    rows, columns = Z.shape
    tasks, lanes = tasks_for(rows), build_for("float32").VECTOR_LANES
    # Already padded, so that the gap from one task's moments to the next is known.
    moments = np.empty((MOMENTS * tasks, columns + -columns % lanes), Z.dtype)
    run("column_moments", b"rP", (Z, moments), rows, Z.size * ELEMENT, (), (), tasks)
    gap = MOMENTS * moments.shape[1]
    run("batch_statistics", b"cCC", (moments, mean, var), 0, moments.size * ELEMENT, (tasks, gap))


def batchnorm_forward(
    Z: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, *, out: Any = None
) -> Three:
    """Returns γ (Z - μ) / √(σ² + ε) + β, the mean μ and the variance σ², which divides by m."""
    Z, gamma, beta = inputs = floats("Z gamma beta", Z, gamma, beta)
    columns, eps = _one_per_column(Z, gamma=gamma, beta=beta), not_negative("eps", eps)
    normed, mean, var = results = rooms(out, (Z.shape, columns, columns), inputs)
    Z = matrix(Z)
    if len(Z) <= SHORT_BATCH:
        operands = (Z, gamma, beta, matrix(normed), mean, var)
        run("batchnorm_forward", b"cccCCC", operands, 0, _work_by_columns(Z), (eps,))
    else:
        _batch_statistics(Z, mean, var)
        _normalize(Z, gamma, beta, mean, var, out=matrix(normed), eps=eps)
    return deliver(results, out)


def batchnorm_backward(
    dout: np.ndarray,
    Z: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> Three:
    """Returns dZ = (γ r / m) (m dout - dβ - Z_norm dγ), dγ and dβ."""
    dout, Z, gamma, mean, var = inputs = floats("dout Z gamma mean var", dout, Z, gamma, mean, var)
    columns, eps = _one_per_column(Z, gamma=gamma, mean=mean, var=var), not_negative("eps", eps)
    expect("dout", dout, Z.shape, "that of Z")
    dZ, dgamma, dbeta = results = rooms(out, (Z.shape, columns, columns), inputs)
    dout, Z = matrix(dout), matrix(Z)
    rows, work, sums = len(Z), Z.size * ELEMENT, (dgamma, dbeta)
    if rows <= SHORT_BATCH:
        operands = (dout, Z, gamma, mean, var, matrix(dZ), *sums)
        run("batchnorm_backward", b"cccccCCC", operands, 0, _work_by_columns(Z), (eps, 1))
        return deliver(results, out)
    tasks = tasks_for(rows)
    run_sums("batchnorm_sums", b"rr--PP", (dout, Z, mean, var), sums, rows, tasks, work, (eps,))
    operands = (dout, Z, gamma, mean, var, *sums, matrix(dZ))
    run("batchnorm_gradient", b"rr-----R", operands, rows, work, (eps, 1))
    return deliver(results, out)


def batchnorm_inference(
    Z: np.ndarray,
    gamma: np.ndarray,
    beta: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> np.ndarray:
    """γ (Z - μ) / √(σ² + ε) + β with fixed statistics."""
    Z, gamma, beta, mean, var = inputs = floats("Z gamma beta mean var", Z, gamma, beta, mean, var)
    _one_per_column(Z, gamma=gamma, beta=beta, mean=mean, var=var)
    normed = room(out, Z.shape, Z.dtype, inputs)
    _normalize(matrix(Z), gamma, beta, mean, var, out=matrix(normed), eps=not_negative("eps", eps))
    return deliver(normed, out)


def layernorm_forward(
    Z: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, *, out: Any = None
) -> Three:
    """Returns γ (Z - μ) / √(σ² + ε) + β, and each row's μ and σ² as columns."""
    Z, gamma, beta = inputs = floats("Z gamma beta", Z, gamma, beta)
    _one_per_column(Z, gamma=gamma, beta=beta)
    eps, one_per_row = not_negative("eps", eps), (*Z.shape[:-1], 1)
    results = rooms(out, (Z.shape, one_per_row, one_per_row), inputs)
    Z = matrix(Z)
    operands = (Z, gamma, beta, *map(matrix, results))
    run("layernorm", b"r--RRR", operands, len(Z), Z.size * ELEMENT, (eps,))
    return deliver(results, out)


def layernorm_backward(
    dout: np.ndarray,
    Z: np.ndarray,
    gamma: np.ndarray,
    mean: np.ndarray,
    var: np.ndarray,
    eps: float = 1e-5,
    *,
    out: Any = None,
) -> Three:
    """Returns dZ, dγ and dβ."""
    dout, Z, gamma, mean, var = inputs = floats("dout Z gamma mean var", dout, Z, gamma, mean, var)
    columns, eps = _one_per_column(Z, gamma=gamma), not_negative("eps", eps)
    expect("dout", dout, Z.shape, "that of Z")
    for name, statistic in (("mean", mean), ("var", var)):
        expect(name, statistic, (*Z.shape[:-1], 1), "a value for each row of Z")
    dZ, dgamma, dbeta = results = rooms(out, (Z.shape, columns, columns), inputs)
    dout, Z = matrix(dout), matrix(Z)
    terms = np.empty(Z.shape, Z.dtype)
    operands = (dout, Z, gamma, matrix(mean), matrix(var), matrix(dZ), terms)
    run("layernorm_gradient", b"rr-rrRR", operands, len(Z), Z.size * ELEMENT, (eps,))
    column_sums(terms, dgamma)
    column_sums(dout, dbeta)
    return deliver(results, out)
