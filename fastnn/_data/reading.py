"""Turns what users bring into sources of rows, or says what is wrong with it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .dicts import is_dict, is_frame, known_keys_first, with_keys
from .finite import is_surely_finite
from .sources import READABLE, ColumnSource, DictSource, Source, SparseSource
from .sparse import as_sparse

MOST_ROWS = 2**31 - 1  # the shuffle counts in 32 bits
SMALL = 2**21  # elements; up to here, converting a copy is cheaper than converting each batch
NUMERIC = "biuf"


def as_rows(name: str, data: Any, names: Any = None) -> Source:
    """Accepts arrays, lists, memmaps, DataFrames, sparse matrices, and dicts of these.

    Values are not yet read. `names` are the columns to take from a DataFrame.
    """
    if isinstance(names, dict):
        data = known_keys_first(name, data, names)
    if is_dict(data):
        return _dict(name, data, names)
    if hasattr(data, "tocsr"):
        source = as_sparse(name, data)
    elif is_frame(data):
        source = _table(name, data, None if isinstance(names, dict) else names)
    else:
        source = Source(_array(name, data))
    if source.rows == 0 or 0 in source.shape:
        raise ValueError(f"{name} is empty: its shape is {(source.rows, *source.shape)}")
    if source.rows > MOST_ROWS:
        raise ValueError(f"{name} has {source.rows:,} rows; the limit is {MOST_ROWS:,}")
    if source.rows * math.prod(source.shape) <= SMALL and source.bindings("inputs") is None:
        values = source.take(slice(None))
        kind = (
            values.dtype if values.dtype in READABLE else "i8" if values.dtype.kind == "i" else "f8"
        )
        source, names = Source(np.array(values, dtype=kind, order="C")), source.names
        source.names = names
    return source


def _dict(name: str, data: Mapping[str, Any], names: Any) -> Source:
    if not data or not all(isinstance(key, str) for key in data):
        raise ValueError(
            f"as a dict, {name} needs arrays with text as their keys, not {list(data)}"
        )
    parts = {}
    for key, values in data.items():
        if is_dict(values):
            raise ValueError(
                f"{name}[{key!r}] must be an array; dicts of dicts are not taken. For the columns "
                "of a pandas DataFrame, give dict(frame)"
            )
        columns = names.get(key) if isinstance(names, dict) else None
        parts[key] = as_rows(f"{name}[{key!r}]", values, columns)
    if len({part.rows for part in parts.values()}) > 1:
        lengths = {key: part.rows for key, part in parts.items()}
        raise ValueError(f"lengths differ: the arrays in {name} have {lengths} rows")
    return DictSource(parts)


def _array(name: str, data: Any) -> np.ndarray:
    if type(data).__name__ == "MaskedArray" and data.mask.any():
        raise ValueError(f"{name} has masked values; fill them in or drop those rows")
    if isinstance(gaps := getattr(data, "null_count", 0), int) and gaps:  # Arrow may fill them in
        raise ValueError(f"{name} has missing values; fill them in or drop those rows")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the rows of {name} do not all have the same length") from error
    if array.ndim == 0:
        raise ValueError(f"{name} must hold a row for each sample, not be {data!r}")
    if array.dtype.names or is_dict(array.flat[0] if array.size else None):
        raise ValueError(f"{name} is a list of records; give a DataFrame, or a dict of columns")
    if array.dtype.kind in "OUS":
        for position, value in np.ndenumerate(array):
            if isinstance(value, str | bytes) or not (value is None or hasattr(value, "__float__")):
                raise ValueError(
                    f"{name} must hold numbers, but has {value!r} at {_where(position)}. If these "
                    "are ids, number them from 0, as np.unique(ids, return_inverse=True) does. The "
                    "estimators (MLPClassifier, TabularClassifier) take text labels and columns"
                )
        return array.astype(np.float64)
    if array.dtype.kind not in NUMERIC:
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _table(name: str, frame: Any, wanted: tuple[str, ...] | None) -> Source:
    from .frames import columns_of, positions_of  # narwhals takes as long to import as fastnn

    names, series = columns_of(name, frame)
    if 0 in frame.shape:
        return Source(np.empty(frame.shape))
    positions = positions_of(wanted, names, name)
    taken = positions or range(len(names))
    columns = [_array(f"column {names[i]!r} of {name}", series[i]) for i in taken]
    is_one_array = not positions and np.may_share_memory(np.asarray(frame[:2]), columns[0])
    source = Source(np.asarray(frame)) if is_one_array else ColumnSource(columns)
    source.names = tuple(names[i] for i in taken)
    return source


def as_inputs(name: str, X: Any, shape: Any, names: Any = None) -> Source:
    """`shape` is that of one row, and `names` those of the columns, if the model knows them."""
    if isinstance(shape, dict):
        return _dict_of_shapes(name, X, shape, names)
    source = as_rows(name, X, names)
    if shape is not None and isinstance(source, DictSource):
        raise ValueError(f"{name} is a dict, but the model takes one array with rows of {shape}")
    if not source.shape:
        raise ValueError(
            f"{name} has one dimension, which is ambiguous: use {name}.reshape(-1, 1) for one "
            f"feature, or {name}.reshape(1, -1) for one row"
        )
    if shape is None or source.shape == shape:
        return source
    if len(shape) == len(source.shape) == 1:
        raise ValueError(f"{name} has {source.shape[0]} columns, but the model expects {shape[0]}")
    advice = CHANNELS_LAST if len(shape) > 2 else TIME_FIRST
    hint = advice if (*source.shape[1:], source.shape[0]) == shape else ""
    raise ValueError(
        f"{name} has rows of shape {source.shape}, but the model expects {shape}{hint}"
    )


def _dict_of_shapes(name: str, X: Any, shapes: dict[str, Any], names: Any) -> Source:
    """As with a DataFrame's columns, the order does not matter and extra keys are left out."""
    source = _dict(name, with_keys(name, X, shapes), names)
    for key, shape in shapes.items():
        if (found := source.shape[key]) != shape:  # type: ignore[call-overload]
            raise ValueError(
                f"{name}[{key!r}] has rows of shape {found}, but the model expects {shape}"
            )
    return source


