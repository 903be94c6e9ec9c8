"""Whether a training column of text or objects holds numbers, dates or times, and in what form."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

from ._table_cells import FEW_VALUES, Cells, Misfit, content_of
from ._table_column import MeasureColumn, OtherScale, column_of, fingerprint, parse
from ._table_dates import DateSpelling, refuse_foreign_dates
from ._table_numbers import NumberSpelling, plain_number
from ._table_times import TimeSpelling

SAMPLE = 500  # distinct cells are enough to tell numbers from dates, and both from labels
SELDOM, AT_TIMES = 0.02, 0.2  # shares of the rows

LABELS = None, np.empty(0)


def spelt_column(
    cells: Cells, wording: tuple[str, str] = ("", "")
) -> tuple[MeasureColumn | None, np.ndarray]:
    """Return the column and its rows' measures. No column means that the cells are labels."""
    values, index = cells.distinct()
    bare = (content_of(value, wording) for value in values)
    known = {i: content for i, content in enumerate(bare) if content is not None}
    contents, counts = list(known.values()), np.bincount(index)[list(known)]
    family = _family_of(contents)
    if family is None or len(values) == 1:
        return LABELS

    parsed = [parse(family, content) for content in contents]
    fits = np.array([cell is not None for cell in parsed])
    # Whole numbers among other cells may all be codes; dates, fractions and prices hardly are.
    whole = family is NumberSpelling and sum(c.is_whole for c in parsed if c) > fits.sum() / 2
    most_strays, few = SELDOM if whole else AT_TIMES, _are_few(counts)
    if not _are_strays(~fits, counts, most_strays):
        if fits.mean() > 1 - AT_TIMES and not few:
            _warn_of_labels(cells.name, contents[fits.argmin()])
        return LABELS
    spelling = family.settle([cell for cell in parsed if cell], counts[fits].tolist(), few)
    if spelling is None:
        return LABELS

    measures = np.full(len(values), np.nan)
    for i, cell in zip(known, parsed, strict=True):
        try:
            measures[i] = _amount_of(spelling.read(cell) if cell else None)
        except Misfit as misfit:
            raise Misfit(f"row {np.argmax(index == i)} has {values[i]!r}, but {misfit}") from None
    strays = np.isnan(measures[list(known)])
    if not _are_strays(strays, counts, most_strays):
        return LABELS

    column = column_of(cells.name, spelling)
    column.wording = wording
    column.other_scale = OtherScale.of(measures[index], spelling.other_scale)
    # "1 bedroom" and "2 bedrooms" are labels too, so a later "studio" is no mistake.
    if few and family is not DateSpelling:
        column.takes_any_stray = not all(map(_is_plain, contents))
    if words := sorted(str(contents[i]) for i in np.flatnonzero(strays)):
        column.strays = set(map(fingerprint, words))
        warnings.warn(
            f"Column {cells.name!r} holds {column.kind}s and also other cells, such as "
            f"{words[:5]}, which are read as missing.",
            stacklevel=2,
        )
    return column, measures[index]


def _warn_of_labels(name: Hashable, example: object) -> None:
    warnings.warn(
        f"Column {name!r} looks like numbers or dates, but too many cells such as {example!r} are "
        "neither, so its values are taken as categories. Convert the column, or list it in "
        "categorical_features.",
        stacklevel=2,
    )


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
    strays, share = unread.sum(), counts[unread].sum() / counts.sum()
    if _are_few(counts):  # a word that recurs among a few numbers is one more label
        most = SELDOM if np.all(counts[unread] == 1) else 0
    elif strays <= min(5, len(counts) / 10):  # such as "refused", in any number of rows
        return True
    return bool(strays <= len(counts) / 5 and share <= most)


def _are_few(counts: np.ndarray) -> bool:
    """Tell whether the values are few enough, and recur enough, to be learnt as labels."""
    return bool(len(counts) <= min(FEW_VALUES, counts.sum() / 2))


def _is_plain(content: float | str) -> bool:
    return isinstance(content, float) or plain_number(content) is not None


def _amount_of(reading: float | tuple[float, float] | None) -> float:
    if reading is None:
        return np.nan
    return reading[0] if isinstance(reading, tuple) else reading
