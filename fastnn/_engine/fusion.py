"""Rewrites a program so that it gives the same numbers with less work and memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from .program import Buffer, Instruction, Program

Changes = dict[int, list[Instruction]]  # by an instruction's id, those that take its place

CAN_END_IN_RELU = ("dense_forward", "batchnorm_forward", "batchnorm_inference")
PYTHON = Instruction("python", (), (), {})


class Flow:
    """Which instruction writes each buffer, and how many read it."""

    def __init__(self, segments: list[list[Instruction]], kept: set[Buffer]) -> None:
        self.instructions = every = [i for segment in segments for i in segment]
        self.writers = {out: i for i in every for out in i.outputs if type(out) is Buffer}
        self.readers = Counter([x for i in every for x in i.inputs if type(x) is Buffer])
        self.readers.update(kept)

    def named(self, *names: str) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.name in names]

    def writer(self, x: Buffer) -> Instruction:
        return self.writers.get(x, PYTHON)

    def before(self, instruction: Instruction) -> Instruction:
        """What wrote this instruction's first input, if it was written for it alone."""
        x = instruction.inputs[0]
        return self.writer(x) if self.readers[x] == 1 else PYTHON


def fused_segments(program: Program) -> list[list[Instruction]]:
    if program.keep_all:  # every intermediate is shown, so none may be left out
        return _rewritten(program.segments, program.kept, _gradients_into_relu)
    rules = (_gradients_into_relu, _ending_in_relu, _relu_then_dropout, _relus_then_concat)
    segments = _rewritten(program.segments, program.kept, *rules)
    return _rewritten(segments, program.kept, _closing_gates)


def _rewritten(
    segments: list[list[Instruction]], kept: set[Buffer], *rules: Callable[[Flow], Changes]
) -> list[list[Instruction]]:
    """No two of the rules may change the same instruction."""
    flow = Flow(segments, kept)
    changes = {old: new for rule in rules for old, new in rule(flow).items()}
    return [[new for old in part for new in changes.get(id(old), [old])] for part in segments]


def _ending_in_relu(flow: Flow) -> Changes:
    """Some kernels can apply ReLU to their result while it is still in registers."""
    changes: Changes = {}
    for relu in flow.named("relu_forward"):
        if (first := flow.before(relu)).name in CAN_END_IN_RELU:
            outputs = relu.outputs + first.outputs[1:]
            fused = first._replace(outputs=outputs, settings=first.settings | {"then_relu": True})
            changes |= {id(first): [fused], id(relu): []}
    return changes


def _gradients_into_relu(flow: Flow) -> Changes:
    """ReLU will throw much of such a dA away, so it gets a kernel that can leave those parts out.

    That kernel may round in its own way, so it is chosen even where the gate must stay open, and
    only where no branch joins in between: training may leave out a branch that `trace` records.
    """
    inputs_by_weights = {i.inputs[1]: i.inputs[0] for i in flow.named("dense_forward")}
    changes: Changes = {}
    for relu in flow.named("relu_backward"):
        dense, A, wanted = flow.writer(relu.inputs[0]), relu.inputs[1], 0.5
        if dense.name == "dropout_backward":
            dropout = flow.writer(dense.inputs[1])
            if dropout.inputs != (A,):
                continue
            dense, A = flow.writer(dense.inputs[0]), dropout.outputs[0]
            wanted *= 1 - dropout.settings["p"]
        if dense.name != "dense_input_gradient" or inputs_by_weights[dense.inputs[1]] is not A:
            continue
        if flow.writer(dense.inputs[0]).name == "relu_backward":
            wanted = 1.0  # it is faster still to skip the zeros of dZ
        inputs, settings = (*dense.inputs, None), {"scale": 1.0, "wanted": wanted}
        changes[id(dense)] = [Instruction("gated_input_gradient", inputs, dense.outputs, settings)]
    return changes


def _closing_gates(flow: Flow) -> Changes:
    """That kernel then does ReLU's backward pass too, if nothing else reads its dA."""
    changes: Changes = {}
    for relu in flow.named("relu_backward", "relu_dropout_backward"):
        if (dense := flow.before(relu)).name == "gated_input_gradient":
            inputs = (*dense.inputs[:2], relu.inputs[1])
            settings = dense.settings | {"scale": relu.settings.get("slope", 1.0)}
            fused = Instruction(dense.name, inputs, relu.outputs, settings)
            changes |= {id(dense): [fused], id(relu): []}
    return changes


def _relu_then_dropout(flow: Flow) -> Changes:
    """After ReLU and dropout, a value is positive just where both let it through.

    So their two backward passes need neither the mask nor the values before dropout.
    """
    changes: Changes = {}
    for relu in flow.named("relu_backward"):
        if (dropout := flow.before(relu)).name != "dropout_backward":
            continue
        dout, mask = dropout.inputs
        if (forward := flow.writer(mask)).inputs == relu.inputs[1:]:
            inputs, scale = (dout, forward.outputs[0]), 1 / (1 - forward.settings["p"])
            fused = Instruction("relu_dropout_backward", inputs, relu.outputs, {"slope": scale})
            changes |= {id(dropout): [], id(relu): [fused]}
    return changes


def _relus_then_concat(flow: Flow) -> Changes:
    """Where every branch ends in ReLU, one backward pass on the joined output does for them all.

    Then the branches' own outputs need not be kept.
    """
    joins = {join.inputs: join.outputs[0] for join in flow.named("concatenate")}
    by_gradient = defaultdict(list)
    for relu in flow.named("relu_backward"):
        if (take := flow.before(relu)).name == "take_columns":
            by_gradient[take.inputs[0]].append(relu)

    changes: Changes = {}
    for dy, group in by_gradient.items():
        joined = joins.get(tuple(relu.inputs[1] for relu in group))
        if joined is None:
            continue
        masked = Buffer(dy.shape)
        first = [Instruction("relu_backward", (dy, joined), (masked,), {})]
        for relu in group:
            take = flow.before(relu)
            changes[id(take)] = [*first, take._replace(inputs=(masked,), outputs=relu.outputs)]
            changes[id(relu)], first = [], []
    return changes