CHANNELS_LAST = "; these look channels first, and fastnn is channels last: X.transpose(0, 2, 3, 1)"
TIME_FIRST = "; a sequence is (time, width) here, so try X.swapaxes(1, 2)"


def looks_channels_first(shape: tuple[int, ...], insisted: bool) -> bool:
    """Few images are 1 or 3 pixels high with many channels, and fewer as many as they are wide."""
    flat = len(shape) == 3 and shape[0] in (1, 3) and min(shape[1:]) > 4
    return flat and (shape[1] == shape[2] or not insisted)


def require_same_rows(name: str, source: Source, rows: int) -> None:
    if source.rows != rows:
        raise ValueError(f"lengths differ: {name} has {source.rows} rows, and the inputs {rows}")


def _where(position: Any) -> str:
    row, *rest = map(int, position)
    if len(rest) == 1:
        return f"row {row}, column {rest[0]}"
    return f"row {row}, position {tuple(rest)}" if rest else f"row {row}"


def check_range(
    name: str,
    source: Source,
    dtype: np.dtype,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    purpose: str = "",
    whole: bool = False,
) -> None:
    """Refuses NaN, what `dtype` cannot hold, and values outside [low, high], and says where."""
    if isinstance(source, DictSource):
        for key, part in source.parts.items():
            check_range(f"{name}[{key!r}]", part, dtype)
        return
    largest = float(np.finfo(dtype).max)
    least, most = max(low, -largest), min(high, largest)
    any_number = low == -math.inf and high == math.inf and not whole
    if any_number and type(source) is Source and is_surely_finite(source.array, dtype):
        return
    if isinstance(source, SparseSource) and not whole:
        stored = source.array.data
        if least <= float(stored.min(initial=0)) and float(stored.max(initial=0)) <= most:
            return
    for first, chunk in source.chunks():
        fractional = whole and chunk.dtype.kind == "f" and (chunk != np.floor(chunk))
        # A minimum or maximum is NaN if any value is, and needs no temporary array.
        if least <= float(chunk.min()) and float(chunk.max()) <= most and not np.any(fractional):
            continue
        values = chunk.astype(np.float64)
        position = np.argwhere(~((least <= values) & (values <= most)) | fractional)[0]
        value = values[tuple(position)]
        position[0] += first
        if not math.isfinite(value):
            found = "NaN" if math.isnan(value) else "infinity"
            raise ValueError(f"{name} holds {found} at {_where(position)}")
        rule = f"{'whole numbers ' * whole}from {low:g} to {high:g}{purpose}"
        problem = f"too large for {dtype}" if abs(value) > largest else f"but values must be {rule}"
        raise ValueError(f"{name} holds {value:g} at {_where(position)}, {problem}")


def check_weights(sample_weight: Any, rows: int, dtype: np.dtype) -> np.ndarray:
    """A copy of the weights, as a vector."""
    source = as_rows("sample_weight", sample_weight)
    if source.shape not in ((), (1,)):
        raise ValueError(f"sample_weight must have one number a row, not shape {source.shape}")
    require_same_rows("sample_weight", source, rows)
    check_range("sample_weight", source, dtype, low=0)
    return np.array(source.take(slice(None)), dtype).reshape(-1)
