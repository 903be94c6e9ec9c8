"""Whether the layers of a file fit together, and give the shape that it says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from .._checks import whole_number
from ..layers import Layer
from ..layers.chain import TRIAL_ROWS, plan_shapes
from ..model import Sequential
from ._layer_reader import read_shapes

MOST_ROWS = 2**50
# Recording a sequence takes time and memory with its length, which a small file can claim freely.
LONGEST_CHECKED = 256


class Form(NamedTuple):
    input_shape: Any
    output_shape: Any
    rows: int
    checked: bool


class TooLong(Exception):
    """The check has to wait until the model is given data of this length."""


def checked_form(
    model: Sequential, description: dict[str, Any], layers: dict[str, Layer], pickled: bool
) -> Form:
    shape = read_shapes("input_shape", description["input_shape"])
    rows = whole_number("rows", description.get("rows", TRIAL_ROWS))
    if not shape or rows > MOST_ROWS:
        raise ValueError(f"it cannot take {rows} rows of shape {shape}")
    saved = description.get("output_shape")
    saved = None if saved is None else read_shapes("output_shape", saved)
    if pickled and saved is not None:  # what a module reads may not be unpickled yet
        return Form(shape, saved, rows, not any(x._takes_sequences for x in layers.values()))
    try:
        with _without_building(layers.values()):
            output = plan_shapes(model.layers, shape, rows, model.dtype)
    except TooLong:
        output = None
    for place, layer in layers.items():
        if layer._parameters and not layer._built:
            raise ValueError(f"{place} has no input_shape, and so no weights")
    if output is None:
        return Form(shape, read_shapes("output_shape", description["output_shape"]), rows, False)
    if saved not in (None, output):
        raise ValueError(f"its layers give shape {output}, not {saved}")
    return Form(shape, output, rows, True)


@contextmanager
def _without_building(layers: Iterable[Layer]) -> Iterator[None]:
    """A user's `build` would wipe the state that it set up, and ours would allocate."""
    changed = [layer for layer in layers if layer._is_handwritten or layer._takes_sequences]
    for layer in changed:
        check = _require_recorded if layer._is_handwritten else _require_short
        vars(layer)["_prepare"] = partial(check, layer)
    try:
        yield
    finally:
        for layer in changed:
            del vars(layer)["_prepare"]


def _require_recorded(layer: Layer, shape: Any, *planning: Any) -> None:
    if shape != layer.input_shape:
        raise ValueError(f"it was saved for inputs of shape {layer.input_shape}")


def _require_short(layer: Layer, shape: Any, recording: Any, is_new: bool) -> None:
    if not layer._built:
        raise ValueError("it has no input_shape, and so no weights")
    if isinstance(shape, tuple) and max(shape[:1], default=0) > LONGEST_CHECKED:
        raise TooLong
    type(layer)._prepare(layer, shape, recording, is_new)
