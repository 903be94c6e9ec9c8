"""Pickling and copying of models."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..model import Sequential


def _state_of(model: Sequential) -> dict[str, Any]:
    names = ("_loss", "_optimizer", "_regularizer", "_metrics", "_history")
    state = {name: getattr(model, name) for name in names}
    state["settings"] = dict(seed=model.seed, dtype=model.dtype.name, backend=model.backend)
    state |= {"layers": model.layers, "input_shape": model.input_shape}
    if model.input_shape:
        store = model._network.store
        state["progress"] = vars(store.progress).copy()
        state["moments"] = [
            [np.array(p.within(flat).array) for p in store.parameters] for flat in store.moments
        ]
    return state


def _restore(state: dict[str, Any]) -> Sequential:
    model = Sequential(state["layers"], **state["settings"])
    vars(model).update({name: value for name, value in state.items() if name.startswith("_")})
    if state["input_shape"]:
        store = model.build(state["input_shape"])._network.store
        store.start_moments(len(state["moments"]))
        vars(store.progress).update(state["progress"])
        for flat, arrays in zip(store.moments, state["moments"], strict=True):
            for parameter, array in zip(store.parameters, arrays, strict=True):
                parameter.within(flat).array[...] = array  # type: ignore[index]
    return model


def reduce(model: Sequential) -> tuple:
    return _restore, (_state_of(model),)
