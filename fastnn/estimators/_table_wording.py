"""Numbers in a wording that no list could hold: R 1.50 or ~12.5 or 457.5 kg CO2e.

"Room 457" has the same form, so this is tried last, on a column that would otherwise be labels.
"""

from __future__ import annotations

import re
import warnings
from collections import Counter

import numpy as np

from ._table_cells import Cells, content_of
from ._table_column import LONGEST_MEASURE, MeasureColumn
from ._table_evidence import Evidence
from ._table_numbers import MANY_VALUES
from ._table_text import LABELS, spelt_column

_FIRST_NUMBER = re.compile(r"[(+-]*(?P<before>\D*?)[+-]?(?P<digits>\d+([.,' ]\d+)*)(?P<after>.*)")


def worded_column(cells: Cells, evidence: Evidence) -> tuple[MeasureColumn | None, np.ndarray]:
    """Return a column of the numbers, if they have cents or the target follows them."""
    values, index = cells.distinct()
    if len(values) <= len(cells) / 5:
        return LABELS  # values that recur this often can be learnt as labels
    texts = [str(content_of(value) or "") for value in values]
    found = (len(text) <= LONGEST_MEASURE and _FIRST_NUMBER.fullmatch(text) for text in texts)
    matches = {i: match for i, match in enumerate(found) if match}
    if len(matches) <= max(MANY_VALUES, len(values) / 2, len(cells) / 5):
        return LABELS
    digits = {i: match["digits"] for i, match in matches.items()}
    has_cents = np.mean([bool(re.search(r"[.,]\d\d$", d)) for d in digits.values()]) > 0.75
    is_needed = len(values) > len(cells) / 2 and _target_follows(digits, index, evidence)

    wordings = Counter((match["before"], match["after"]) for match in matches.values())
    ((wording, count),) = wordings.most_common(1)
    if any(wording) and count > 0.8 * len(matches) and (has_cents or is_needed):
        column, measures = spelt_column(cells, wording)
        if column:
            column.takes_any_stray = not has_cents  # they may be tickets after all
            return column, measures
    if is_needed:
        warnings.warn(
            f"The target follows the numbers in column {cells.name!r}, but cells such as "
            f"{values[next(iter(matches))]!r} can only be read as labels, and few of them recur. "
            "Convert the column to numbers or dates, or list it in categorical_features.",
            stacklevel=2,
        )
    return LABELS


def _target_follows(digits: dict[int, str], index: np.ndarray, evidence: Evidence) -> bool:
    """Each value counts once, as copies of a row agree. Tickets of a sorted file do not count."""
    rows = np.unique(index, return_index=True)[1][list(digits)]
    numbers = np.array([_roughly(text) for text in digits.values()])
    steps, evidence = np.diff(numbers), evidence.only(rows)
    if np.all(steps >= 0) or np.all(steps <= 0) or not evidence.counted.any():
        return False
    counts_rows = np.ptp(numbers) < 5 * len(numbers)
    return evidence.follows(numbers) and not (counts_rows and evidence.is_sorted_along(numbers))


def _roughly(digits: str) -> float:
    """Return the whole part, taking a mark before exactly three digits for one of thousands."""
    return float(re.sub(r"[.,](\d{1,2}|\d{4,})$|\D", "", digits)[:100])
