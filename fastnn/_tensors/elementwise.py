"""NumPy's element-wise functions. Those that are no op of their own are made of others."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._graph.symbol import Symbol
from .._ops import activations, storing
from .._ops import arithmetic as ops
from .batch_axis import aligned
from .indexing import checked
from .tensor import FUNCTIONS, Tensor, as_tensor, implements, symbol_of


def applying(op: Callable[..., Symbol], flag: bool = False) -> Callable[..., Symbol]:
    """With `flag`, the result stands for True and False."""

    def function(*operands: Any) -> Symbol:
        out = op(*aligned(*map(symbol_of, operands)))
        out.is_flag = flag
        return out

    return function


def _flag(x: Any) -> Symbol:
    return symbol_of(x) if symbol_of(x).is_flag else symbol_of(np.not_equal(as_tensor(x), 0))


def _bit(x: Any) -> Symbol:
    """A mask that comes with the data is numbers by now. Other numbers have more bits than one."""
    message = "&, | and ~ take True and False, but got {}; compare first, as in x != 0"
    return symbol_of(x) if symbol_of(x).is_flag else checked(symbol_of(x), 2, ValueError, message)


for _op in (ops.subtract, ops.divide, ops.remainder, activations.logaddexp):
    implements(_op.reference)(applying(_op))
for _op in (ops.exp, ops.expm1, ops.log, ops.log1p, ops.sqrt, ops.sin, ops.cos):
    implements(_op.reference)(applying(_op))
for _op in (ops.sign, ops.floor):
    implements(_op.reference)(applying(_op))
implements(np.tanh)(applying(activations.tanh_forward))
implements(np.negative)(applying(ops.negative))

_less, _equal = applying(ops.less, flag=True), applying(ops.equal, flag=True)
_both, _either = applying(ops.multiply, flag=True), applying(ops.maximum, flag=True)
_add, _multiply, _where = map(applying, (ops.add, ops.multiply, ops.where))


def _are_flags(*operands: Any) -> bool:
    return all(symbol_of(x).is_flag for x in operands)


def _keeping_flags(op: Callable[..., Symbol]) -> Callable[..., Symbol]:
    return lambda *operands: applying(op, _are_flags(*operands))(*operands)


FORMULAS: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b: (_either if _are_flags(a, b) else _add)(a, b),
    np.multiply: lambda a, b: (_both if _are_flags(a, b) else _multiply)(a, b),
    np.maximum: _keeping_flags(ops.maximum),
    np.minimum: _keeping_flags(ops.minimum),
    np.absolute: _keeping_flags(ops.absolute),
    np.less: _less,
    np.greater: lambda a, b: _less(b, a),
    np.less_equal: lambda a, b: _either(_less(a, b), _equal(a, b)),
    np.greater_equal: lambda a, b: _either(_less(b, a), _equal(a, b)),
    np.equal: _equal,
    np.not_equal: lambda a, b: _equal(_equal(a, b), 0),
    np.logical_not: lambda a: _equal(a, 0),
    np.logical_and: lambda a, b: _both(_flag(a), _flag(b)),
    np.logical_or: lambda a, b: _either(_flag(a), _flag(b)),
    np.logical_xor: lambda a, b: _equal(_equal(_flag(a), _flag(b)), 0),
    np.invert: lambda a: _equal(_bit(a), 0),
    np.bitwise_and: lambda a, b: _both(_bit(a), _bit(b)),
    np.bitwise_or: lambda a, b: _either(_bit(a), _bit(b)),
    np.bitwise_xor: lambda a, b: _equal(_equal(_bit(a), _bit(b)), 0),
    np.isnan: lambda a: a != a,
    np.isinf: lambda a: abs(a) == np.inf,
    np.isfinite: lambda a: abs(a) < np.inf,
    np.positive: symbol_of,
    np.copy: symbol_of,
    np.square: lambda a: _multiply(a, a),
    np.reciprocal: lambda a: 1 / a,
    np.fabs: lambda a: abs(a),
    np.exp2: lambda a: 2**a,
    np.log2: lambda a: np.log(a) / math.log(2),
    np.log10: lambda a: np.log(a) / math.log(10),
    np.tan: lambda a: np.sin(a) / np.cos(a),
    np.sinh: lambda a: (np.expm1(a) - np.expm1(-a)) / 2,
    np.cosh: lambda a: (np.exp(a) + np.exp(-a)) / 2,
    np.ceil: lambda a: -np.floor(-a),
    np.trunc: lambda a: np.sign(a) * np.floor(abs(a)),
    np.floor_divide: lambda a, b: np.floor(np.where(b, (a - a % b) / b + 0.5, a / b)),
}
for _original, _formula in FORMULAS.items():
    implements(_original)(_formula)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Symbol:
    if len(choices) != 2:
        raise TypeError("on a tensor, np.where needs both choices: np.where(condition, a, b)")
    return applying(ops.where, _are_flags(*choices))(condition, *choices)


@implements(np.power)
def power(base: Any, exponent: Any) -> Any:
    """Small whole powers are products, which are far faster."""
    n: Any = exponent if isinstance(exponent, int | float | np.number) else None
    if n is not None and -8 <= n < 0 and (n == -0.5 or n == int(n)):
        return 1 / Tensor(power(base, -n))
    if n == 0.5:
        return FUNCTIONS[np.sqrt](base)
    if n in range(1, 9):
        return reduce(_multiply, [symbol_of(base)] * int(n))
    return applying(ops.power)(base, exponent)


@implements(np.round, np.rint)
def rounded(a: Any, decimals: int = 0) -> Any:
    """A half goes to the even neighbour."""
    x = a * 10.0**decimals if decimals else a
    below = np.floor(x)
    nearest = below + np.where(x - below == 0.5, below % 2, x - below > 0.5)
    return nearest / 10.0**decimals if decimals else nearest


@implements(np.tril)
def lower_triangle(m: Tensor, k: int = 0) -> Any:
    return np.where(np.tril(np.ones(m.shape[-2:], bool), k), m, False)


@implements(np.triu)
def upper_triangle(m: Tensor, k: int = 0) -> Any:
    return np.where(np.triu(np.ones(m.shape[-2:], bool), k), m, False)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    """At a bound, the gradient passes."""
    low, high, x = min if a_min is None else a_min, max if a_max is None else a_max, symbol_of(a)
    x = x if low is None else _where(_or_nan(_less(x, low), low), low, x)
    return x if high is None else _where(_or_nan(_less(high, x), high), high, x)


def _or_nan(is_beyond: Symbol, bound: Any) -> Symbol:
    is_known = not isinstance(bound, Tensor) and not np.isnan(bound).any()
    return is_beyond if is_known else _either(is_beyond, np.isnan(bound))


@implements(getattr(np, "astype", np.ndarray.astype))  # a function only from NumPy 2
def astype(x: Tensor, dtype: Any, copy: bool = True) -> Any:
    """Numbers keep the model's precision, but whole ones lose their fractions."""
    if (kind := np.dtype(dtype).kind) not in "biuf":
        raise TypeError(f"a tensor holds real numbers, and cannot be converted to {dtype}")
    if kind == "b":
        return _flag(x)
    return np.trunc(x) if kind in "iu" and not _are_flags(x) else storing.copy(symbol_of(x))
