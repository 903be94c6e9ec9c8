"""Aligned memory, and the padding of rows."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from .._native.builds import CACHE_LINE, build_for

SURELY_FITS = 2**24  # bytes: less than Python with NumPy takes, so no limit can be lower


@cache
def memory_limit() -> float:
    """In bytes: the limit of the container or batch job if there is one, else the machine's."""
    import proclimits  # takes longer than a small fit

    limits = proclimits.describe().raw_memory_limit, proclimits.get_machine_memory_bytes()
    return min(filter(None, limits), default=math.inf)


def require_memory(size: int, purpose: str) -> None:
    """Linux grants more memory than it has and kills the process later, so refuse in advance."""
    if size > SURELY_FITS and size > memory_limit():
        raise MemoryError(
            f"{purpose} would need {size / 2**30:,.1f} GiB ({size:,} bytes), and this machine or "
            f"container has {memory_limit() / 2**30:,.1f} GiB"
        )


def allocate(count: int, dtype: np.dtype, purpose: str, *, zeroed: bool = True) -> np.ndarray:
    """A vector that starts on a cache line."""
    size = count * dtype.itemsize
    require_memory(size, purpose)
    raw = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8)
    skip = -build_for("float32").address_of(raw) % CACHE_LINE
    return raw[skip : skip + size].view(dtype)


def row_stride(columns: int, itemsize: int) -> int:
    """Rows take whole cache lines, so threads that share out columns never share a line.

    Long rows take an odd number of lines. Otherwise all of a column would compete for the same
    few places in the cache.
    """
    lines = -(-columns * itemsize // CACHE_LINE)
    return (lines | 1 if lines >= 8 else lines) * CACHE_LINE // itemsize
