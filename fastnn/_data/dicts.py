"""Dicts of arrays, whose keys are matched to those that a model was trained on."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any


def is_dict(data: Any) -> bool:
    """An open .npz file is one too. SciPy's DOK matrix only inherits from dict."""
    return isinstance(data, Mapping) and not hasattr(data, "tocsr")


def is_frame(data: Any) -> bool:
    ways = ("to_numpy", "__arrow_c_stream__", "collect")
    return hasattr(type(data), "columns") and any(hasattr(data, way) for way in ways)


def with_keys(name: str, data: Any, keys: Collection[str]) -> dict[str, Any]:
    """These parts, in this order, of a dict or a table; any others are left out."""
    if is_frame(data):
        data = _columns_by_name(name, data, keys)
    if not is_dict(data):
        found = f"{name} is of type {type(data).__name__}"
        raise ValueError(f"the model takes a dict of {list(keys)}, but {found}")
    if missing := [key for key in keys if key not in data]:
        raise ValueError(
            f"{name} lacks {missing}: the model takes a dict of {list(keys)}, but {name} has "
            f"{list(data)}"
        )
    return {key: data[key] for key in keys}


def known_keys_first(name: str, data: Any, known: Collection[str]) -> Any:
    """For y, which may have other parts than before, since the loss may be another."""
    if is_frame(data) and set(known) <= set(columns := _columns_by_name(name, data, known)):
        return with_keys(name, columns, known)
    if not is_dict(data):
        return data
    return with_keys(name, data, dict.fromkeys([*(key for key in known if key in data), *data]))


def merged(known: Any, new: Any) -> Any:
    """Columns' names are learned from the first table, and those of a dict part by part."""
    if not (isinstance(known, dict) and isinstance(new, dict)):
        return known or new
    return {key: known.get(key) or new.get(key) for key in known | new}


def _columns_by_name(name: str, frame: Any, wanted: Collection[str]) -> dict[str, Any]:
    from .frames import columns_of  # narwhals takes as long to import as fastnn

    names, columns = columns_of(name, frame)
    if repeated := [key for key in wanted if names.count(key) > 1]:
        raise ValueError(f"{name} has several columns that are named {repeated[0]!r}")
    return dict(zip(names, columns, strict=True))
