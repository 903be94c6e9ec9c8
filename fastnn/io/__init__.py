"""Saving, loading and exchange. The model's `save`, `to_onnx` and `to_torch` are written here."""

from ._checkpoint import Checkpoint
from ._saving import load

__all__ = ["Checkpoint", "load"]
