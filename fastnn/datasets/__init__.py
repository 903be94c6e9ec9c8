"""Data to learn on: toy problems whose true function is known, the digits, and IDX files."""

from ._idx import read_idx
from ._images import Split, load_digits, load_idx
from ._toy import Circles, Friedman, Linear, Moons, Problem, Sine, Spirals, Xor

__all__ = [
    "Circles",
    "Friedman",
    "Linear",
    "Moons",
    "Problem",
    "Sine",
    "Spirals",
    "Split",
    "Xor",
    "load_digits",
    "load_idx",
    "read_idx",
]
