"""What the writer and the reader of model files agree on. docs/saving.md describes the format."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .. import initializers, layers, losses, optimizers, regularizers, schedules
from ..layers import Layer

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

ARRAY_TYPES = {"bool", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def is_built_in(value: Any) -> bool:
    return BUILT_IN.get(type(value).__name__) is type(value)


def placed(chain: Sequence[Layer], prefix: str = "layers") -> Iterator[tuple[str, Layer]]:
    """Every layer, with the path to it from the model: "layers.3.branches.1.0"."""
    for position, layer in enumerate(chain):
        place = f"{prefix}.{position}"
        yield place, layer
        for number, branch in enumerate(vars(layer).get("_branches", ())):
            yield from placed(branch, f"{place}.branches.{number}")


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
