"""The IDX format of MNIST and its relatives.

A file is two zero bytes, a byte for the element type, a byte for the number of axes, four bytes
for the size of each axis, and then the elements. Numbers are big-endian.
"""

from __future__ import annotations

import gzip
import math
import os
import re
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP = b"\x1f\x8b"
_WORDS = {"train": "train", "test": "t10k|test"}


def read_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """The array in one IDX file, gzipped or not, with the file's shape and element type."""
    path = Path(path).expanduser()
    with path.open("rb") as file:
        # By content, as browsers often unpack a download and leave ".gz" on its name.
        if file.peek(2)[:2] != _GZIP:
            return _parse(file, path)
        try:
            with gzip.open(file) as unpacked:
                return _parse(unpacked, path)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is a damaged gzip file ({error}); fetch it again") from None


def _parse(file: BufferedIOBase, path: Path) -> np.ndarray:
    start = file.read(4)
    if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _TYPES or start[3] == 0:
        found = f"it starts with {start + file.read(20)!r}" if start else "it is empty"
        raise ValueError(f"{path} is not an IDX file, plain or gzipped: {found}")
    dtype, axes = np.dtype(_TYPES[start[2]]), start[3]
    sizes = file.read(4 * axes)
    if len(sizes) < 4 * axes:
        raise ValueError(f"{path} is cut short inside its header; fetch it again")
    shape = struct.unpack(f">{axes}I", sizes)
    expected = math.prod(shape) * dtype.itemsize

    # In pieces, so that a damaged header cannot claim more memory than the file fills.
    data = bytearray()
    while len(data) <= expected and (piece := file.read(1 << 20)):
        data += piece
    if len(data) != expected:
        found = f"only {len(data):,}" if len(data) < expected else "more"
        raise ValueError(
            f"{path} is damaged: its header promises shape {shape}, or {expected:,} bytes, but "
            f"{found} follow; fetch it again"
        )
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def find_idx(folder: Path, prefix: str, part: str, kind: str) -> Path:
    """The one file with the "train" or "test" `part`'s "images" or "labels"."""
    pattern = re.compile(
        rf"(?P<set>{re.escape(prefix)}.*?)(?:{_WORDS[part]})(?:ing)?[-_. ]?{kind}?"
        r"(?:[-_.]?idx\d?)?(?:[-_.](?:u?byte|short|int|float|double))?(?:\.idx)?(?:\.gz)?",
        re.IGNORECASE,
    )
    # Hidden files are left out: macOS writes a "._" twin beside each file on shared disks.
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    by_set: dict[str, Path] = {}
    for path in entries:
        if path.is_file() and (match := pattern.fullmatch(path.name)):
            by_set.setdefault(match["set"].lower(), path)  # an unpacked copy sorts first
    if len(by_set) > 1:
        raise ValueError(
            f"{folder} holds several data sets; choose one with prefix= from {sorted(by_set)}"
        )
    if not by_set:
        names = [path.name + "/" * path.is_dir() for path in entries]
        held = ", ".join(names[:12]) + ", …" * (len(names) > 12) or "nothing"
        usual = f"{_WORDS[part].split('|')[0]}-{kind}-idx{3 if kind == 'images' else 1}-ubyte.gz"
        wanted = f" whose name starts with {prefix!r}" if prefix else f" such as {usual}"
        raise FileNotFoundError(f"{folder} has no file of {part} {kind}{wanted}; it holds {held}")
    return next(iter(by_set.values()))
