"""Numbers as people save them: 1197,52 or $1,197.52 or (12 %) or 80 km/h.

A cell alone may allow two readings, as 1,234 does. The other cells of the training column decide.
"""

from __future__ import annotations

import functools
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ._table_cells import FEW_VALUES, NUMBER, Misfit

MANY_VALUES = 3 * FEW_VALUES  # more than a column of versions or of engine sizes has

_BOOLEANS = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_AMOUNT = re.compile(
    r"""(?P<before> ([^\d.,] | (?<=[^\W\d])\.)* )
        (?P<digits> [.,]?\d ([\d.,' ]*\d)? ([eE][+-]?\d+)? ) ([.,]-)?
        (?P<after> (\D.*)? )""",
    re.VERBOSE,
)
# Groups of three digits, or of two and then three as in India.
_WITH_POINT = re.compile(
    r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?([eE][+-]?\d+)?"
)
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?([eE][+-]?\d+)?")
_POINT_TO_PLAIN = str.maketrans("", "", ",' ")
_COMMA_TO_PLAIN = str.maketrans(",", ".", ".' ")

_ZERO_PADDED = re.compile(r"0\d+")
_LIKE_A_PHONE_NUMBER = re.compile(r"\+\d{9,}|(\d\d |\d{3}[ .])?\d{3}[ .]\d{3}[ .]\d{3}")

_CURRENCY_CODES = re.compile(
    r"usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|rub|try|brl|mxn|zar|krw"
    r"|sgd|hkd|aed|sar|idr|myr|php|thb|ngn|kes|isk|ron|bgn|uah|ils|egp|pkr|bdt|lkr|vnd|twd|ars|clp"
    r"|cop|qar|kwd|euro|dollar|kr|rs|rp|rm|ksh|zł|kč"
)
_UNIT = re.compile(r"(/ ?)?([^\W\d]|[%‰°℃\"'])([^\W\d]|[°/·. ]|/\d+|of \d+){0,20}(\^?[23])?")
# Any word may be a column's unit. These tell 500 g among kg from seat 12A among 12B.
_MEASURES = re.compile(
    r"[kcmµμngt]?(g|m|l|b|s|w|wh|v|hz|j|pa|cal|bps)(2|3|²|³|/h|/s|/l|/dl)?|[%‰kth\"']|°[cf]?|bn|lb"
    r"|oz|mi|ft|in|yd|mph|gal|sqft|ha|acre|mile|sec|min|hr|hour|day|week|month|year|yr|lakh|crore"
)
_SCALES = {"%": 0.01, "‰": 0.001, "k": 1e3, "m": 1e6, "bn": 1e9}


class Amount(NamedTuple):
    """A cell's value with a decimal point and with a decimal comma, or None where it has none."""

    point: float | None
    comma: float | None
    digits: str = ""
    unit: str = ""
    plain: bool = True  # as a program would write it
    glued: bool = False  # a letter follows the digits, as in 80kg or 12A

    @property
    def is_whole(self) -> bool:
        """Tell whether it has nothing but digits and perhaps letters, as a code might."""
        return self.digits.isdigit() and (self.glued or not self.unit)

    @property
    def torn(self) -> bool:
        return None not in (self.point, self.comma) and self.point != self.comma


