"""Randomness without state: dropout masks and shuffles as hashes of a seed and a position.

The compiled kernels compute the same numbers, so both backends see the same masks and batches.
"""

from __future__ import annotations

import numpy as np

__all__: list[str] = []  # nothing here is public

GOLDEN = np.uint32(0x9E3779B9)
SHUFFLE_ROUNDS = 4


def hash64(x: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64 (Steele, Lea and Flood)."""
    x = x + 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def hash32(x: np.ndarray) -> np.ndarray:
    """Wellons's lowbias32 without its last shift; only the high bits are used."""
    x = (x ^ (x >> 16)) * 0x7FEB352D
    return (x ^ (x >> 15)) * 0x846CA68B


def _keys(seed: int, count: int) -> np.ndarray:
    first = hash64(np.array([seed], np.uint64))
    return hash64(first + np.arange(count, dtype=np.uint64)).astype(np.uint32)


def _hashes(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """24 bits for each element."""
    row_keys, columns = _keys(seed, int(np.prod(shape[:-1]))), (shape or (1,))[-1]
    bits = hash32(row_keys[:, None] + np.arange(columns, dtype=np.uint32) * GOLDEN) >> 8
    return bits.reshape(shape)


def random_mask(shape: tuple[int, ...], p: float, seed: int) -> np.ndarray:
    """True with probability 1 - p, independently for each element."""
    return _hashes(shape, seed) >= int(np.ceil(p * 2**24))


def uniform_noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """From 0 up to 1, independently for each element."""
    return _hashes(shape, seed) * 2.0**-24


def shuffled_rows(positions: np.ndarray, n: int, seed: int) -> np.ndarray:
    """The rows found at these positions of a random order of range(n).

    A row number is written as two digits. Adding a hash of one digit to the other can be undone,
    so any number of such rounds is a permutation (a Feistel network). Two digits count a little
    past n; a number that lands there goes round again.
    """
    low_bits = max(2, ((n - 1).bit_length() + 1) // 2)
    low_base, high_base = 1 << low_bits, max(4, ((n - 1) >> low_bits) + 1)
    keys = _keys(seed, 2 * SHUFFLE_ROUNDS).reshape(-1, 2)
    rows = positions.astype(np.uint32)
    pending = np.arange(len(rows))
    while len(pending):
        high, low = np.divmod(rows[pending], low_base)
        for high_key, low_key in keys:
            high = (high + ((hash32(low + high_key) >> 16) * high_base >> 16)) % high_base
            low = (low + (hash32(high + low_key) >> 16)) % low_base
        rows[pending] = high * low_base + low
        pending = pending[rows[pending] >= n]
    return rows.astype(np.int64)
