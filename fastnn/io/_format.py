"""What the writer and the reader of model files agree on. docs/saving.md describes the format."""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .. import functional, initializers, layers, losses, optimizers, regularizers, schedules
from ..layers import Layer, Module

FORMAT_VERSION = 2
METADATA_KEY = "fastnn"  # the only one, as safetensors writes several in no fixed order

# The only classes that a file can name without the caller's help.
_MODULES = (initializers, layers, losses, optimizers, regularizers, schedules)
BUILT_IN: dict[str, type] = {
    name: getattr(module, name)
    for module in _MODULES
    for name in module.__all__
    if name not in ("Layer", "Loss", "Module", "Optimizer", "RowLoss")
}

# Likewise the only functions, such as a module keeps for its activation.
FUNCTIONS: dict[str, Any] = {f.__name__: f for f in vars(np).values() if isinstance(f, np.ufunc)}
FUNCTIONS |= {f: getattr(np, f) for f in ("max", "mean", "min", "sum", "float32", "float64")}
FUNCTIONS |= {name: getattr(functional, name) for name in functional.__all__}

ARRAY_TYPES = {"bool", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def is_built_in(value: Any) -> bool:
    return BUILT_IN.get(type(value).__name__) is type(value)


def placed(chain: Sequence[Layer]) -> dict[str, Layer]:
    """Every layer once, by the first path to it: "layers.3.branches.1.0.sublayers.norm"."""
    found: dict[int, tuple[str, Layer]] = {}

    def visit(prefix: str, layers: Any) -> None:
        for key, layer in layers:
            if id(layer) not in found:
                found[id(layer)] = (place := f"{prefix}.{key}"), layer
                for number, branch in enumerate(vars(layer).get("_branches", ())):
                    visit(f"{place}.branches.{number}", enumerate(branch))
                if isinstance(layer, Module):
                    visit(f"{place}.sublayers", layer._named_sublayers().items())

    visit("layers", enumerate(chain))
    return dict(found.values())


def checksum(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> int:
    rest = {key: value for key, value in description.items() if key != "checksum"}
    total = zlib.crc32(json.dumps(rest).encode())
    for _, array in sorted(arrays.items()):
        total = zlib.crc32(np.asarray(array, array.dtype.newbyteorder("<"), "C").data, total)
    return total


def require_sound(name: str, array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    if name.endswith(".running_var") and array.min() < 0:
        raise ValueError(f"{name} holds a negative variance")


@dataclass(frozen=True)
class MissingFunction:
    """Stands in for a rate, initializer, loss or metric that `load` was not given."""

    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"this needs your function {self.name!r}, and model files hold no code. Load the model "
            f"with custom={{{self.name!r}: the_function}}"
        )
