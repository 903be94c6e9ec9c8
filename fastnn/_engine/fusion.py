"""Rewrites pairs of instructions as one that gives the same numbers with less work."""

from __future__ import annotations

from .program import Instruction, Program


def fused_segments(program: Program) -> list[list[Instruction]]:
    """After ReLU and dropout, a value is positive just where both let it through.

    So their two backward passes need neither the mask nor the values before dropout.
    """
    if program.keep_all:
        return program.segments
    dropouts = {  # by mask
        instruction.outputs[1]: instruction
        for segment in program.segments
        for instruction in segment
        if instruction.name == "dropout_forward"
    }
    segments: list[list[Instruction]] = []
    for segment in program.segments:
        segments.append([])
        for this in segment:
            last = segments[-1][-1] if segments[-1] else this
            if (last.name, this.name) == ("dropout_backward", "relu_backward"):
                dout, mask = last.inputs
                forward = dropouts[mask]
                if this.inputs == (last.outputs[0], forward.inputs[0]):
                    segments[-1].pop()
                    inputs, slope = (dout, forward.outputs[0]), 1 / (1 - last.settings["p"])
                    this = Instruction(
                        "relu_dropout_backward", inputs, this.outputs, {"slope": slope}
                    )
            segments[-1].append(this)
    return segments
