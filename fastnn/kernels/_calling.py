"""From a user's arguments to an op's compiled function, and from its results to `out`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._compiler.direct import compiled
from .._graph.op import Op
from ..reference._out import copied_into
from ._arrays import floats, room, targets

BOOL = np.dtype(bool)


def call(op: Op, inputs: tuple, out: Any, told: tuple = (), **settings: Any) -> Any:
    """Returns the op's output, or a tuple of them. `inputs` may leave out the last, such as b."""
    arrays = floats(op.inputs, inputs)
    dtype = arrays[0].dtype
    function = compiled(op, dtype, tuple([X.shape for X in arrays]), **settings)
    if out is None:
        results = [np.empty(shape, BOOL if mask else dtype) for shape, mask in function.outputs]
    else:
        places = zip(targets(out, len(function.outputs)), function.outputs, strict=True)
        results = [room(X, shape, BOOL if mask else dtype, arrays) for X, (shape, mask) in places]
    reported = function([*arrays, *results], told)
    result = results[0] if len(results) == 1 else tuple(results)
    result = result if out is None else copied_into(out, result)
    return result if op.reports is None else (reported, result)
