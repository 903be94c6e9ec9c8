"""Sizes each stage's blocks, and gives each matrix a place, reusing memory that is dead."""

from __future__ import annotations

import math
from bisect import bisect
from heapq import heappop, heappush

from .._native.builds import CACHE_LINE, FACTS
from .planner import Planner
from .schedule import BATCH, LOCAL, PANELS, SHARED, Matrix, Stage, Use

COLUMN_BLOCK_BYTES = 1024
# Rows in a block, by the size of the stage's largest weights. Short blocks stay in the cache, but
# each block reads all the weights again. With tiny weights, the cost of each call matters most.
# Each is a whole number of bundles in every build.
ROW_BLOCKS = ((2**12, 320), (2**18, 256), (math.inf, 576))
ENOUGH_ROWS = 32  # for a product, where a few matrices with more rows would make blocks shorter
SAMPLES_PER_LANE = 40  # in a block of bundles, to pay for adding up the lanes of dW after it
MANY_PIXELS = 256  # then a sample is work enough to be a task that any thread may take
# In a step of up to this many elements, matrices keep their places, and so stay in the cache of the
# core that uses them.
CACHED = 2**21
WHOLE = 2**40
# A core's prefetcher runs on past the end of what it reads, and takes lines that another core is
# using. So gaps follow panels (in rows) and, in a team, every shared matrix (in bytes).
PANEL_GAP, MATRIX_GAP = FACTS.SIZES["panel_gap"], 69 * CACHE_LINE


