"""A second version of a step, for cores that share no cache.

Before a core can write a line that a distant core has read, it must take that copy away, and it
does so for only a few lines at a time. In this version a thread writes to an outbox of its own and
then sends the block straight to memory, which has no such wait. The numbers are the same, so a team
uses whichever version is faster at the moment; see kernels/sending.pxi.
"""

from __future__ import annotations

from collections import defaultdict
from copy import copy

from ..kernels._builds import CACHE_LINE
from .schedule import LOCAL, SHARED, Call, Matrix, Stage

LARGEST_SENT = 2**20  # bytes; beside the arithmetic on a larger matrix, moving it costs little
SMALLEST_STORE = 16  # bytes


class Sender:
    """Rewrites the stages of a step whose matrices have their places.

    Matrices are told apart by address, since one may overwrite another. The outboxes lie between
    `start` and `end` in each thread's workspace, and every stage uses that memory again.
    """

    def __init__(self, stages: list[Stage], rows: int, itemsize: int, start: int) -> None:
        self.rows, self.itemsize = rows, itemsize
        self.start = self.end = start
        self.phases = stages[-1].phase + 1
        self.travellers = self._find_travellers(stages)
        self.stages = [self._rewrite(stage) for stage in stages] if self.travellers else []

    def _size(self, matrix: Matrix) -> int:
        """The elements in one of its copies."""
        return matrix.size(self.rows if matrix.batched else 1)

    def _block_bytes(self, matrix: Matrix, letter: str, stage: Stage) -> int:
        size = self._size(matrix)
        if letter == "R":
            size = min(size, stage.block * matrix.stride)
        return -(-size * self.itemsize // CACHE_LINE) * CACHE_LINE

    def _can_be_sent(self, matrix: Matrix) -> bool:
        """Images and bundles stay with their samples' thread, and one row is too little."""
        return (
            matrix.layout == SHARED
            and (matrix.rows == 1 if matrix.batched else matrix.rows > 1)
            and not matrix.bundle
            and matrix.stride * self.itemsize % SMALLEST_STORE == 0
            and self._size(matrix) * matrix.copies * self.itemsize <= LARGEST_SENT
        )

    def _find_travellers(self, stages: list[Stage]) -> set[Matrix]:
        """The matrices that pass between cores, because stages share them out in different ways.

        So do weights shared out by columns: a core that reads part of a row prefetches the rest.
        """
        ways: dict[int | None, set[tuple[int, str] | None]] = defaultdict(set)
        candidates, travellers = set(), set()
        for stage in stages:
            is_shared = stage.most_threads > 1
            for call in stage.calls:
                for matrix, letter in zip(call.operands, call.split, strict=True):
                    if matrix is not None and self._can_be_sent(matrix):
                        candidates.add(matrix)
                        way = (stage.extent, letter.lower()) if is_shared else None
                        ways[matrix.address].add(way)
                        if is_shared and letter == "C" and not matrix.batched:
                            travellers.add(matrix)
        return travellers | {matrix for matrix in candidates if len(ways[matrix.address]) > 1}

    def _rewrite(self, stage: Stage) -> Stage:
        """From its first write on, a block of a traveller is in an outbox. Last, it is sent."""
        outboxes: dict[int | None, Matrix] = {}
        fetched: set[Matrix] = set()
        calls, sends, end = [], [], self.start
        for call in stage.calls:
            operands, written_before = list(call.operands), set(outboxes)
            for i, (matrix, letter) in enumerate(zip(call.operands, call.split, strict=True)):
                if matrix is None or matrix not in self.travellers:
                    continue
                if matrix.address in written_before:
                    operands[i] = outboxes[matrix.address]
                elif letter.isupper():
                    operands[i] = outboxes[matrix.address] = outbox = copy(matrix)
                    outbox.layout, outbox.address = LOCAL, end
                    end += self._block_bytes(matrix, letter, stage)
                    if _needs_old_values(call, matrix, letter):
                        calls.append(Call("copy_lines", (matrix, outbox), letter * 2, ()))
                    sends.append(Call("send", (outbox, matrix), letter * 2, (letter == "P",)))
                elif matrix not in fetched:
                    fetched.add(matrix)
                    copies = (matrix.copies, self._size(matrix))
                    calls.append(Call("fetch", (matrix,), letter, copies))
            calls.append(call._replace(operands=tuple(operands)))
        self.end = max(self.end, end)
        stage = copy(stage)
        stage.calls, stage.phase = calls + sends, stage.phase + self.phases
        return stage


def _needs_old_values(call: Call, matrix: Matrix, letter: str) -> bool:
    """Weights and moments are updated in place, and joined branches arrive one at a time."""
    return letter != "P" and (not matrix.batched or call.kernel == "copy_columns")