@dataclass
class NumberSpelling:
    """How a column writes its numbers. Later tables may write them so too, or plainly."""

    unit: str = ""
    decimal: str = ""  # the decimal mark, if the column has shown it
    groups_by_points: bool = False  # then 1.234 is not the plain number that it seems
    other_scale: float = 1.0  # a table of plain numbers might have 0.12 for 12%

    kind = NUMBER

    @property
    def expected(self) -> str:
        if self.unit:
            return f"numbers in {self.unit!r}. Write them as it did, or like 1234.5"
        return "numbers. Write them like 1234.5, with no unit or thousands separator"

    @staticmethod
    def parse(cell: float | str) -> Amount | None:
        if isinstance(cell, float):
            return Amount(cell, cell)
        if (number := plain_number(cell)) is None:
            return _parse_amount(cell)
        if _TWO_READINGS.fullmatch(cell):
            return Amount(number, float(cell.replace(".", "")), cell)
        return Amount(number, None if "." in cell else number, cell)

    @classmethod
    def settle(cls, amounts: list[Amount], counts: list[int], few: bool) -> NumberSpelling | None:
        """Return the spelling of a training column, or None if it holds labels after all."""
        if _are_codes(amounts) or (unit := _settle_unit(amounts, counts, few)) is None:
            return None
        if all(amount.plain and not amount.torn for amount in amounts):
            return cls()
        decimal, other_scale = _settle_decimal_mark(amounts, unit)
        by_points = decimal == "," and any("." in a.digits and a.comma for a in amounts)
        if unit and (scale := _scale_of(unit)):
            other_scale = scale
        return cls(unit, decimal, by_points, other_scale)

    def is_plain(self, amount: Amount) -> bool:
        return amount.plain and not (amount.torn and self.groups_by_points)

    def read(self, amount: Amount) -> float | None:
        if amount.unit and amount.unit != self.unit:
            lettered = amount.is_whole and amount.unit == "b"  # 207b
            if not self.unit and (lettered or not _is_measure(amount.unit)):
                return None
            usual = f"are in {self.unit!r}" if self.unit else "have none"
            raise Misfit(f"its unit is {amount.unit!r}, and the column's numbers {usual}")
        if amount.plain and not self.groups_by_points:
            return amount.point
        if amount.torn:
            return {".": amount.point, ",": amount.comma}.get(self.decimal)
        if amount.point is None and (self.decimal or self.unit):
            return amount.comma
        return amount.point


def plain_number(text: str) -> float | None:
    return float(text) if _PLAIN.fullmatch(text) else _BOOLEANS.get(text.lower())


def _parse_amount(text: str) -> Amount | None:
    match = _AMOUNT.fullmatch(text)
    if match is None:
        return None
    before, digits, after = match.group("before", "digits", "after")
    if (dressing := _sign_and_unit(before, after)) is None:
        return None
    sign, unit = dressing
    point = comma = None
    if _WITH_POINT.fullmatch(digits):
        point = sign * float(digits.translate(_POINT_TO_PLAIN))
    if _WITH_COMMA.fullmatch(digits):
        comma = sign * float(digits.translate(_COMMA_TO_PLAIN))
    if point is None and comma is None:
        return None
    return Amount(point, comma, digits, unit, plain=False, glued=after[:1].isalpha())


@functools.lru_cache(maxsize=256)
def _sign_and_unit(before: str, after: str) -> tuple[int, str] | None:
    """Read what surrounds the digits. Accountants write -5 as (5) or 5-."""
    brackets = "(" in before and ")" in after
    if brackets:
        before, after = before.replace("(", "", 1), after.replace(")", "", 1)
    if re.match(r"[^\W\d]+-", before) or re.match(r"-[^\W\d]| [A-Z][a-z]+ [A-Z]", after):
        return None  # RS-232, 5-star or 12 High Street
    minuses = brackets + before.count("-") + ("-" in (after[:1], after[-1:]))
    before, after = before.strip("+-. ").casefold(), after.strip("- ").casefold()
    if minuses > 1 or (before and before != "%" and not _is_currency(before)):
        return None
    if after and not (_UNIT.fullmatch(after) or _is_currency(after)):
        return None
    after = re.sub(r"(?<=\w\w)(?<!bp)s\b", "", after.rstrip("."))  # 1 year, 2 years
    after = "th" if after in ("st", "nd", "rd") else after
    return -1 if minuses else 1, before + after.replace(" ", "")


def _is_currency(text: str) -> bool:
    """Such as €, US$ or CHF."""
    has_sign = any(unicodedata.category(character) == "Sc" for character in text)
    return (has_sign and len(text) <= 6) or bool(_CURRENCY_CODES.fullmatch(text.rstrip(".")))


def _is_measure(unit: str) -> bool:
    return _is_currency(unit) or bool(_MEASURES.fullmatch(unit))