def size_blocks(stage: Stage, plan: Planner) -> None:
    tasks = plan.tasks_by_extent
    matrices = [matrix for call in stage.calls for matrix in call.operands if matrix is not None]
    if stage.extent == BATCH:
        weights = max((m.rows * m.columns for m in matrices if not m.batched), default=0)
        sums = any("partial" in call.split.shares for call in stage.calls)
        pixels = max(m.rows for m in matrices if m.batched)
        if sums and not plan.has_images:  # blocks show in the sums, and `trace` has other stages
            weights, pixels = plan.largest_weights, plan.most_pixels
        rows = next(rows for most, rows in ROW_BLOCKS if weights <= most)
        stage.block = max(1, rows // pixels, min(rows // plan.usual_pixels, ENOUGH_ROWS))
        if bundle := max(m.bundle for m in matrices):
            stage.unit, stage.block = bundle, max(stage.block, SAMPLES_PER_LANE * plan.lanes)
        if min(pixels, plan.usual_pixels) >= MANY_PIXELS or sums:
            stage.tasks = tasks[BATCH]
        return
    stage.tasks, stage.unit = tasks.get(stage.extent, 0), CACHE_LINE // plan.itemsize
    unblocked = any(call.split.unblocked for call in stage.calls)
    stage.block = WHOLE if unblocked else COLUMN_BLOCK_BYTES // plan.itemsize


def _is_over_by(use: Use, write: Use) -> bool:
    if use.stage is write.stage:
        return use.position <= write.position and use.share == write.share
    return use.stage.phase < write.stage.phase


def _cut_alike(one: Stage, other: Stage) -> bool:
    return one.tasks == other.tasks and not (one.by_samples_too or other.by_samples_too)


def _only_by_columns(matrix: Matrix) -> bool:
    """Whether every stage cuts it into the same blocks of columns."""
    return all(
        use.share == "columns"
        and use.stage.block < WHOLE
        and _cut_alike(use.stage, matrix.uses[0].stage)
        for use in matrix.uses
    )


def _take_over_dead_inputs(matrices: list[Matrix]) -> dict[Matrix, Matrix]:
    """Maps each matrix to the one whose memory it uses; that one inherits its uses."""
    owners: dict[Matrix, Matrix] = {}
    for matrix in matrices:
        owners[matrix] = matrix
        for owner in (owners[X] for X in matrix.overwrites if X in owners and not matrix.kept):
            if (
                not owner.kept
                and all(_is_over_by(use, matrix.uses[0]) for use in reversed(owner.uses))
                and (_only_by_columns(matrix) or not _only_by_columns(owner))  # see PANELS below
            ):
                owners[matrix] = owner
                owner.uses += matrix.uses
                break
    return owners


def _pack(lives: list[tuple[int, int, int, Matrix]], base: int) -> int:
    """Sets offsets, given (first time, last time, bytes, matrix), and returns their end."""
    total, gaps = base, [(base, WHOLE**2)]  # each gap's start and end, in order
    in_use: list[tuple[int, int, int]] = []  # a heap of last time, start and end
    for first, last, size, matrix in sorted(lives, key=lambda life: life[0]):
        while in_use and in_use[0][0] < first:
            _free(gaps, *heappop(in_use)[1:])
        i, (start, end) = next((i, gap) for i, gap in enumerate(gaps) if gap[1] - gap[0] >= size)
        gaps[i : i + 1] = [(start + size, end)] if start + size < end else []
        heappush(in_use, (last, start, start + size))
        matrix.address, total = start, max(total, start + size)
    return total


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    i = bisect(gaps, (start, end))
    if gaps[i][0] == end:
        end = gaps.pop(i)[1]
    if i and gaps[i - 1][1] == start:
        start, i = gaps.pop(i - 1)[0], i - 1
    gaps.insert(i, (start, end))


def _layout(matrix: Matrix, one_team: bool) -> str:
    if matrix.kept or not matrix.batched:
        return SHARED
    if all(use.share == "rows" and use.stage is matrix.uses[0].stage for use in matrix.uses):
        return LOCAL
    return PANELS if one_team and _only_by_columns(matrix) else SHARED


def place(plan: Planner, threads: int, one_team: bool, scratch: int) -> tuple[int, int]:
    """Sets each address to an offset, and returns the bytes needed: shared, and for each thread.

    A matrix that lives within one stage of rows is LOCAL: each thread needs one block of it. One
    that is only ever split by columns is stored as PANELS, block after block, because a core that
    reads part of a row prefetches the rest and takes it from its neighbour. That needs the same
    blocks in every stage, and so `one_team` of threads for the whole step. A thread's own memory
    starts with the kernels' `scratch`.
    """
    rows, itemsize = plan.graph.rows, plan.itemsize
    matrices = [matrix for matrix in plan.temporaries if matrix.uses or matrix.kept]
    owners = _take_over_dead_inputs(matrices)
    small = sum(m.size(rows if m.batched else m.copies) for m in matrices) <= CACHED
    shared: list[tuple[int, int, int, Matrix]] = []
    local: dict[Stage, list[tuple[int, int, int, Matrix]]] = {}
    for matrix in matrices:
        if owners[matrix] is not matrix:
            continue
        uses, samples = matrix.uses, (rows if matrix.batched else 1) * matrix.copies
        matrix.layout = _layout(matrix, one_team)
        if matrix.layout == LOCAL:
            samples = min(rows, uses[0].stage.block)
            lives, times = local.setdefault(uses[0].stage, []), [use.position for use in uses]
        elif matrix.kept or small or not (matrix.batched or matrix.copies > 1 or matrix.rows > 1):
            lives, times = shared, [-1, WHOLE]
        else:
            lives, times = shared, [use.stage.phase for use in uses]
        size = matrix.size(samples) * itemsize
        if matrix.layout == PANELS:  # see `panel` in _native/stages.pxi
            row_bytes = matrix.stride * itemsize
            size = (samples * matrix.rows + PANEL_GAP) * (row_bytes + row_bytes // 8 + CACHE_LINE)
        if threads > 1 and matrix.layout != LOCAL:
            size += MATRIX_GAP
        size = -(-size // CACHE_LINE) * CACHE_LINE
        lives.append((min(times), max(times), size, matrix))

    sizes = _pack(shared, 0), max((_pack(x, scratch) for x in local.values()), default=scratch)
    for matrix, owner in owners.items():
        matrix.address, matrix.layout = owner.address, owner.layout
    return sizes
