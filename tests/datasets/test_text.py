import gzip
import unicodedata

import pytest

from fastnn.datasets import load_text

TEXT = "zoë\n\nrenée 李\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    "mark, encoding",
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_a_text_is_the_same_however_it_was_saved(tmp_path, mark, encoding, form, ending):
    saved = mark + unicodedata.normalize(form, TEXT).replace("\n", ending)
    (tmp_path / "a.txt").write_bytes(saved.encode(encoding))
    assert load_text(tmp_path / "a.txt") == TEXT


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("zoë\n".encode(encoding))
    with pytest.raises(ValueError, match="a.txt .* name its encoding"):
        load_text(tmp_path / "a.txt")
    assert load_text(tmp_path / "a.txt", encoding=encoding) == "zoë\n"


def test_a_file_that_is_no_text_is_refused(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"zoe"))
    with pytest.raises(ValueError, match="a.gz is not utf-8 at byte 1"):
        load_text(tmp_path / "a.gz")
