"""Text that `print` can take. On Windows, a pipe or a file has no Greek letters by default."""

from __future__ import annotations

import sys
import unicodedata

SPELLINGS = {"²": "^2", "ᵀ": "^T", "ᵗ": "^t", "\N{COMBINING CIRCUMFLEX ACCENT}": "_hat"}
SPELLINGS |= {"√": "sqrt ", "Σ": "sum", "∘": "*", "·": "*", "×": "x", "←": "<-", "λ": "lambda"}
SPELLINGS |= {"\N{MICRO SIGN}": "u"}


def printable(text: str) -> str:
    """Spells out each character that the standard output cannot encode, as `beta1` for β₁."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return "".join(c if c.encode(encoding, "ignore") else _spelled(c) for c in text)


def _spelled(character: str) -> str:
    if character in SPELLINGS:
        return SPELLINGS[character]
    if (name := unicodedata.name(character, "")).startswith("GREEK SMALL LETTER"):
        return name.split()[-1].lower()
    return unicodedata.normalize("NFKC", character).encode("ascii", "backslashreplace").decode()
