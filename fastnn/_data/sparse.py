"""Checks a SciPy sparse matrix, and decides whether a dense layer is to read it entry by entry."""

from __future__ import annotations

from typing import Any

import numpy as np

from .sources import READABLE, FewEntries, Source, SparseSource

# As measured: with fewer columns or a larger share of entries, a dense batch is as fast.
NARROWEST, DENSEST = 64, 0.03


def as_sparse(name: str, matrix: Any) -> Source:
    matrix = matrix.tocsr()
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(f"a sparse {name} must be a matrix of real numbers")
    starts, columns = matrix.indptr, matrix.indices
    if (
        len(starts) != matrix.shape[0] + 1
        or {starts.dtype.str[1:], columns.dtype.str[1:]} - {"i4", "i8"}
        or starts[0] != 0
        or starts[-1] > min(len(columns), len(matrix.data))
        or np.any(starts[1:] < starts[:-1])
        or not 0 <= columns.min(initial=0) <= columns.max(initial=0) < max(1, matrix.shape[1])
    ):
        raise ValueError(f"the sparse matrix {name} is damaged: its indices do not fit its shape")
    rows, width = matrix.shape
    if width < NARROWEST or starts[-1] > DENSEST * rows * width:
        return SparseSource(matrix)
    source = FewEntries(matrix)
    return source if source.bindings("inputs") and _is_in_order(matrix) else _tidied(matrix)


def _is_in_order(matrix: Any) -> bool:
    """Whether the columns rise in each row. SciPy remembers its answer, even after a change."""
    starts = matrix.indptr
    columns = matrix.indices[: starts[-1]]
    is_fine = np.ones(len(columns) + 1, bool)
    np.greater(columns[1:], columns[:-1], out=is_fine[1:-1])
    is_fine[starts] = True
    return bool(is_fine.all())


def _tidied(matrix: Any) -> FewEntries:
    """A copy with the numbers of `toarray`: this way of sorting keeps duplicates in their order."""
    copy = matrix.tocsc().tocsr()
    copy.sum_duplicates()
    return FewEntries(copy if copy.dtype in READABLE else copy.astype(np.float64))
