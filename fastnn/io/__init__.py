"""Saving, loading and exchange. The model's `save`, `to_onnx` and `to_torch` are written here."""

from __future__ import annotations

from typing import Any

from ..model import Sequential
from ._checkpoint import Checkpoint
from ._saving import load

__all__ = ["Checkpoint", "from_torch", "load"]


def from_torch(
    module: Any,
    input_shape: tuple[int, ...] | None = None,
    *,
    seed: int | None = None,
    backend: str = "native",
) -> Sequential:
    """A model with the layers of a `torch.nn.Sequential` and a copy of its weights.

    Image networks need `input_shape`, as (height, width, channels). The new model takes images
    channels last, where the module took them channels first. It is float64 if the module is, and
    float32 otherwise. Whatever has no exact counterpart raises `ValueError`.
    """
    from ._from_torch import convert  # imports PyTorch, which loading a file must not need

    return convert(module, input_shape, seed, backend)
