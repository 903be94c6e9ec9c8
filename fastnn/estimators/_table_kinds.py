"""What a column of the training table holds."""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

from ._table_calendar import LocalClock
from ._table_cells import (
    CONSTANT,
    DATE,
    DURATION,
    FEW_VALUES,
    IDENTIFIER,
    NUMBER,
    ZONED_DATE,
    Cells,
    Misfit,
    content_of,
)
from ._table_columns import (
    Column,
    DateColumn,
    MeasureColumn,
    OtherScale,
    Spelling,
    fingerprint,
    parse,
)
from ._table_dates import DateSpelling, TimeSpelling, refuse_foreign_dates
from ._table_evidence import Evidence
from ._table_labels import label_column
from ._table_numbers import NumberSpelling, plain_number

SAMPLE = 500  # distinct cells are enough to tell numbers from dates, and both from labels

_ROW_NAME = re.compile(
    r"(.*[\W_])?(id|key|serial|uuid)|id[\W_].*|index|unnamed: \d+|"
    r"|row[\W_]?(id|names?|number)?|((s|sl|sr|row|serial)[\W_]*)?(no|nr)\.?",
    re.IGNORECASE,
)
_NUMBERING_NAME = re.compile(r"(?!.*(day|week|month|year)).*[\W_](no|nr)\.?", re.IGNORECASE)
_LONG_CODE = re.compile(r"-?\d{16,40}")
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")


def infer_column(cells: Cells, evidence: Evidence, *, categorical: bool) -> Column:
    if categorical or cells.declared_categorical or _has_long_codes(cells):
        return label_column(cells, evidence)
    try:
        column, measures = _typed(cells) if cells.kind else _spelt(cells)
    except Misfit as misfit:
        raise ValueError(
            f"Column {cells.name!r} cannot be read without guessing: {misfit}. Convert it to "
            "plain numbers or to dates like 2024-01-31, or list it in categorical_features."
        ) from None
    if column is None:
        return label_column(cells, evidence)
    if len(np.unique(measures[evidence.counted])) == 1:
        return Column(cells.name, CONSTANT)
    if column.kind == NUMBER and _is_identifier(cells.name, measures, evidence):
        return Column(cells.name, IDENTIFIER)
    if isinstance(column, DateColumn) and column.kind == ZONED_DATE:
        in_utc = all(str(cell).endswith(("Z", "UTC")) for cell in cells.array[~np.isnan(measures)])
        column.clock = LocalClock.settle("UTC" if in_utc else cells.zone, *column.instants(cells))
    return column


def _has_long_codes(cells: Cells) -> bool:
    """Tell whether whole numbers repeat, and differ only in digits that a float has not."""
    if cells.array.dtype.kind in "iu":
        if np.abs(cells.measures).max() < 2**53:
            return False
    elif cells.kind and not cells.integers:
        return False
    values, _ = cells.distinct()
    codes = {int(text) for text in map(str, values) if _LONG_CODE.fullmatch(text)}
    return len(set(map(float, codes))) < len(codes) <= len(cells) / 2


def _typed(cells: Cells) -> tuple[MeasureColumn | None, np.ndarray]:
    spelling: Spelling = NumberSpelling()
    if cells.kind in (DATE, ZONED_DATE):
        spelling = DateSpelling(cells.kind)
    elif cells.kind == DURATION:
        spelling = TimeSpelling()
    return _column(cells.name, spelling), cells.measures


def _column(name: Hashable, spelling: Spelling) -> MeasureColumn:
    kind = DateColumn if isinstance(spelling, DateSpelling) else MeasureColumn
    return kind(name, spelling.kind, spelling)


