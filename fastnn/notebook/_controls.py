"""The playground's controls, and the values that each allows."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

Settings = dict[str, Any]

USUAL_NOISE = {"moons": 0.2, "circles": 0.1, "xor": 0.4, "spirals": 0.04}
ACTIVATIONS = {"relu": "ReLU", "tanh": "Tanh", "sigmoid": "Sigmoid", "gelu": "GELU"}
OPTIMIZERS = {"sgd": "SGD({})", "momentum": "SGD({}, momentum=0.9)", "adam": "Adam({})"}


class Control(NamedTuple):
    """A number may also lie between the `choices`, which are where its slider stops."""

    group: str
    label: str
    default: Any
    choices: list
    hint: str
    restarts: bool = True  # or else training goes on with the new value
    most: int | None = None  # if that is beyond the slider's end

    def checked(self, name: str, value: Any) -> Any:
        """The value as a plain Python one. It is written into code, so nothing else may pass."""
        value = value.item() if isinstance(value, np.generic) else value
        kind = type(self.default)
        if kind in (str, bool):
            if type(value) is kind and value in self.choices:
                return value
            raise ValueError(f"{name} must be one of {self.choices}, not {value!r}")
        low, high = self.choices[0], self.most or self.choices[-1]
        is_number = isinstance(value, Integral if kind is int else Real)
        if is_number and not isinstance(value, bool) and low <= value <= high:
            return kind(value)
        wanted = "a whole number" if kind is int else "a number"
        raise ValueError(f"{name} must be {wanted} from {low} to {high}, not {value!r}")


NOISES = [0, 0.02, 0.04, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1]
ROWS = [20, 30, 50, 100, 200, 300, 500, 1000]
WIDTHS = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 64, 128]
RATES = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]
BATCHES = [2, 4, 8, 16, 32, 64, 128, 256, 1000]
PENALTIES = [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]
DROPOUTS = [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]

CONTROLS = {
    "data": Control("Data", "Problem", "spirals", list(USUAL_NOISE), "The shape of the classes"),
    "noise": Control("Data", "Noise", 0.04, NOISES, "How far points stray from that shape"),
    "rows": Control("Data", "Rows", 300, ROWS, "The number of training points"),
    "seed": Control("Data", "Seed", 0, list(range(21)), "Other points and weights", most=2**32),
    "depth": Control("Network", "Depth", 3, list(range(7)), "The number of hidden layers"),
    "width": Control("Network", "Width", 8, WIDTHS, "The units in each hidden layer"),
    "activation": Control("Network", "Activation", "relu", list(ACTIVATIONS), "Bends each unit"),
    "batch_norm": Control(
        "Network", "Batch norm", False, [False, True], "Normalizes each unit before its activation"
    ),
    "optimizer": Control(
        "Training", "Optimizer", "adam", list(OPTIMIZERS), "Turns gradients into steps", False
    ),
    "rate": Control("Training", "Rate", 0.01, RATES, "The learning rate", False),
    "batch_size": Control("Training", "Batch size", 32, BATCHES, "The rows in one step", False),
    "l1": Control("Regularization", "L1", 0.0, PENALTIES, "λ in the penalty (λ/n) Σ |W|", False),
    "l2": Control("Regularization", "L2", 0.0, PENALTIES, "λ in the penalty (λ/2n) Σ W²", False),
    "dropout": Control(
        "Regularization", "Dropout", 0.0, DROPOUTS, "The share of units left out of each step"
    ),
}
DEFAULTS = {name: control.default for name, control in CONTROLS.items()}


def changed(settings: Settings, changes: Settings) -> Settings:
    """New settings. Another problem brings its usual noise, as each has a scale of its own."""
    for name in changes.keys() - CONTROLS.keys():
        raise TypeError(f"the playground has no control {name!r}; it has {', '.join(CONTROLS)}")
    changes = {name: CONTROLS[name].checked(name, value) for name, value in changes.items()}
    if changes.get("data", settings["data"]) != settings["data"]:
        changes.setdefault("noise", USUAL_NOISE[changes["data"]])
    return settings | changes
