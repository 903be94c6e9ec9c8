"""Writes stages and calls as the structs of kernels/stages.pxi."""

from __future__ import annotations

from struct import Struct

from ..kernels._builds import kernel_codes
from .schedule import LOCAL, PANELS, Call, Matrix, Stage

MOST_OPERANDS, MOST_NUMBERS = 8, 10
_SPLITS = {"-": 0, "s": 0, "S": 0, "r": 1, "R": 1, "c": 2, "C": 2, "P": 3}
_PANELS, _BUNDLES = 4, 5
_HEAD, _OPERAND, _STAGE = Struct("3q"), Struct("9q"), Struct("9q")
_NUMBERS = Struct(f"{MOST_NUMBERS}d")
_ABSENT = bytes(_OPERAND.size)


def _encode_operand(m: Matrix | None, letter: str, rows: int, itemsize: int) -> bytes:
    if m is None:
        return _ABSENT
    if m.bundle:
        shape, split = (1, m.columns * m.bundle), _BUNDLES
    else:
        shape, split = (m.rows, m.columns), _PANELS if m.layout == PANELS else _SPLITS[letter]
    sizes = (shape[0], itemsize, shape[0] * rows) if m.batched else (0, itemsize, m.rows)
    return _OPERAND.pack(m.address, *shape, m.stride, split, *sizes, m.layout == LOCAL)


def _encode_call(call: Call, rows: int, itemsize: int) -> bytes:
    parts = [_HEAD.pack(kernel_codes()[call.kernel], len(call.operands), "P" in call.split)]
    for matrix, letter in zip(call.operands, call.split, strict=True):
        parts.append(_encode_operand(matrix, letter, rows, itemsize))
    parts.append(_ABSENT * (MOST_OPERANDS - len(call.operands)))
    parts.append(_NUMBERS.pack(*call.numbers, *[0] * (MOST_NUMBERS - len(call.numbers))))
    return b"".join(parts)


def encode(stages: list[Stage], rows: int, itemsize: int) -> tuple[bytes, bytes]:
    encoded_stages: list[bytes] = []
    calls: list[bytes] = []
    for i, stage in enumerate(stages):
        first = len(calls)
        calls += [_encode_call(call, rows, itemsize) for call in stage.calls]
        ends_phase = i + 1 == len(stages) or stages[i + 1].phase > stage.phase
        sharing = (stage.extent, stage.unit, stage.block, stage.tasks, stage.most_threads)
        encoded_stages.append(
            _STAGE.pack(first, len(calls), *sharing, stage.by_samples_too, ends_phase)
        )
    return b"".join(encoded_stages), b"".join(calls)
