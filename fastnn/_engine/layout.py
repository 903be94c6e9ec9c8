"""Sizes each stage's blocks, and gives each matrix a place, reusing memory that is dead."""

from __future__ import annotations

from .memory import CACHE_LINE
from .schedule import BATCH, Matrix, Stage, Use

COLUMN_BLOCK_BYTES = 512
SMALL_WEIGHTS = 4096  # up to here, weights and a short block of rows fit the first-level cache
ROW_BLOCK, SHORT_ROW_BLOCK = 240, 96
WHOLE = 2**40


def size_blocks(stage: Stage, tasks: int, itemsize: int) -> None:
    """`tasks` is the number of shares that partial sums are kept for."""
    matrices = [matrix for call in stage.calls for matrix in call.operands if matrix is not None]
    if stage.extent == BATCH:
        weights = max((m.rows * m.columns for m in matrices if not m.batched), default=0)
        pixels = max(m.rows for m in matrices if m.batched)
        stage.block = max(1, (SHORT_ROW_BLOCK if weights <= SMALL_WEIGHTS else ROW_BLOCK) // pixels)
    elif any(call.kernel == "convolution_weight_gradient" for call in stage.calls):
        stage.block = WHOLE  # it makes its own blocks, and reads all of dZ for each
    else:
        stage.block = COLUMN_BLOCK_BYTES // itemsize
    if any("P" in call.split for call in stage.calls):
        stage.tasks = tasks


def _is_over_by(use: Use, write: Use) -> bool:
    if use.stage is write.stage:
        return use.position <= write.position and use.letter.lower() == write.letter.lower()
    return use.stage.phase < write.stage.phase


def _take_over_dead_inputs(matrices: list[Matrix]) -> dict[Matrix, Matrix]:
    """Maps each matrix to the one whose memory it uses; that one inherits its uses."""
    owners: dict[Matrix, Matrix] = {}
    for matrix in matrices:
        owner = owners[matrix] = matrix
        if matrix.overwrites is not None:
            owner = owners.get(matrix.overwrites, matrix)
        if (
            owner is not matrix
            and not (owner.kept or matrix.kept)
            and all(_is_over_by(use, matrix.uses[0]) for use in owner.uses)
        ):
            owners[matrix] = owner
            owner.uses += matrix.uses
    return owners


def _pack(lives: list[tuple[int, int, int, Matrix]]) -> int:
    """Sets offsets, given (first time, last time, bytes, matrix), and returns the bytes needed."""
    total = 0
    in_use: list[tuple[int, int, int]] = []  # offset, end, last time
    for first, last, size, matrix in sorted(lives, key=lambda life: life[0]):
        in_use = sorted(place for place in in_use if place[2] >= first)
        offset = 0
        for start, end, _ in in_use:  # the first gap that is large enough
            if start - offset >= size:
                break
            offset = end
        matrix.address = offset
        in_use.append((offset, offset + size, last))
        total = max(total, offset + size)
    return total


def place(matrices: list[Matrix], rows: int, itemsize: int) -> tuple[int, int]:
    """Sets each address to an offset, and returns the bytes needed: shared, and for each thread.

    A matrix that lives within one stage of rows is local: each thread needs only one block of it.
    """
    matrices = [matrix for matrix in matrices if matrix.uses or matrix.kept]
    owners = _take_over_dead_inputs(matrices)
    shared: list[tuple[int, int, int, Matrix]] = []
    local: dict[Stage, list[tuple[int, int, int, Matrix]]] = {}
    for matrix in matrices:
        if owners[matrix] is not matrix:
            continue
        uses, samples = matrix.uses, rows if matrix.batched else matrix.copies
        matrix.local = (
            matrix.batched
            and not matrix.kept
            and all(use.stage is uses[0].stage and use.letter in "rR" for use in uses)
        )
        if matrix.local:
            samples = min(rows, uses[0].stage.block)
            lives, times = local.setdefault(uses[0].stage, []), [use.position for use in uses]
        elif matrix.kept or not matrix.batched:
            lives, times = shared, [-1, WHOLE]
        else:
            lives, times = shared, [use.stage.phase for use in uses]
        size = -(-samples * matrix.rows * matrix.stride * itemsize // CACHE_LINE) * CACHE_LINE
        lives.append((min(times), max(times), size, matrix))

    sizes = _pack(shared), max(map(_pack, local.values()), default=0)
    for matrix, owner in owners.items():
        matrix.address, matrix.local = owner.address, owner.local
    return sizes
