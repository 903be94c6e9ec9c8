"""Rewrites backward passes so that they give the same numbers with less work and memory."""

from __future__ import annotations

from collections import defaultdict

from .program import Buffer, Instruction, Program

Writers = dict[Buffer, Instruction]


def fused_segments(program: Program) -> list[list[Instruction]]:
    if program.keep_all or program.interludes:  # Python may read what would be left out
        return program.segments
    (instructions,) = program.segments
    writers = {out: i for i in instructions for out in i.outputs if isinstance(out, Buffer)}
    relus = [i for i in instructions if i.name == "relu_backward"]
    changes = _relu_then_dropout(relus, writers) | _relus_then_concat(relus, writers)
    return [[new for old in instructions for new in changes.get(id(old), [old])]]


def _relu_then_dropout(relus: list[Instruction], writers: Writers) -> dict[int, list[Instruction]]:
    """After ReLU and dropout, a value is positive just where both let it through.

    So their two backward passes need neither the mask nor the values before dropout.
    """
    changes: dict[int, list[Instruction]] = {}
    for relu in relus:
        dA, A = relu.inputs
        if writers[dA].name != "dropout_backward":
            continue
        dout, mask = writers[dA].inputs
        if writers[mask].inputs == (A,):
            inputs, scale = (dout, writers[mask].outputs[0]), 1 / (1 - writers[mask].settings["p"])
            fused = Instruction("relu_dropout_backward", inputs, relu.outputs, {"slope": scale})
            changes |= {id(writers[dA]): [], id(relu): [fused]}
    return changes


def _relus_then_concat(relus: list[Instruction], writers: Writers) -> dict[int, list[Instruction]]:
    """Where every branch ends in ReLU, one backward pass on the joined output does for them all.

    Then the branches' own outputs need not be kept.
    """
    joins = {i.inputs: i.outputs[0] for i in writers.values() if i.name == "concatenate"}
    by_gradient = defaultdict(list)
    for relu in relus:
        if writers[relu.inputs[0]].name == "take_columns":
            by_gradient[writers[relu.inputs[0]].inputs[0]].append(relu)

    changes: dict[int, list[Instruction]] = {}
    for dy, group in by_gradient.items():
        joined = joins.get(tuple(relu.inputs[1] for relu in group))
        if joined is None:
            continue
        masked = Buffer(dy.shape)
        first = [Instruction("relu_backward", (dy, joined), (masked,), {})]
        for relu in group:
            take = writers[relu.inputs[0]]
            changes[id(take)] = [*first, take._replace(inputs=(masked,), outputs=relu.outputs)]
            changes[id(relu)], first = [], []
    return changes
