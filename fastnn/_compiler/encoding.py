"""Writes stages and calls as the fields of the structs in _native/stages.pxi."""

from __future__ import annotations

from typing import Any

from .._native.builds import FACTS
from .schedule import LOCAL, PANELS, Call, Matrix, Stage

CODES = FACTS.CODES


def encode(stages: list[Stage], rows: int, itemsize: int) -> tuple[list[Any], list[Any]]:
    encoded_stages, calls = [], list[Any]()
    for stage, following in zip(stages, [*stages[1:], None], strict=False):
        fields = {name: getattr(stage, name) for name in Stage.SHARING}
        fields["barrier"] = following is None or following.phase > stage.phase
        fields["first_call"], fields["end_call"] = len(calls), len(calls) + len(stage.calls)
        encoded_stages.append(fields)
        for call in stage.calls:
            shared = zip(call.operands, call.split.shares, strict=True)
            operands = [m and _operand(m, share, rows, itemsize) for m, share in shared]
            calls.append((call.split.number, operands, _numbers(call)))
    return encoded_stages, calls


def _operand(m: Matrix, share: str, samples: int, itemsize: int) -> dict[str, int]:
    rows, columns = (1, m.columns * m.bundle) if m.bundle else (m.rows, m.columns)
    split = "bundles" if m.bundle else PANELS if m.layout == PANELS else share
    home = LOCAL if m.layout == LOCAL else "arena" if m.layout else "anywhere"
    return {
        "home": CODES[home] if m.argument is None else CODES["argument"] + m.argument,
        "address": m.address,
        "rows": rows,
        "columns": columns,
        "stride": m.stride,
        "split": CODES.get(split, CODES["whole"]),
        "rows_per_sample": rows if m.batched else 0,
        "item_bytes": 1 if m.is_mask else itemsize,
        "most_rows": rows * samples if m.batched else rows,
    }


def _numbers(call: Call) -> list[float]:
    numbers: list[float] = []
    for name, kind in call.split.settings.items():
        value = call.settings[name]
        if kind == "window":
            numbers += [getattr(value, field) for field in FACTS.WINDOW_FIELDS]
        else:
            numbers.append(float(value) if kind == "fraction" else int(value) % 2**64)
    return numbers
