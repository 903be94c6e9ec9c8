"""One column of a user's table: what it holds, and how its cells become numbers or codes.

A column's kind is settled once, on the rows given to `fit`. Later tables are read as that kind
whatever their dtype, so "3.5" is still 3.5, and a cell that cannot be read is an error.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from ._table_cells import (
    CATEGORY,
    DATE,
    GAP,
    NUMBER,
    ZONED_DATE,
    Cells,
    label_of,
    loosely,
    measure,
)

CONSTANT, IDENTIFIER = "constant", "identifier"  # kinds that the networks never see
UNSEEN = -1  # the code of a category that `fit` did not meet

FEW_VALUES = 20  # up to here, taking numbers for categories does little harm
_ID_NAME = re.compile(
    r"(.*[\W_])?(id|key|no|nr|serial|uuid)\.?|id[\W_].*"
    r"|index|row[\W_]?(id|names?|number)?|unnamed: \d+|",
    re.IGNORECASE,
)
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ZERO_PADDED = re.compile(r"0\d+")
_FORMATTED_NUMBER = re.compile(r"\W*\d[\d\W]*[^\W\d]{0,3}")  # 1,5  $12  31/01/2024  80 kg
_MONTH_NAME = re.compile(
    r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b", re.IGNORECASE
)

_EXPECTED = {
    NUMBER: "numbers. Write them like 1234.5, with no unit or thousands separator",
    DATE: "dates without a time zone. Pass such dates, or text like 2024-01-31",
    ZONED_DATE: "dates with a time zone. Pass such dates, or text like 2024-01-31T09:00+01:00",
}


@dataclass
class Column:
    """What `fit` learned about how to read a column."""

    name: Hashable
    kind: str
    codes: dict[str, int] = field(default_factory=dict)  # of categories, by label
    gap_words: frozenset[str] = frozenset()  # such as "unknown" among numbers
    expects_new_labels: bool = False

    def read_measures(self, cells: Cells) -> np.ndarray:
        """Return one float per row, NaN for a gap. Dates and durations are in seconds."""
        if cells.kind == self.kind:
            return cells.measures
        values, index = cells.distinct()
        measures = np.full(len(values), np.nan)
        for i, value in enumerate(values):
            kind, amount = measure(value)
            if kind == self.kind:
                measures[i] = amount
            elif kind != GAP and label_of(value) not in self.gap_words:
                raise ValueError(
                    f"Column {self.name!r} has {value!r} in row {np.argmax(index == i)}, but in "
                    f"training it held {_EXPECTED.get(self.kind, self.kind + 's')}."
                )
        return measures[index]

    def read_codes(self, cells: Cells) -> np.ndarray:
        """Return one category code per row. A gap is a category like any other."""
        values, index = cells.distinct()
        labels = [label_of(value) for value in values]
        codes = np.array([self.codes.get(label, UNSEEN) for label in labels])
        if (codes == UNSEEN).any():
            respelled = {loosely(label): code for label, code in self.codes.items()}
            for i in np.flatnonzero(codes == UNSEEN):
                codes[i] = respelled.get(loosely(labels[i]), UNSEEN)
        codes = codes[index]
        unseen = codes == UNSEEN
        if unseen.sum() > max(FEW_VALUES, len(codes) / 2) and not self.expects_new_labels:
            warnings.warn(
                f"{unseen.sum()} of {len(codes)} values in column {self.name!r} were not seen in "
                f"training, such as {values[index[unseen.argmax()]]!r}. Training had "
                f"{list(self.codes)[:5]}. Is the column coded another way?",
                stacklevel=2,
            )
        return codes


def infer_column(name: Hashable, cells: Cells, *, categorical: bool) -> Column:
    """Decide what a column of the training table holds."""
    column = None
    if not (categorical or cells.declared_categorical):
        column = Column(name, cells.kind) if cells.kind else _measure_column(name, cells)
    if column is None:
        return _category_column(name, cells)

    measures = column.read_measures(cells)
    if len(np.unique(measures)) == 1:
        return Column(name, CONSTANT)
    if column.kind == NUMBER and _is_identifier(name, measures):
        return Column(name, IDENTIFIER)
    return column


def _measure_column(name: Hashable, cells: Cells) -> Column | None:
    """Recognise numbers or dates stored as text or objects. Return None for categories."""
    values, index = cells.distinct()
    if padded := [v for v in values if isinstance(v, str) and _ZERO_PADDED.fullmatch(v.strip())]:
        # Postcodes and the like; but among many fractions, "05" may as well be a slip.
        if sum(kind == NUMBER and x % 1 > 0 for kind, x in map(measure, values)) > FEW_VALUES:
            _warn_of_labels(name, padded[0])
        return None
    kinds = np.array([measure(value)[0] for value in values])
    found = set(kinds.tolist()) - {GAP}
    if found == {DATE, ZONED_DATE}:
        raise ValueError(f"Column {name!r} mixes dates with and without a time zone.")
    if len(found) <= 1 and CATEGORY not in found:
        return Column(name, found.pop() if found else NUMBER)
    if len(values) <= FEW_VALUES:
        return None

    words = sorted(label_of(values[i]) for i in np.flatnonzero(kinds == CATEGORY))
    few_words = len(words) <= min(5, len(values) / 10)
    if len(found) == 2 and words and few_words and not re.search(r"\d", "".join(words)):
        (kind,) = found - {CATEGORY}
        warnings.warn(
            f"Column {name!r} holds {kind}s and also {words}, which are read as missing.",
            stacklevel=2,
        )
        return Column(name, kind, gap_words=frozenset(words))

    formatted = [word for word in words if _FORMATTED_NUMBER.fullmatch(_MONTH_NAME.sub("1", word))]
    if len(formatted) + np.sum(kinds != CATEGORY) > 0.8 * len(values):
        _warn_of_labels(name, (formatted or words or values)[0])
    return None


def _warn_of_labels(name: Hashable, example: object) -> None:
    warnings.warn(
        f"Column {name!r} looks like numbers or dates, but {example!r} cannot be read as one "
        "without guessing, so its values are taken as categories, and left out if none repeats. "
        "Convert the column, or list it in categorical_features.",
        stacklevel=2,
    )


def _category_column(name: Hashable, cells: Cells) -> Column:
    values, index = cells.distinct()
    labels = [label_of(value) for value in values]
    codes = {label: code for code, label in enumerate(sorted(set(labels)))}
    counts = np.bincount(np.array([codes[label] for label in labels])[index])
    if len(codes) == 1:
        return Column(name, CONSTANT)
    if counts.max() == 1:
        return Column(name, IDENTIFIER)
    # The share of rows with a label of their own estimates how often a new row brings a new one.
    return Column(
        name, CATEGORY, codes, expects_new_labels=bool(np.sum(counts == 1) > 0.05 * len(index))
    )


def _is_identifier(name: Hashable, numbers: np.ndarray) -> bool:
    """Distinct whole numbers could be days or prices too, so the name has to agree."""
    return (
        isinstance(name, str)
        and _ID_NAME.fullmatch(_CAMEL_CASE_JOINT.sub("_", name.strip())) is not None
        and bool(np.all(numbers == np.round(numbers)))
        and len(np.unique(numbers)) > max(FEW_VALUES, 0.95 * len(numbers))
    )
