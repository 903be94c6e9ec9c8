"""What a column of the training table holds."""

from __future__ import annotations

import re
from collections.abc import Hashable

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
)
from ._table_column import Column, DateColumn, MeasureColumn, Spelling, column_of
from ._table_dates import DateSpelling
from ._table_evidence import Evidence
from ._table_labels import label_column
from ._table_numbers import NumberSpelling
from ._table_text import spelt_column
from ._table_times import TimeSpelling
from ._table_wording import worded_column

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
        column, measures = _typed_column(cells) if cells.kind else spelt_column(cells)
        if column is None:
            column, measures = worded_column(cells, evidence)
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


def _typed_column(cells: Cells) -> tuple[MeasureColumn | None, np.ndarray]:
    spelling: Spelling = NumberSpelling()
    if cells.kind in (DATE, ZONED_DATE):
        spelling = DateSpelling(cells.kind)
    elif cells.kind == DURATION:
        spelling = TimeSpelling()
    return column_of(cells.name, spelling), cells.measures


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
    if names_rows and in_order:
        return True
    return bool(counts and (names_rows or in_order) and evidence.is_sorted_along(numbers))
