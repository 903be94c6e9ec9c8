"""Pickling and copying of models: the bytes of a model file, with users' objects beside them.

Every pickle names `fastnn.io._pickling.restore`, so that path and its arguments must never change.
"""

from __future__ import annotations

import json
from typing import Any

import safetensors.numpy

from ..layers import Flatten
from ..model import Sequential
from ._reader import ModelReader
from ._saving import read_description
from ._writer import serialize

_MODEL_FIELDS = set(vars(Sequential([Flatten()])))


def reduce(model: Sequential) -> tuple:
    """`deepcopy` shares the classes and functions among these arguments, so lambdas copy too."""
    state = state_of(model)
    return restore, (state["file"], state["named"], type(model)), state["added"] or None


def state_of(model: Sequential) -> dict[str, Any]:
    data, named = serialize(model, pickling=True)
    added = {name: value for name, value in vars(model).items() if name not in _MODEL_FIELDS}
    return {"file": data, "named": named, "added": added}


def set_state(model: Sequential, state: dict[str, Any]) -> None:
    if set(vars(model)) >= _MODEL_FIELDS:  # `restore` has read it; these are a subclass's own
        return vars(model).update(state)
    data = state["file"]
    arrays = safetensors.numpy.load(data)
    # safetensors offers the metadata only of files. Its header is JSON, after an 8-byte length.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    description = read_description(header.get("__metadata__"), "the pickled model")
    shapes = {name: array.shape for name, array in arrays.items()}
    reader = ModelReader(shapes, arrays.__getitem__, state["named"], pickled=True)
    vars(reader.read_into(model, description)).update(state["added"])


def restore(data: bytes, named: dict[str, Any], kind: type[Sequential] = Sequential) -> Sequential:
    model = kind.__new__(kind)
    set_state(model, {"file": data, "named": named, "added": {}})
    return model
