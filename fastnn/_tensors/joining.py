"""NumPy's functions that join tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.symbol import Symbol
from .._ops import moving
from .batch_axis import batched, clear_of
from .shaping import axis_in, expand_dims, ravel
from .tensor import Tensor, implements, symbol_of


def _listed(arrays: Any, axis: Any) -> Any:
    if isinstance(axis, Tensor):
        raise TypeError("the parts to join go in one list, as in np.concatenate([a, b], axis=1)")
    return arrays


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0) -> Symbol:
    parts = [symbol_of(part) if axis is not None else ravel(part) for part in _listed(arrays, axis)]
    if len({len(part.shape) for part in parts}) > 1:
        raise ValueError(
            f"the parts to join have shapes {[part.shape for part in parts]}, but need equally "
            "many axes. Make a vector a column with v[:, None]"
        )
    along = axis_in(axis or 0, len(parts[0].shape))
    moving.concatenate.shapes([part.shape for part in parts], {"axis": along})  # or it raises
    parts = [clear_of(part, along) for part in parts]
    if any(part.batched for part in parts):
        parts = list(map(batched, parts))
    out = moving.concatenate(*parts, axis=along)
    out.is_flag = all(part.is_flag for part in parts)
    return out


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Symbol:
    parts = list(map(symbol_of, _listed(arrays, axis)))
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(f"the tensors to stack must have one shape, not {sorted(shapes)}")
    return concatenate([expand_dims(part, axis) for part in parts], axis)


@implements(np.hstack)
def hstack(parts: Any) -> Symbol:
    return concatenate([x if np.ndim(x) else ravel(x) for x in parts], int(np.ndim(parts[0]) > 1))


@implements(np.column_stack)
def column_stack(parts: Any) -> Symbol:
    return concatenate([x if np.ndim(x) > 1 else expand_dims(ravel(x), 1) for x in parts], 1)


@implements(np.vstack)
def vstack(parts: Any) -> Symbol:
    return concatenate([x if np.ndim(x) > 1 else expand_dims(ravel(x), 0) for x in parts], 0)
