"""Activations and their gradients, for arrays of any shape. Each is made from its op's record."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from .._checks import finite_number
from .._compiler.direct import run_on_elements
from .._graph.op import Op
from ..reference._out import copied_into
from ._arrays import floats, room


def elementwise_function(op: Op) -> Callable[..., np.ndarray]:
    """It has the reference's name, signature and description."""
    takes_settings = len(op.asks) > len(op.inputs)

    @wraps(op.reference)
    def function(*inputs: Any, out: Any = None, **named: Any) -> np.ndarray:
        settings: dict[str, Any] = {}
        if named or takes_settings or len(inputs) != len(op.inputs):
            arguments = inspect.signature(op.reference).bind(*inputs, **named)
            arguments.apply_defaults()
            inputs, values = arguments.args[: len(op.inputs)], arguments.arguments
            settings = {name: finite_number(name, values[name]) for name in op.asks[len(inputs) :]}
        arrays = floats(op.inputs, inputs)
        shape = arrays[-1].shape
        if arrays[0].shape != shape:
            op.shapes([X.shape for X in arrays], settings)  # which raises
        # An element is read before it is written, so `out` may be one of the inputs.
        result = room(out, shape, arrays[0].dtype, [X for X in arrays if X is not out])
        run_on_elements(op, [*arrays, result], **settings)
        return copied_into(out, result)

    function.__module__ = __package__ or ""
    return function
