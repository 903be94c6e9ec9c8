"""`grad` and `value_and_grad`: the reverse pass, for any function of arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from .._compiler.runner import NumpyRunner
from .._graph import steps
from .._graph.graph import Graph
from .._graph.reverse import backpropagate
from .._ops.moving import total
from .._ops.storing import zeros
from .scope import recording_into, tensors_for
from .tensor import Tensor, symbol_of


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The gradient of a function that gives one number, with respect to some of its arguments.

    The result is a function of the same arguments. For several `argnums` it returns a tuple. An
    argument is an array or a number, or a dict, list or tuple of arrays. Gradients nest, and work
    inside a module's `forward`.

    >>> grad(grad(lambda x: x**3))(2.0)
    np.float64(12.0)
    """
    both = value_and_grad(function, argnums)
    return wraps(function)(lambda *args, **options: both(*args, **options)[1])


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the result returns the function's value and then the gradient."""
    if not callable(function):
        raise TypeError(f"grad takes a function, as in grad(f)(x), not {function!r}")

    @wraps(function)
    def both(*args: Any, **options: Any) -> tuple[Any, Any]:
        numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
        if not all(isinstance(i, int) and -len(args) <= i < len(args) for i in numbers):
            raise TypeError(
                f"argnums is {argnums}, but the call has {len(args)} positional arguments"
            )
        numbers = [i % len(args) for i in numbers]

        def record() -> tuple[Any, Any]:
            value, gradients = _differentiate(function, args, options, numbers)
            return value, tuple(gradients) if isinstance(argnums, Sequence) else gradients[0]

        if recording_into():
            return record()
        return computed(record, _precision([args[i] for i in numbers]))

    return both


def _differentiate(
    function: Callable[..., Any], args: tuple, options: dict[str, Any], numbers: list[int]
) -> tuple[Tensor, list[Any]]:
    graph = recording_into()
    assert graph is not None
    # Each gets a name of its own, so that only its use as this argument counts.
    forks = {i: _nested(lambda x: graph.fork(symbol_of(x)), args[i]) for i in numbers}
    for fork in _arrays_in(list(forks.values())):
        fork.is_flag = False  # only a number has a slope
    first_node = len(graph.nodes)
    given = [_nested(Tensor, forks[i]) if i in forks else x for i, x in enumerate(args)]
    result = function(*given, **options)
    if result is None or isinstance(result, tuple | list | dict):
        raise TypeError(f"grad needs a function that gives one number, not {result!r}")
    value = symbol_of(result)
    if math.prod(value.shape[value.batched :]) != 1 or value.batched:
        raise ValueError(
            f"grad needs a function that gives one number, not shape {value.shape}. For each row's "
            "own derivative, differentiate the sum: grad(lambda x: f(x).sum())"
        )
    seed = value, graph.constant(np.ones(value.shape))
    found = backpropagate(graph, [seed], _arrays_in(list(forks.values())), total, first_node)
    for x in _arrays_in(list(forks.values())) if graph.log else ():
        graph.log.function(grad, (value, x), {}, partial(found.get, x))
    return Tensor(value), [
        _nested(lambda x: Tensor(found.get(x) or zeros(shape=x.shape)), forks[i]) for i in numbers
    ]


def computed(record: Callable[[], Any], dtype: np.dtype, rows: int = 1) -> Any:
    """Records a function that returns tensors, and runs it once in NumPy for their values."""
    with Graph(dtype, rows, training=False) as graph, tensors_for(graph):
        results = _nested(symbol_of, record())
    graph.kept.update(_arrays_in(results))
    runner, table = NumpyRunner(graph), steps.new_table(1)
    table[0, steps.ROWS] = rows
    runner.run(table)
    return _nested(lambda x: runner.read(x).astype(bool if x.is_flag else dtype)[()], results)


def _is_container(value: Any) -> bool:
    """A list of plain numbers is one array."""
    if isinstance(value, list | tuple):
        return any(_is_container(x) or hasattr(x, "shape") for x in value)
    return isinstance(value, dict)


def _nested(function: Callable[[Any], Any], value: Any) -> Any:
    if not _is_container(value):
        return function(value)
    if isinstance(value, dict):
        return {key: _nested(function, item) for key, item in value.items()}
    items = [_nested(function, item) for item in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def _arrays_in(value: Any) -> Iterator[Any]:
    if not _is_container(value):
        yield value
    for item in (
        (value.values() if isinstance(value, dict) else value) if _is_container(value) else ()
    ):
        yield from _arrays_in(item)


def _precision(arguments: Any) -> np.dtype:
    """float32 only if that is all that the arrays among them have."""
    arrays = [x for argument in arguments for x in _arrays_in(argument)]
    sizes = {x.dtype.itemsize * (x.dtype.kind == "f") for x in arrays if hasattr(x, "dtype")}
    return np.dtype(np.float32 if sizes and sizes <= {2, 4} else np.float64)
