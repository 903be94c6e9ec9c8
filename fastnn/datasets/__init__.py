"""Data to learn on: toy problems whose true function is known, the digits, IDX files and text."""

from ._idx import read_idx
from ._images import Split, load_digits, load_idx
from ._text import load_text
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
    "load_text",
    "read_idx",
]
