"""From a user's arguments to an op's compiled function, and from its results to `out`."""

from __future__ import annotations

from typing import Any

from numpy import empty

from .._compiler.direct import compiled
from .._graph.op import Op
from ..reference._out import copied_into
from ._arrays import WORTH_PLACING, floats, room, targets


def call(op: Op, inputs: tuple, out: Any, told: tuple = (), **settings: Any) -> Any:
    """Returns the op's output, or a tuple of them. `inputs` may leave out the last, such as b.

    Its loops are plain ones, since a small product takes no longer than a few comprehensions.
    """
    arrays = [*floats(op.inputs, inputs)]
    first, count, shapes = arrays[0], len(arrays), []
    for X in arrays:
        shapes.append(X.shape)
    function = compiled(op, first.dtype, tuple(shapes), **settings)
    if out is None and first.nbytes < WORTH_PLACING:
        for shape, dtype in function.outputs:
            arrays.append(empty(shape, dtype))
    else:
        places = zip(targets(out, len(function.outputs)), function.outputs, strict=True)
        arrays += [room(X, shape, dtype, arrays) for X, (shape, dtype) in places]
    reported = function.run(arrays, told)
    result = arrays[-1] if len(arrays) == count + 1 else tuple(arrays[count:])
    if out is not None:
        result = copied_into(out, result)
    return result if op.reports is None else (reported, result)
