"""A fitted tabular estimator as a model file: its parts by class name, with its networks inside."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

import numpy as np
import safetensors.numpy

from .._version import __version__
from ..model import Sequential
from ._files import FilePath, write_whole
from ._format import ARRAY_TYPES, FORMAT_VERSION, METADATA_KEY, checksum
from ._reader import ModelReader
from ._value_reader import ValueReader
from ._value_writer import ValueWriter
from ._writer import describe

# The only classes that such a file can name, by their module.
_MODULES = {
    "estimators.tabular": "TabularClassifier TabularRegressor",
    "estimators._table": "Schema",
    "estimators._table_calendar": "LocalClock",
    "estimators._table_column": "Column DateColumn MeasureColumn OtherScale",
    "estimators._table_dates": "DateSpelling",
    "estimators._table_labels": "LabelColumn",
    "estimators._table_numbers": "NumberSpelling",
    "estimators._table_times": "TimeSpelling",
    "estimators._tabular_predictor": "Ensemble",
    "estimators._tabular_entities": "KnownOrNew",
    "estimators._tabular_inputs": "Encoder",
    "estimators._tabular_lookups": "ValueCodes",
    "estimators._tabular_losses": "Objective",
    "io._migration_ensembles": "StoredEnsemble StoredMember StoredNumberEncoder StoredTableEncoder",
    "io._migration_tables": "StoredColumn",
}
PARTS = {name: f"fastnn.{module}" for module, names in _MODULES.items() for name in names.split()}


def save_estimator(path: FilePath, kind: type, attributes: dict[str, Any]) -> None:
    writer = _PartWriter(pickling=False)
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": f"fastnn {__version__}",
        "estimator": writer.part(kind, attributes, "estimator"),
    }
    description["checksum"] = checksum(description, writer.arrays)
    metadata = {METADATA_KEY: json.dumps(description, allow_nan=False)}
    write_whole(path, safetensors.numpy.save(writer.arrays, metadata))


def read_estimator(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    if "checksum" in description and description["checksum"] != checksum(description, arrays):
        raise ValueError("its checksum is wrong, so it has changed since it was written")
    estimator = _PartReader(arrays).value(description["estimator"], "estimator")
    estimator._publish()
    return estimator


class _PartWriter(ValueWriter):
    def part(self, kind: type, attributes: dict[str, Any], place: str) -> dict[str, Any]:
        return {"part": kind.__name__, "attributes": self.attributes(attributes, place)}

    def _shareable(self, value: Any, place: str) -> Any:
        kind = type(value)
        if kind is Sequential:
            description, arrays, _ = describe(value, pickling=False)
            self.arrays |= {f"{place}.{name}": array for name, array in arrays.items()}
            return {"network": description}
        if PARTS.get(kind.__name__) == kind.__module__:
            return self.part(kind, value.__getstate__(), place)
        if kind is set:
            return {"set": sorted(value)}
        if kind is np.random.RandomState:
            return {"random_state": self.value(value.get_state(), place + ".state")}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.name not in ARRAY_TYPES:
            if isinstance(value, np.str_):
                return str(value)
            items = value.astype(np.int64) if value.dtype.kind in "Mm" else value
            dtype = "T" if value.dtype.kind == "T" else value.dtype.str
            return {"items": self.value(items.tolist(), f"{place}.items"), "as": dtype}
        if isinstance(value, np.ndarray | np.generic) or kind in (list, dict):
            return super()._shareable(value, place)
        if hasattr(value, "items"):  # a parameter may be any mapping or iterable
            return self._shareable(dict(value), place)
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            return self._shareable(list(value), place)
        raise TypeError(
            f"cannot save {value!r}: a model file holds no {kind.__name__}. Name the columns and "
            "classes with text or numbers, or use pickle"
        )


class _PartReader(ValueReader):
    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(arrays.__getitem__, {})
        self.arrays = arrays

    def value(self, data: Any, place: str) -> Any:
        value: Any
        match data:
            case {"part": str(name), "attributes": dict(attributes)}:
                if name not in PARTS:
                    raise ValueError(f"{place} is a {name!r}, which this fastnn does not have")
                value = object.__new__(resolve_name(f"{PARTS[name]}:{name}"))
                vars(value).update(self.attributes(attributes, place))
            case {"network": dict(description)}:
                value = self._network(description, f"{place}.")
            case {"set": list(items)}:
                value = set(items)
            case {"random_state": state}:
                value = np.random.RandomState()
                value.set_state(self.value(state, place + ".state"))
            case {"items": items, "as": str(dtype)}:
                value = np.array(self.value(items, f"{place}.items"), dtype)[()]
            case _:
                return super().value(data, place)
        self.seen[place] = value
        return value

    def _network(self, description: dict[str, Any], prefix: str) -> Sequential:
        own = {n.removeprefix(prefix): a for n, a in self.arrays.items() if n.startswith(prefix)}
        shapes = {name: array.shape for name, array in own.items()}
        reader = ModelReader(shapes, own.__getitem__, {}, pickled=False)
        return reader.read_into(Sequential.__new__(Sequential), description)
