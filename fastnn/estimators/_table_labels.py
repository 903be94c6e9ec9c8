"""Columns of labels: which spellings are one label, and which code a later cell gets."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._table_cells import (
    CATEGORY,
    CONSTANT,
    DATE,
    FEW_VALUES,
    IDENTIFIER,
    NUMBER,
    ZONED_DATE,
    Cells,
    label_of,
    text_of,
    tidy,
)
from ._table_column import Column, Features
from ._table_dates import DateSpelling
from ._table_evidence import Evidence
from ._table_numbers import plain_number

UNSEEN = -1  # the code of a label that `fit` met once or never
NULL = "\0"  # the label of a missing cell, as "" and "None" may be labels in their own right
_YEAR_FIRST = re.compile(r"\d{4}[-/]")

Key = tuple[str, Hashable]  # a way to compare labels, and what it leaves of one


@dataclass
class LabelColumn(Column):
    """A column of categories. A gap is a category like any other."""

    codes: dict[str, int]  # by spelling, the commonest first
    as_given: bool  # as in a categorical dtype, where even spaces count
    expects_new_labels: bool
    has_twins: bool  # labels that could arrive as the same number, such as "3.1" and "3.10"

    __slots__ = ("_alike",)  # a slot, so that this large cache is not among vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    @property
    def alike(self) -> dict[Key, list[int]]:
        if not hasattr(self, "_alike"):
            self._alike = _by_likeness(self.codes)
        return self._alike

    def keep(self, codes: set[int]) -> None:
        kept = {spelling: code for spelling, code in self.codes.items() if code in codes}
        self.expects_new_labels |= len(kept) < 0.95 * len(self.codes)
        self.codes = kept
        if hasattr(self, "_alike"):
            del self._alike

    def read(self, cells: Cells) -> Features:
        values, index = cells.distinct()
        codes = np.array([self._code_of(value, cells) for value in values], np.int32)[index]
        unseen = codes == UNSEEN
        count = np.count_nonzero(unseen)
        if count > max(FEW_VALUES, len(codes) / 2) and not self.expects_new_labels:
            warnings.warn(
                f"{count} of {len(codes)} values in column {self.name!r} were not seen in "
                f"training, such as {values[index[unseen.argmax()]]!r}. Training had "
                f"{[label for label in self.codes if label != NULL][:5]}. Is the column coded "
                "another way?",
                stacklevel=2,
            )
        return [], [codes]

    def _code_of(self, value: Any, cells: Cells) -> int:
        spelling = _spelling_of(value, self.as_given)
        if spelling in self.codes and not (self.has_twins and cells.kind == NUMBER):
            return self.codes[spelling]
        if cells.kind == NUMBER and spelling != NULL:
            return self._code_of_number(value, cells)
        matches = (self.alike[key][0] for key in _likenesses(spelling) if key in self.alike)
        return next(matches, UNSEEN)

    def _code_of_number(self, number: float, cells: Cells) -> int:
        """A number has lost its spelling, and as a float perhaps its last digits."""
        keys = _number_keys(text_of(number))
        if cells.array.dtype == np.float32:
            keys = [("float32", number)]
        elif isinstance(number, float) and abs(number) >= 2**53:
            keys = [("float64", number)]
        found = next((self.alike[key] for key in keys if key in self.alike), [UNSEEN])
        if len(set(found)) > 1:
            labels = [label for label, code in self.codes.items() if code in found]
            raise ValueError(
                f"Column {self.name!r} has the number {number!r}, which could be any of the "
                f"labels {labels[:5]}. Read the column as text, or in the dtype of training."
            )
        return found[0]


def label_column(cells: Cells, evidence: Evidence) -> Column:
    """Learn the labels of a training column."""
    values, index = cells.distinct()
    as_given = cells.declared_categorical
    spellings, of_value = _numbered([_spelling_of(value, as_given) for value in values])
    of_row = of_value[index]
    counts = np.bincount(of_row[evidence.counted], minlength=len(spellings))

    labels = np.arange(len(spellings))
    if not as_given:
        _, folded = _numbered([_folded(spelling) for spelling in spellings])
        if folded.max() + 1 < len(spellings):
            apart = evidence.tells_apart(folded[of_row], of_row)
            labels = np.where(apart[folded], len(spellings) + labels, folded)
    sizes = np.bincount(labels, counts)[labels]
    if sizes.max() == counts.sum():
        return Column(cells.name, CONSTANT)
    if sizes.max() == 1:
        return Column(cells.name, IDENTIFIER)

    # A label seen once teaches nothing, and may be somebody's name or address.
    kept = np.flatnonzero((sizes > 1) & (counts > 0))
    kept = kept[np.argsort(-counts[kept], kind="stable")]
    _, numbers = np.unique(labels[kept], return_inverse=True)
    codes = dict(zip([spellings[i] for i in kept], numbers.tolist(), strict=True))
    # The share of rows with a label of their own estimates how often a new row brings a new one.
    expects_new_labels = bool(np.mean(sizes[of_row] <= 1) > 0.05)
    alike = _by_likeness({s: c for s, c in codes.items() if plain_number(tidy(s)) is not None})
    has_twins = any(key[0] == "float32" and len(set(found)) > 1 for key, found in alike.items())
    return LabelColumn(cells.name, CATEGORY, codes, as_given, expects_new_labels, has_twins)


def _numbered(texts: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct texts in order, and the position of each text among them."""
    positions = {text: position for position, text in enumerate(sorted(set(texts)))}
    return list(positions), np.array([positions[text] for text in texts])


def _spelling_of(value: Any, as_given: bool) -> str:
    if not isinstance(value, str | bytes) and not label_of(value):
        return NULL
    return text_of(value) if as_given else tidy(text_of(value)) or NULL


def _folded(spelling: str) -> str:
    """Ignore letter case, full-width letters, the curl of an apostrophe and a final full stop."""
    folded = unicodedata.normalize("NFKC", spelling).casefold()
    return folded.replace("\u2019", "'").replace("\N{EN DASH}", "-").removesuffix(".")


def _likenesses(spelling: str) -> Iterator[Key]:
    """Yield what is left of a spelling as more and more of it is ignored."""
    spelling = tidy(spelling) or NULL
    yield "tidy", spelling
    yield "folded", _folded(spelling)
    if spelling == NULL or not label_of(spelling):  # pandas reads "NA" and "None" as nulls
        yield "gap", ""
    yield from _number_keys(spelling)
    if _YEAR_FIRST.match(spelling) and (moment := DateSpelling.parse(spelling)):
        kind = DATE if moment.offset is None else ZONED_DATE
        if reading := DateSpelling(kind).read(moment):
            yield kind, reading[0]


def _number_keys(spelling: str) -> list[Key]:
    """Make "07" the same as 7, and a fraction the same in every precision."""
    if (number := plain_number(spelling)) is None:
        return []
    if number.is_integer():  # a float would round a 64-bit code
        return [("number", int(spelling) if spelling.lstrip("+-").isdigit() else number)]
    return [("number", number), ("float32", _in_float32(number))]


def _in_float32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _by_likeness(codes: dict[str, int]) -> dict[Key, list[int]]:
    """Return the codes under every key by which a later cell may look for them."""
    alike = defaultdict(list)
    for spelling, code in codes.items():
        keys = set(_likenesses(spelling))
        if (number := plain_number(spelling)) is not None:
            keys |= {("float64", number), ("float32", _in_float32(number))}
        for key in keys:
            alike[key].append(code)
    return alike
