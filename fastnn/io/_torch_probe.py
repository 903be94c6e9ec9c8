"""Runs a model and a PyTorch module on the same rows, to see that they are the same function.

Reading a module's parts cannot tell: hooks, `__call__` and in-place operations change what it does.
Both sides run as float64 copies, so that rounding hides nothing and the originals stay untouched.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from ..layers import Dropout
from ..layers.chain import walk
from ..model import Sequential
from ._exchange import probe_rows
from ._torch_modules import SOFTPLUS_THRESHOLD

nn = torch.nn

TOLERANCE = 1e-9
Function = Callable[[np.ndarray], np.ndarray]


def require_same_function(model: Sequential, module: nn.Module) -> None:
    ours = Sequential(copy.deepcopy(model.layers), seed=0, dtype="float64", backend=model.backend)
    for layer in walk(ours.layers):
        if isinstance(layer, Dropout):
            layer.p = 0  # the two would draw different masks
    ours.build(model.input_shape)
    theirs, x = _double_copy(module), probe_rows(model)
    name = type(module).__name__
    for training in (False, True):
        try:
            out = _run(theirs, x, training)
        except Exception as error:
            raise ValueError(f"cannot convert: {name} fails on float64 rows: {error}") from error
        if not _agrees(partial(ours.forward, training=training), x, out):
            raise ValueError(
                f"cannot convert: in {'training' if training else 'eval'} mode, PyTorch's {name} "
                "gives other outputs than its layers do in fastnn. Remove what changes them: a "
                "__call__ of your own, a global hook, or inplace=True at the start of a branch"
            )


def _double_copy(module: Any) -> Any:
    """Not a deep copy, which fails on much that people keep on a module, such as the last loss."""
    twin = copy.copy(module)
    twin._parameters = {name: _double(tensor) for name, tensor in module._parameters.items()}
    twin._buffers = {name: _double(tensor) for name, tensor in module._buffers.items()}
    twin._modules = {name: _double_copy(part) for name, part in module._modules.items()}
    if type(twin) is nn.Softplus and twin.threshold >= 20:  # a shortcut that is off by 2e-9
        twin.threshold = SOFTPLUS_THRESHOLD
    return twin


def _double(tensor: torch.Tensor | None) -> torch.Tensor | None:
    if tensor is None:
        return None
    dtype = torch.float64 if tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to("cpu", dtype, copy=True).requires_grad_(tensor.requires_grad)


def _run(module: nn.Module, x: np.ndarray, training: bool) -> np.ndarray:
    """Takes and returns images channels last."""
    for part in module.modules():
        is_frozen = (
            isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d) and not part.weight.requires_grad
        )
        part.training = training and not (is_frozen or isinstance(part, nn.Dropout))
    x = x.transpose(0, 3, 1, 2) if x.ndim == 4 else x
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        out = module(torch.from_numpy(x.copy())).numpy()
    return out.transpose(0, 2, 3, 1) if out.ndim == 4 else out


def _agrees(function: Function, x: np.ndarray, expected: np.ndarray) -> bool:
    out = function(x)
    if out.shape != expected.shape:
        return False
    if (error := _distance(out, expected)) <= TOLERANCE:
        return True
    if x.dtype.kind == "i":  # ids cannot be nudged
        return False
    # A deep network can blow rounding up. It then does the same to a tiny change of x.
    nudge = np.random.default_rng(0).normal(1, 1e-12, x.shape)
    return error <= 10 * _distance(out, function(x * nudge))


def _distance(out: np.ndarray, other: np.ndarray) -> float:
    """The largest difference, relative to the size of its row."""
    out, other = out.reshape(len(out), -1), other.reshape(len(out), -1)
    return float(np.max(np.abs(out - other) / (1 + np.abs(out).max(axis=1, keepdims=True))))
