"""Inverted dropout: what is kept grows by 1 / (1 - p), so that inference needs no scaling."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import below_one, whole_number
from ..reference._out import deliver
from ..reference.hashing import random_mask
from ._arrays import expect, floats, matrix, numbers, room, targets, width
from ._running import ELEMENT, run, run_on_elements

BOOL = np.dtype(bool)


def _checked_seed(seed: int) -> int:
    if whole_number("seed", seed, least=0) >= 2**64:
        raise ValueError(f"seed must be less than 2**64, not {seed}")
    return int(seed)


def _checked_mask(mask: Any, name: str, X: np.ndarray) -> np.ndarray:
    kept = numbers("mask", mask).astype(bool, order="C", copy=False)
    expect("mask", kept, X.shape, f"that of {name}")
    return kept


def dropout_forward(
    A: np.ndarray, p: float, seed: int = 0, *, mask: np.ndarray | None = None, out: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns A ∘ M / (1 - p) and the mask M, which is drawn from `seed` unless it is given."""
    (A,), p = floats("A", A), below_one("p", p)
    width("A", A)
    for_values, for_mask = targets(out, 2)
    kept = room(for_mask, A.shape, BOOL, (A, mask))
    if mask is not None:
        kept = _checked_mask(mask, "A", A)
    values = room(for_values, A.shape, A.dtype, (A, kept))
    if mask is None and _checked_seed(seed) <= 2**53:
        rows = (matrix(A), matrix(kept), matrix(values))
        run("draw_and_apply_mask", b"rRR", rows, len(rows[0]), A.size * ELEMENT, (p, seed))
        return deliver((values, kept), out)
    if mask is None:  # a kernel's numbers are doubles, which would round this seed
        kept[...] = random_mask(A.shape, p, int(seed))
    run_on_elements("apply_mask", b"rrR", (A, kept, values), (p,))
    return deliver((values, kept), out)


def dropout_backward(
    dout: np.ndarray, mask: np.ndarray, p: float, *, out: Any = None
) -> np.ndarray:
    """dA = dout ∘ M / (1 - p)"""
    (dout,), p = floats("dout", dout), below_one("p", p)
    mask = _checked_mask(mask, "dout", dout)
    dA = room(out, dout.shape, dout.dtype, (dout, mask))
    run_on_elements("apply_mask", b"rrR", (dout, mask, dA), (p,))
    return deliver(dA, out)