def _scale_of(unit: str) -> float | None:
    return _SCALES.get(unit.strip("$€£¥"))


def _are_codes(amounts: list[Amount]) -> bool:
    """Recognise postcodes, telephone numbers and versions, which only look like numbers."""
    spellings = {amount.digits for amount in amounts if not amount.unit}
    if padded := sum(bool(_ZERO_PADDED.fullmatch(digits)) for digits in spellings):
        fractions = sum(not amount.is_whole for amount in amounts)
        return padded > 2 or fractions <= FEW_VALUES  # among many fractions, one "05" is a slip
    if len(spellings) < len(amounts) / 2:
        return False
    if all(map(_LIKE_A_PHONE_NUMBER.fullmatch, spellings)):
        return True
    if len(spellings) > MANY_VALUES:
        return False
    # A program that wrote the number 3.1 as 3.10 would not write 3.9 beside it.
    ends_in_zero = {s[:-3] for s in spellings if re.fullmatch(r"\d+\.[1-9]0", s)}
    return any(s[:-2] in ends_in_zero for s in spellings if re.fullmatch(r"\d+\.\d", s))


def _settle_unit(amounts: list[Amount], counts: list[int], few: bool) -> str | None:
    """Return the column's unit, "" if it has none, or None if the letters make it labels."""
    rows: Counter[str] = Counter()
    for amount, count in zip(amounts, counts, strict=True):
        if amount.unit or amount.point != 0:  # zero is the same in every unit
            rows[amount.unit] += count
    bare = rows.pop("", 0)
    if not rows:
        return ""
    ((unit, most),) = rows.most_common(1)
    if len(rows) == 1 and _is_currency(unit) and not _scale_of(unit):
        return unit

    scaled = bool(bare and unit != "m" and _scale_of(unit))  # 950 beside 1.2k; m may be metres
    mixed = len(rows) > 1 or bare > most or scaled
    measured = bare + sum(count for other, count in rows.items() if _is_measure(other))
    if not _is_measure(unit):
        like_seats = all(a.is_whole for a in amounts if a.unit)
        if like_seats and (few or len(rows) > 1):
            return None
        measured += most * (most >= 0.9 * rows.total() and most > bare)
    if len(rows) <= 3 and sum(a.point != a.comma for a in amounts) > MANY_VALUES:
        measured = bare + rows.total()  # so many fractions are measurements, whatever their units
    if (few and mixed) or measured < 0.9 * (bare + rows.total()):
        return None
    if bare > most:
        return ""
    if scaled:
        raise Misfit(f"some of its numbers are in {unit!r}, and some are not")
    return unit


def _settle_decimal_mark(amounts: list[Amount], unit: str) -> tuple[str, float]:
    """Return the mark, and the factor by which it is off if it had to be guessed."""
    points = sum(amount.comma is None for amount in amounts)
    commas = sum(amount.point is None for amount in amounts)
    torn = [amount.digits for amount in amounts if amount.torn]
    if not torn or points > 3 * commas or commas > 3 * points:
        if points or commas:
            return "." if points >= commas else ",", 1.0
        return "." if "$" in unit or "£" in unit else "", 1.0

    doubt = Misfit(f"it does not show whether {torn[0]!r} is a fraction or counts thousands")
    marks = {digits[-4] for digits in torn}
    if points or commas or len(marks) > 1:
        raise doubt
    # Every mark has three digits after it. They are thousands if the other cells lead up to them.
    unmarked = [abs(amount.point) for amount in amounts if amount.point and not amount.torn]
    hundreds = sum(100 <= size < 1000 for size in unmarked)
    plain = all(amount.plain for amount in amounts)
    if marks == {","}:
        if unmarked and not hundreds and "$" not in unit and "£" not in unit:
            raise doubt
        return ".", 1.0 if hundreds else 0.001
    if hundreds >= 3 and len(torn) >= 5:
        return ",", 1.0
    if hundreds and not plain:
        raise doubt
    return ("", 1.0) if plain else (".", 1000.0)
