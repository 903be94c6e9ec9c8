"""The caller's arrays, read a batch at a time and never copied whole unless they are small."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._graph.symbol import Shape
from .._graph.trees import Tree, each, leaves
from .._native.builds import FACTS

READABLE = frozenset(map(np.dtype, ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "?"]))
CHUNK_ELEMENTS = 2**17
CACHED_BYTES = 2**17


class Source:
    """Rows of an array. `shape` is that of one row."""

    names: tuple[str, ...] | None = None  # of a DataFrame's columns

    def __init__(self, array: Any) -> None:
        self.array = array
        self.rows: int = array.shape[0]
        self.shape: Shape = array.shape[1:]

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.array[rows]

    @cached_property
    def _as_bytes(self) -> np.ndarray | None:
        """Many small labels. As bytes they stay in the cache, in whatever order they are read."""
        array = self.array
        are_labels = array.dtype.kind in "iu" and array.itemsize > 1 and array.size == self.rows
        if are_labels and array.nbytes > CACHED_BYTES and array.min() >= 0 and array.max() < 256:
            return array.astype(np.uint8).reshape(self.rows)
        return None

    def bindings(self, place: str) -> list[tuple[str, np.ndarray]] | None:
        """The arrays that let the kernels read the rows, or None if only Python can."""
        array = self.array
        if array.dtype not in READABLE or not array.flags.aligned:
            return None
        if array.ndim > 2:
            if not array[0].flags.c_contiguous:
                return None
            array = array.reshape(self.rows, -1)
        if place == "targets" and self._as_bytes is not None:
            array = self._as_bytes
        return [(place, array.view(array.dtype.type))]  # the view drops an explicit byte order

    def chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        """All rows in order, a few at a time, each time with the number of the first."""
        count = max(1, CHUNK_ELEMENTS // math.prod(self.shape))
        for first in range(0, self.rows, count):
            yield first, self.take(slice(first, first + count))


class SparseSource(Source):
    """Rows of a SciPy CSR matrix."""

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.array[rows].toarray()

    def bindings(self, place: str) -> list[tuple[str, np.ndarray]] | None:
        matrix = self.array
        parts = {
            "inputs": matrix.data,
            "sparse_columns": matrix.indices,
            "sparse_starts": matrix.indptr,
        }
        readable = matrix.data.dtype in READABLE and all(
            part.flags.c_contiguous and part.flags.aligned for part in parts.values()
        )
        return list(parts.items()) if readable and place == "inputs" else None


class FewEntries(SparseSource):
    """So sparse that a dense layer gains by reading only the entries, which are in order."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix)
        self._bindings = super().bindings("inputs")  # the arrays that were checked

    def bindings(self, place: str) -> list[tuple[str, np.ndarray]] | None:
        return self._bindings if place == "inputs" else None


class ColumnSource(Source):
    """Rows of a table whose columns are separate arrays, as in a DataFrame of mixed types."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        self.array = columns
        self.rows, self.shape = len(columns[0]), (len(columns),)

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.stack([column[rows] for column in self.array], axis=1)

    def bindings(self, place: str) -> None:
        return None


class DictSource(Source):
    """Rows of several arrays. Its `shape` and `names`, and what it takes, are dicts too."""

    shape: Any
    names: Any

    def __init__(self, parts: dict[str, Source]) -> None:
        self.parts, self.rows = parts, next(iter(parts.values())).rows
        self.shape = {key: part.shape for key, part in parts.items()}
        self.names = {key: part.names for key, part in parts.items()}

    def take(self, rows: np.ndarray | slice) -> Any:
        return {key: part.take(rows) for key, part in self.parts.items()}


def parts_of(source: Source) -> Tree[Source]:
    return source.parts if isinstance(source, DictSource) else source


class Dataset:
    """Inputs, with targets and weights if there are any. `subset` lists the rows to use."""

    def __init__(
        self,
        inputs: Source,
        targets: Source | None = None,
        weights: Source | None = None,
        subset: np.ndarray | None = None,
    ) -> None:
        self.inputs, self.targets, self.weights, self.subset = inputs, targets, weights, subset
        self.rows = inputs.rows if subset is None else len(subset)
        self.has_few_entries = isinstance(inputs, FewEntries)
        # Where the kernels find each array: in the place of its role, or in one for dicts' parts.
        self.places: dict[str, Tree[str]] = {}
        self._sources: dict[str, Source] = {}
        numbers = itertools.count()
        for role, source in (("inputs", inputs), ("targets", targets), ("weights", weights)):
            if source is not None:
                arrays = parts_of(source)
                is_dict = arrays is not source
                self.places[role] = (
                    each(lambda _: f"part {next(numbers)}", arrays) if is_dict else role
                )
                self._sources.update(zip(leaves(self.places[role]), leaves(arrays), strict=True))
        parts = [s.bindings(p) if p in FACTS.PLACES else None for p, s in self._sources.items()]
        parts.append([] if subset is None else [("subset", subset)])
        # None unless the kernels can read every source.
        self.bindings = None if None in parts else [pair for p in parts for pair in p or ()]

    def take(self, rows: np.ndarray, places: Iterable[str]) -> dict[str, np.ndarray]:
        """These of the data set's rows, from those of its sources that `places` names."""
        rows = rows if self.subset is None else self.subset[rows]
        return {name: part.take(rows) for name, part in self.sources().items() if name in places}

    def all_rows(self) -> np.ndarray | slice:
        """The data set's rows, as its sources take them."""
        return slice(0, self.rows) if self.subset is None else self.subset

    def checksum(self) -> int:
        """Of some rows from all over, which is enough to tell data sets apart."""
        rows = np.linspace(0, self.rows - 1, min(self.rows, 32)).astype(int)
        checksum = self.rows
        for place, source in self.sources().items():
            count = max(1, CHUNK_ELEMENTS // math.prod(source.shape))  # a sparse row may be huge
            for first in range(0, len(rows), count):
                values = self.take(rows[first : first + count], [place])[place]
                checksum = zlib.crc32(np.ascontiguousarray(values, np.float32).data, checksum)
        return checksum

    def sources(self) -> dict[str, Source]:
        """Each array, by its place."""
        return self._sources
