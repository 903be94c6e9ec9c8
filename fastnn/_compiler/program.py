"""The compiler's passes, in order: from a graph to stages of kernel calls with their memory."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from .._graph.graph import PAUSE, Graph, Node
from . import layout, teams
from .bundles import bundle_if_narrow
from .encoding import encode
from .flow import rewritten
from .fusion import fused
from .gates import by_dots_behind_gates, directly_behind_pooling
from .planner import Planner
from .schedule import Stage
from .sparse_input import read_by_entries
from .threads import most_threads
from .winners import pooled_by_winners


class Segment(NamedTuple):
    """Stages that run in one call of native code."""

    first: int
    end: int


class Program:
    """`pieces` are run one after another: segments, and nodes that have no lowering."""

    def __init__(self, plan: Planner, nodes: list[Node], lowerings: dict[Any, Any]) -> None:
        self.plan, schedule = plan, plan.schedule
        self.pieces: list[Segment | Node] = []
        first = 0
        for node in (*nodes, None):
            if node and node.op is not PAUSE and node.op.lower:
                schedule.op = node.op.name
                lowerings.get(node.op, node.op.lower)(plan, *plan.operands(node), **node.settings)
                continue
            schedule.barrier()
            if (end := len(schedule.stages)) > first:
                self.pieces.append(Segment(first, end))
            self.pieces += [node] if node else []
            first = end

        self.stages: list[Stage] = schedule.in_order()
        for stage in self.stages:
            layout.size_blocks(stage, plan)
        self.work = sum(stage.work for stage in self.stages)
        self.useful_threads = teams.useful_threads(self.stages)
        self.most_threads = most_threads(self.useful_threads)

    def laid_out(self) -> tuple[list[Any], list[Any], int, int]:
        """The encoded stages and calls, and the bytes they need: shared, and for each thread."""
        plan = self.plan
        widest = max((m.columns for m in (*plan.temporaries, *plan.matrices.values())), default=0)
        scratch = plan.native.scratch_bytes(widest, plan.outputs, plan.unfolds_patches)
        shared, own = layout.place(plan, self.most_threads, len(self.pieces) == 1, scratch)
        return *encode(self.stages, plan.graph.rows, plan.itemsize), shared, own


def compile_step(graph: Graph) -> Program:
    nodes, kept = graph.work(), {x.root for x in graph.kept}
    in_python = (node for node in nodes if node.op is not PAUSE and not node.op.lower)
    operands = (x for node in in_python for x in node.inputs + node.outputs if x)
    kept.update(x for x in operands if x.array is None and x.column is None)
    by_dots = partial(by_dots_behind_gates, dtype=graph.dtype)
    nodes = rewritten(nodes, set(), by_dots, directly_behind_pooling)
    if not graph.keep_all:  # which shows every intermediate, so none may be left out
        nodes = rewritten(fused(nodes, kept), kept, pooled_by_winners)
    plan = Planner(graph, nodes, kept)
    lowerings = bundle_if_narrow(plan, nodes)
    if not lowerings:
        plan.consider_splitting_input(nodes)
        # Last, so that every decision which shows in the bits is that for a dense input.
        if graph.sparse_input and not graph.keep_all:
            nodes = rewritten(nodes, kept, partial(read_by_entries, X=graph.sparse_input))
    for symbol in kept:  # some only Python uses
        plan.matrix(symbol)

    program = Program(plan, nodes, lowerings)
    if program.most_threads > 1 and graph.training:  # `predict` may bring any number of rows
        teams.limit_small_phases(program.stages)
        teams.spread_input_columns(program.stages, program.most_threads)
    return program
