"""Shape rules, written as patterns: "... inputs" is any leading axes, then one called inputs."""

from __future__ import annotations

from typing import Any

from .symbol import Shape

LEADING, SAMPLES, WINDOW = "...", "samples", "the window"


def is_batched(pattern: str) -> bool:
    return pattern.startswith((LEADING, SAMPLES))


class Sizes:
    """What the axes' names stand for in one use of an op, and the operand that showed each."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.known: dict[str, tuple[Shape, str]] = {"1": ((1,), "")}
        if "window" in settings:  # it fixes the sizes of the images
            self.known |= {axis: ((n,), WINDOW) for axis, n in settings["window"]._asdict().items()}

    def learn(self, name: str, pattern: str, shape: Shape) -> None:
        """Raises if the operand's shape contradicts those before it."""
        axes = pattern.split()
        leading = len(shape) - len(axes) + 1 if LEADING in axes else 1
        if leading < 0 or (LEADING not in axes and len(axes) != len(shape)):
            if all(axis in self.known for axis in axes):
                raise ValueError(f"{name} must have shape {self.of(pattern)}, not {shape}")
            raise ValueError(f"{name} must have the axes ({', '.join(axes)}), not shape {shape}")
        found = dict(zip(axes, [shape[:leading], *zip(shape[leading:])], strict=False))
        for axis, sizes in found.items():
            self.known.setdefault(axis, (sizes, name))
        for axis, sizes in found.items():
            expected, source = self.known[axis]
            if sizes != expected:
                if axis == LEADING or source == WINDOW:
                    why = "like" if pattern == LEADING else "to fit"
                else:
                    why = f"with as many {axis} as"
                reason = f", {why} {source}" * bool(source)
                raise ValueError(f"{name} must have shape {self.of(pattern)}{reason}, not {shape}")

    def of(self, pattern: str) -> Shape:
        return tuple(size for axis in pattern.split() for size in self.known[axis][0])