def _spelt(cells: Cells) -> tuple[MeasureColumn | None, np.ndarray]:
    """Recognise numbers, dates or times stored as text or objects. No column means labels."""
    labels = None, np.empty(0)
    values, index = cells.distinct()
    known = {i: content for i, v in enumerate(values) if (content := content_of(v)) is not None}
    contents, counts = list(known.values()), np.bincount(index)[list(known)]
    family = _family_of(contents)
    if family is None or len(values) == 1:
        return labels

    parsed = [parse(family, content) for content in contents]
    fits = np.array([cell is not None for cell in parsed])
    # Whole numbers among other cells may all be codes; dates, fractions and prices hardly are.
    whole = family is NumberSpelling and sum(c.is_whole for c in parsed if c) > fits.sum() / 2
    most_strays = 0.02 if whole else 0.2
    if not _are_strays(~fits, counts, most_strays):
        if fits.mean() > 0.8 and not _are_few(counts):
            warnings.warn(
                f"Column {cells.name!r} looks like numbers or dates, but too many cells such as "
                f"{contents[fits.argmin()]!r} are neither, so its values are taken as categories. "
                "Convert the column, or list it in categorical_features.",
                stacklevel=2,
            )
        return labels
    few = _are_few(counts)
    spelling = family.settle([c for c in parsed if c is not None], counts[fits].tolist(), few)
    if spelling is None:
        return labels
    readings = []
    for i, cell in zip(known, parsed, strict=True):
        try:
            readings.append(None if cell is None else spelling.read(cell))
        except Misfit as misfit:
            raise Misfit(f"row {np.argmax(index == i)} has {values[i]!r}, but {misfit}") from None
    strays = np.array([reading is None for reading in readings])
    if not _are_strays(strays, counts, most_strays):
        return labels

    column = _column(cells.name, spelling)
    if strays.any():
        words = sorted(str(contents[i]) for i in np.flatnonzero(strays))
        column.strays = sorted(set(map(fingerprint, words)))
        warnings.warn(
            f"Column {cells.name!r} holds {column.kind}s and also {counts[strays].sum()} other "
            f"cells, such as {words[:5]}, which are read as missing.",
            stacklevel=2,
        )
    # "1 bedroom" and "2 bedrooms" are labels too, so a later "studio" is no mistake.
    column.takes_any_stray = (
        few and family is not DateSpelling and not all(map(_is_plain, contents))
    )
    measures = np.full(len(values), np.nan)
    measures[list(known)] = [_amount_of(reading) for reading in readings]
    column.other_scale = OtherScale.of(measures[index], spelling.other_scale)
    return column, measures[index]


def _family_of(contents: list[float | str]) -> Any:
    """Return the class of spellings that most cells have, or None."""
    sample = contents[:: 1 + len(contents) // SAMPLE]
    fitting = {
        family: sum(parse(family, content) is not None for content in sample)
        for family in (DateSpelling, NumberSpelling, TimeSpelling)  # the first wins a tie
    }
    family = max(fitting, key=fitting.__getitem__)
    if fitting[family] < 0.9 * len(sample):
        refuse_foreign_dates([str(content) for content in sample])
    return family if fitting[family] > len(sample) / 2 else None


def _are_strays(unread: np.ndarray, counts: np.ndarray, most: float) -> bool:
    """Tell whether the cells that cannot be read are too few to make the column one of labels."""
    strays, seldom = unread.sum(), counts[unread].sum() <= 0.02 * counts.sum()
    if _are_few(counts):  # a word that recurs among a few numbers is one more label
        return bool(
            strays == 0 or (seldom and counts[unread].max() == 1 and strays <= len(counts) / 5)
        )
    if strays <= min(5, len(counts) / 10):
        return True
    return bool(strays <= len(counts) / 5 and counts[unread].sum() <= most * counts.sum())


def _are_few(counts: np.ndarray) -> bool:
    """Tell whether the values are few enough, and recur enough, to be learnt as labels."""
    return bool(len(counts) <= min(FEW_VALUES, counts.sum() / 2))


def _is_plain(content: float | str) -> bool:
    return isinstance(content, float) or plain_number(content) is not None


def _amount_of(reading: float | tuple[float, float] | None) -> float:
    if reading is None:
        return np.nan
    return reading[0] if isinstance(reading, tuple) else reading


def _is_identifier(name: Hashable, numbers: np.ndarray, evidence: Evidence) -> bool:
    """Distinct whole numbers could be days or prices too: the name suspects, the target decides."""
    name = _CAMEL_CASE_JOINT.sub("_", name.strip()) if isinstance(name, str) else "?"
    names_rows = _ROW_NAME.fullmatch(name) is not None
    if not (names_rows or _NUMBERING_NAME.fullmatch(name)):
        return False
    known = numbers[np.isfinite(numbers) & evidence.counted]
    distinct = np.unique(known)
    if np.any(known % 1) or len(distinct) <= max(FEW_VALUES, 0.95 * evidence.counted.sum()):
        return False
    if not evidence.follows(numbers):
        return True

    # The target follows a row counter too, if the file was sorted; but no new row will.
    counts = np.ptp(distinct) < 5 * len(distinct) * np.diff(distinct).min()
    in_order = np.all(np.diff(known) >= 0) or np.all(np.diff(known) <= 0)
    if names_rows:
        return bool(counts and (in_order or evidence.is_sorted_along(numbers)))
    return bool(counts and in_order and evidence.is_sorted_along(numbers))
