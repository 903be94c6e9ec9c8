"""A compiled step apart from its model, from which models of the same shape get their runners.

The plans of such models differ only in where their vectors lie, and in their seeds.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._graph.graph import Graph
from .._native.builds import build_for
from .encoding import CODES
from .native import NativeRunner
from .runner import Runner


class Outline(NamedTuple):
    """What a runner asks of its program while it runs."""

    pieces: list[Any]
    work: float
    useful_threads: float
    most_threads: int


class Blueprint:
    """It holds on to no weights. `seeds` are too large to equal another whole-number setting."""

    def __init__(self, runner: NativeRunner, vectors: list[np.ndarray], seeds: list[int]) -> None:
        program = runner.program
        self.outline = Outline(*(getattr(program, name) for name in Outline._fields))
        self.encoded, self.seeds = runner.encoded, seeds
        self.constants = list(program.plan.arrays.values())
        starts, size = _addresses(vectors), vectors[0].nbytes
        # For each operand in a vector: its call, its position, the vector, and how far in it lies.
        self.moves = [
            (call, position, vector, operand["address"] - start)
            for call, (_, operands, _) in enumerate(self.encoded[1])
            for position, operand in enumerate(operands)
            if operand and operand["home"] == CODES["anywhere"]
            for vector, start in enumerate(starts)
            if start <= operand["address"] < start + size
        ]

    def is_complete(self) -> bool:
        """Whether the step touches no memory but the vectors, the constants and its own."""
        constants = {0, *_addresses(self.constants)}  # an operand at 0 only orders the calls
        operands = (x for _, operands, _ in self.encoded[1] for x in operands if x)
        outside = (x["address"] for x in operands if x["home"] == CODES["anywhere"])
        return sum(address not in constants for address in outside) == len(self.moves)

    def encoded_for(self, vectors: list[np.ndarray], seeds: list[int]) -> tuple:
        stages, originals, *sizes = self.encoded
        starts, new_seed = _addresses(vectors), dict(zip(self.seeds, seeds, strict=True))
        calls = [
            (kernel, list(operands), [new_seed.get(number, number) for number in numbers])
            for kernel, operands, numbers in originals
        ]
        for call, position, vector, offset in self.moves:
            operands = calls[call][1]
            operands[position] = operands[position] | {"address": starts[vector] + offset}
        return stages, calls, *sizes


class CopiedRunner(NativeRunner):
    """Runs a blueprint on another model's vectors. Its `graph` is empty."""

    def __init__(
        self, graph: Graph, blueprint: Blueprint, vectors: list[np.ndarray], seeds: list[int]
    ) -> None:
        Runner.__init__(self, graph)
        self.program = blueprint.outline  # type: ignore[assignment]
        self._set_up(blueprint.encoded_for(vectors, seeds), (vectors, blueprint.constants))


def _addresses(arrays: list[np.ndarray]) -> list[int]:
    return list(map(build_for("float32").address_of, arrays))
