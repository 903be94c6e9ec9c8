"""`model.save` and `fastnn.load`."""

from __future__ import annotations

import copy
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from .._checks import whole_number
from .._version import __version__
from ..layers.handwritten import call_forward, checked_result
from ..losses import RowLoss
from ..model import Sequential
from ._estimator_files import read_estimator
from ._files import FilePath, write_whole
from ._format import FORMAT_VERSION, METADATA_KEY, placed
from ._reader import ModelReader
from ._value_reader import ValueReader
from ._value_writer import ValueWriter
from ._writer import serialize

LARGEST_TRIAL = 2**20  # numbers in a row that is made up to try a user's layer


def save(model: Sequential, path: FilePath) -> None:
    write_whole(path, serialize(model, pickling=False)[0])


def load(path: FilePath, *, custom: Iterable[Any] | Mapping[str, Any] = ()) -> Any:
    """Reads a file from the `save` of a model or a tabular estimator.

    A model's training then goes on exactly as if it had never stopped.

    The file holds no code, so pass your own classes and functions as `custom`: a list, or a dict
    by saved name. A lambda is saved under its place, such as "optimizer.lr". Classes are required.
    A function that is a rate, initializer, loss or metric may be left out; using it then raises.

    A truncated, foreign, inconsistent or newer file raises `ValueError`.
    """
    named = _by_name(custom)
    with open(path, "rb"):  # for Python's errors about a missing file or a folder
        pass
    try:
        opened = safe_open(os.fspath(path), framework="np")
    except SafetensorError as error:
        raise ValueError(
            f"{path} is not a fastnn model, or only part of one: it is no whole safetensors file "
            f"({error})"
        ) from None
    with opened as file:
        description, names = read_description(file.metadata(), str(path)), file.keys()
        with _blaming(str(path)):
            if "estimator" in description:
                return read_estimator(description, {n: file.get_tensor(n) for n in names})
            missing = [str(name) for name in description["custom"] if name not in named]
        if missing:
            raise ValueError(_how_to_pass(missing, path))
        with _blaming(str(path)):
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
            reader = ModelReader(shapes, file.get_tensor, named, pickled=False)
            model = reader.read_into(Sequential.__new__(Sequential), description)
    _try_users_layers(model, path)
    return model


def last_recorded(path: FilePath, model: Sequential, quantity: str) -> float | None:
    """A quantity's last value in a file, if that holds this model's past, measured alike."""
    with suppress(OSError, SafetensorError, ValueError, LookupError, TypeError):
        with safe_open(os.fspath(path), framework="np") as file:
            saved = read_description(file.metadata(), str(path))
            values = saved["history"]["values"][quantity]
            value = ValueReader(file.get_tensor, {}).value(values, quantity)[-1]
            names = file.keys()
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
        rows = -1 if quantity.startswith("val_") else 0
        if (
            0 < saved["progress"]["steps"] <= model.steps
            and saved["seed"] == model.seed
            and _is_same_loss(saved["loss"], model.loss)
            and saved["history"]["measured_on"][rows] == model.history._measured_on[rows]
            and len(saved["layers"]) == len(model.layers)
            and all(
                shapes[f"{place}.{name}"] == parameter.shape
                for place, layer in placed(model.layers).items()
                for name, parameter in layer._parameters.items()
            )
        ):
            return float(value)
    return None


def _is_same_loss(saved: Any, loss: Any) -> bool:
    written = ValueWriter(pickling=True).setting(loss, "loss")
    if type(loss) is RowLoss:  # whichever layers it names
        return bool(saved["row_loss"] == written["row_loss"])
    return bool(saved == written)


def read_description(metadata: dict[str, str] | None, source: str) -> dict[str, Any]:
    if METADATA_KEY not in (metadata or {}):
        raise ValueError(
            f"{source} is a safetensors file, but not a fastnn model. For a PyTorch model, load it "
            "with PyTorch and use fastnn.from_torch"
        )
    with _blaming(source):
        description = json.loads((metadata or {})[METADATA_KEY])
        version = whole_number("format_version", description["format_version"])
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has the newer format version {version}, and fastnn {__version__} reads up "
            f"to version {FORMAT_VERSION}; upgrade fastnn"
        )
    return description


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    """JSON can hold any type in any place. Whatever that trips over is the file's fault."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        SafetensorError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} is damaged or inconsistent: {cause}") from error


def _by_name(custom: Any) -> dict[str, Any]:
    if isinstance(custom, Mapping):
        return dict(custom)
    named: dict[str, Any] = {}
    for thing in [custom] if callable(custom) or not isinstance(custom, Iterable) else custom:
        name = getattr(thing, "__name__", "")
        if not name.isidentifier():
            raise TypeError(
                f"custom must list classes and named functions, not {thing!r}. Give a lambda in a "
                "dict, by its place: custom={'optimizer.lr': rate}"
            )
        if named.setdefault(name, thing) is not thing:
            raise ValueError(f"custom has two objects named {name}; give them in a dict")
    return named


def _how_to_pass(missing: list[str], path: FilePath) -> str:
    if all(map(str.isidentifier, missing)):
        example = f"[{', '.join(missing)}]"
    else:
        example = "{" + ", ".join(f"{name!r}: ..." for name in missing) + "}"
    return (
        f"{path} uses your own {', '.join(missing)}, and model files hold no code. "
        f"Use load(path, custom={example})"
    )


def _try_users_layers(model: Sequential, path: FilePath) -> None:
    """A class may have been edited since the file was written; say so now, not in mid-training."""
    for place, layer in placed(model.layers).items():
        shape = layer.input_shape
        if not layer._is_handwritten or shape is None or math.prod(shape) > LARGEST_TRIAL:
            continue
        try:
            with np.errstate(all="ignore"):  # on a copy, because `forward` keeps state
                zeros = np.zeros((2, *shape), model.dtype)
                out = call_forward(copy.deepcopy(layer), zeros, False, 0)
            checked_result(layer, "forward", out, (2, *(layer.output_shape or ())))
        except Exception as error:
            raise ValueError(
                f"the class {type(layer).__name__} does not work with what {path} holds for "
                f"{place}: {error}"
            ) from error
