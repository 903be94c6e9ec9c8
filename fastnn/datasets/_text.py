"""Text files, as editors on any system save them."""

from __future__ import annotations

import codecs
import os
import unicodedata
from pathlib import Path


def load_text(path: str | os.PathLike[str], *, encoding: str | None = None) -> str:
    """The text of a file, the same however it was saved.

    The file is UTF-8, or UTF-16 with a byte order mark, unless `encoding` names another. The mark
    is dropped, every line ends in a newline alone, and accents are joined to their letters (NFC).
    """
    data = Path(path).expanduser().read_bytes()
    if encoding is None:
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_wide else "utf-8"
    advice = "Save it as UTF-8, or name its encoding, as in load_text(path, encoding='cp1252')."
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {encoding} at byte {error.start}. {advice}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is no text in {encoding}. {advice}")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)
