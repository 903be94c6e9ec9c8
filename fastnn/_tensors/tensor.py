"""The object that a module's `forward` gets in place of an array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._graph.graph import Graph, current_graph
from .._graph.symbol import Symbol
from . import mistakes
from .batch_size import BatchSize
from .scope import recording_into

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # by NumPy's function, the one that records it
_METHODS: dict[str, Any] = {}
_VIEWS: set[Any] = set()


def implements(*originals: Any, view: bool = False) -> Callable[[Function], Function]:
    """With `view`, NumPy's result shares the memory of its first argument."""

    def register(function: Function) -> Function:
        for original in originals:
            FUNCTIONS[original], _METHODS[original.__name__] = function, original
        _VIEWS.update(originals if view else ())
        return function

    return register


class Memory:
    """Shared by tensors that would be views of one array, so that `+=` means what it would."""

    changes = 0
    is_parameter = False


class Tensor(NDArrayOperatorsMixin):
    """An array whose values come later. What NumPy does with it is recorded, and then compiled.

    It has a `shape`, and takes NumPy's operators, indexing and most of its functions. A module's
    `forward` gets tensors; there is no need to make one.
    """

    __pandas_priority__ = 5000  # so that series - tensor is recorded like array - tensor

    def __init__(self, symbol: Symbol) -> None:
        if not isinstance(symbol, Symbol):
            raise TypeError("tensors are not made by hand; use a plain array, in forward too")
        if 0 in symbol.shape:
            raise ValueError(mistakes.EMPTY)
        self._symbol, self._nodes = symbol, current_graph().nodes
        self._memory, self._changes = Memory(), 0

    @property
    def shape(self) -> tuple[Any, ...]:
        """In a batch, the first size stands for any number of rows until it is used as a number."""
        shape = self._symbol.shape
        return (BatchSize(shape[0]), *shape[1:]) if self._symbol.batched else shape

    ndim = property(lambda self: len(self._symbol.shape), doc="The number of axes.")
    size = property(lambda self: math.prod(self.shape), doc="The number of elements.")
    T = property(lambda self: np.transpose(self), doc="With the axes reversed.")
    mT = property(lambda self: np.swapaxes(self, -1, -2), doc="With the last two axes swapped.")

    @property
    def dtype(self) -> np.dtype:
        """The model's, even for whole numbers; or bool, for a comparison."""
        return np.dtype(bool) if self._symbol.is_flag else graph_of(self).dtype

    def reshape(self, *shape: Any) -> Tensor:
        """As an array's."""
        return recorded(np.reshape, self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Tensor:
        """As an array's."""
        return recorded(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Tensor:
        """As an array's."""
        return self.ravel().copy()

    def __getattr__(self, name: str) -> Any:
        original = _METHODS.get("absolute" if name == "abs" else name)
        if original is None:
            raise AttributeError(mistakes.unsupported(f"Tensor.{name}"))
        return partial(recorded, original, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            raise TypeError(mistakes.unsupported(f"np.{ufunc.__name__}.{method}"))
        if (out := options.get("out")) and out[0] is inputs[0] is self and len(options) == 1:
            return self._become(recorded(ufunc, *inputs))
        return recorded(ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return recorded(function, *args, **options)

    def __getitem__(self, index: Any) -> Tensor:
        return recorded(Tensor.__getitem__, self, index)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor with no axes has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def _become(self, result: Tensor) -> Tensor:
        if self._memory.is_parameter:
            raise TypeError(mistakes.WRITING_PARAMETER)
        if result._symbol.shape != self._symbol.shape:
            raise ValueError(f"a result of shape {result.shape} does not fit into {self.shape}")
        self._symbol = result._symbol
        self._changes = self._memory.changes = self._memory.changes + 1
        return self

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape})"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __copy__(self) -> Tensor:
        return recorded(np.copy, self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(mistakes.FROM_ANOTHER_RECORDING)

    def __bool__(self) -> NoReturn:
        raise TypeError(mistakes.BRANCHING)

    def __float__(self) -> NoReturn:
        raise TypeError(mistakes.AS_NUMBER)

    __int__ = __complex__ = __float__

    def __index__(self) -> NoReturn:
        raise TypeError(mistakes.AS_INDEX)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(mistakes.AS_ARRAY)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError(mistakes.WRITING)


def recorded(original: Any, *args: Any, **options: Any) -> Any:
    """Every function that a user applies to a tensor comes through here."""
    if original not in FUNCTIONS:
        raise TypeError(mistakes.unsupported(mistakes.name_of(original)))
    if options.pop("out", None) is not None:
        raise TypeError(mistakes.WRITING_OUT)
    if (graph := recording_into()) is None:
        raise TypeError(mistakes.FROM_ANOTHER_RECORDING)
    formula = partial(_applied, original, args, options)
    result = graph.log.function(original, args, options, formula) if graph.log else formula()
    if not isinstance(result, Symbol | list):
        return result
    tensors = [Tensor(x) for x in (result if isinstance(result, list) else [result])]
    if original in _VIEWS and isinstance(source := args[0], Tensor):
        for x in tensors:
            x._memory, x._changes = source._memory, source._changes
            x._symbol.is_flag = source._symbol.is_flag
    return tensors if isinstance(result, list) else tensors[0]


def _applied(original: Any, args: tuple, options: dict[str, Any]) -> Any:
    try:
        return FUNCTIONS[original](*args, **options)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # the call itself was in order
            raise
        raise TypeError(mistakes.wrong_arguments(original, str(error))) from None


def graph_of(x: Tensor) -> Graph:
    graph = recording_into()
    if graph is None or graph.nodes is not x._nodes:
        raise TypeError(mistakes.FROM_ANOTHER_RECORDING)
    return graph


def as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(symbol_of(x))


def symbol_of(x: Any) -> Symbol:
    """That of a tensor; a number or a plain array becomes a constant."""
    if isinstance(x, Symbol):
        return x
    if isinstance(x, Tensor):
        graph_of(x)
        if x._changes != x._memory.changes:
            raise TypeError(mistakes.CHANGED_THROUGH_A_VIEW)
        return x._symbol
    values = np.asarray(x)
    if values.dtype.kind not in "biuf":
        cure = "; use its .toarray()" * hasattr(x, "toarray")
        raise TypeError(f"tensors are combined with real numbers, not with {x!r}{cure}")
    if not values.size:
        raise ValueError(mistakes.EMPTY)
    return current_graph().constant(values)
