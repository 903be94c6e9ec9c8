"""Conversion to PyTorch, which takes images channels first.

It flattens them in another order, too. So after a `Flatten`, the weights of every layer up to and
including the next `Dense` have their columns reordered.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .. import layers as ours
from .._graph.symbol import Shape
from .._ops.normalization import is_far_from_zero
from ..layers.branches import Branching
from ..layers.pooling import Pooling
from ..model import Sequential
from . import _torch_modules as extra
from ._exchange import channels_first_order, is_image, require_convertible, written_in_numpy
from ._format import placed
from ._torch_probe import require_same_function

nn = torch.nn


def to_torch(model: Sequential) -> nn.Sequential:
    require_convertible(model, "PyTorch")
    for place, layer in placed(model.layers).items():
        if layer._is_handwritten:
            raise written_in_numpy(place, layer, "PyTorch")
        if isinstance(layer, ours.Module):
            raise ValueError(
                f"cannot convert {place} to PyTorch: {type(layer).__name__} is a module, which has "
                "no counterpart there. To predict without fastnn, use to_onnx"
            )
        if isinstance(layer, ours.Embedding) and layer is not model.layers[0]:
            raise ValueError(
                f"cannot convert {place} to PyTorch: its Embedding takes integers, so it converts "
                "only as the first layer"
            )
    with torch.random.fork_rng(devices=[]):  # new modules draw weights from the caller's stream
        module = _chain(model.layers).to(getattr(torch, model.dtype.name)).eval()
    require_same_function(model, module)
    return module


def _chain(chain: Sequence[ours.Layer]) -> nn.Sequential:
    modules: list[nn.Module] = []
    order = None
    for position, layer in enumerate(chain):
        new = _modules(layer)
        _copy_weights(layer, new[-1], order)
        if isinstance(layer, ours.Dense):
            order = None
        elif isinstance(layer, ours.Flatten) and is_image(_input_of(layer)):
            order = channels_first_order(_input_of(layer))
            if order is not None and not _reaches_dense(chain[position:]):
                new, order = [extra.FlattenChannelsLast()], None
        modules += new
    return nn.Sequential(*modules)


def _input_of(layer: ours.Layer) -> Shape:
    assert layer.input_shape is not None
    return layer.input_shape


def _reaches_dense(chain: Sequence[ours.Layer]) -> bool:
    mixing = [layer for layer in chain if isinstance(layer, ours.Dense | ours.Reshape | Branching)]
    return bool(mixing) and isinstance(mixing[0], ours.Dense)


def _modules(layer: ours.Layer) -> list[nn.Module]:
    shape = _input_of(layer)
    match layer:
        case ours.Dense():
            linear = extra.ChannelLinear if is_image(shape) else nn.Linear
            return [linear(shape[-1], layer.units, layer.bias)]
        case ours.Embedding() if len(shape) == 1:
            return [nn.Embedding(layer.count, layer.width)]
        case ours.Reshape():
            return [extra.Reshape(layer.shape)]
        case ours.Softplus():
            return [nn.Softplus(threshold=extra.SOFTPLUS_THRESHOLD)]
        case ours.Conv2D():
            padding, window = _sliding(layer)
            return [*padding, nn.Conv2d(shape[2], layer.filters, bias=layer.bias, **window)]
        case ours.MaxPool2D():
            padding, window = _sliding(layer, fill=-math.inf)
            return [*padding, nn.MaxPool2d(**window)]
        case ours.AvgPool2D():
            padding, window = _sliding(layer)
            return [*padding, nn.AvgPool2d(**window)]
        case ours.GlobalAvgPool2D():
            return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        case ours.Flatten():
            return [nn.Flatten()]
        case ours.BatchNorm() if len(shape) in (1, 3):
            batch_norm = nn.BatchNorm2d if is_image(shape) else nn.BatchNorm1d
            is_far = is_far_from_zero(layer.running_mean, layer.running_var, layer.eps)
            kind = extra.CentredBatchNorm if is_far else batch_norm
            return [kind(shape[-1], layer.eps, layer.update_rate)]
        case ours.LayerNorm():
            layer_norm = extra.ChannelLayerNorm if is_image(shape) else nn.LayerNorm
            return [layer_norm(shape[-1], layer.eps)]
        case ours.Dropout():
            return [nn.Dropout(layer.p)]
        case ours.Concat():
            return [extra.Concat(map(_chain, layer.branches))]
        case ours.Residual():
            return [extra.Residual(map(_chain, layer.branches))]
    for counterpart, activation in extra.ACTIVATIONS.items():
        if isinstance(layer, activation):
            names = extra.setting_names(activation)
            return [counterpart(**{theirs: getattr(layer, name) for name, theirs in names})]
    raise ValueError(f"cannot convert {layer!r} on rows of shape {shape} to PyTorch")


def _sliding(layer: ours.Conv2D | Pooling, fill: float = 0.0) -> tuple[list[nn.Module], dict]:
    """A padding module if one is needed, and the options of the module that follows it."""
    window = layer._window(_input_of(layer))
    top, left = bottom, right = window.top, window.left
    if layer.padding == "same":
        bottom, right = window.size_y // 2, window.size_x // 2
    options: dict[str, Any] = {
        "kernel_size": (window.size_y, window.size_x),
        "stride": (window.stride_y, window.stride_x),
    }
    # PyTorch pads both sides alike, and its pooling by at most half a window.
    is_wide = isinstance(layer, Pooling) and (2 * top > window.size_y or 2 * left > window.size_x)
    if (top, left) != (bottom, right) or is_wide:
        return [nn.ConstantPad2d((left, right, top, bottom), fill)], options
    return [], options | {"padding": (top, left)}


def _copy_weights(layer: ours.Layer, module: nn.Module, order: np.ndarray | None) -> None:
    for name in layer._parameters:
        array = getattr(layer, name)
        if array.ndim == 4:
            array = array.transpose(0, 3, 1, 2)
        if order is not None and name != "b":
            array = array[..., order]
        getattr(module, extra.ARRAY_NAMES[name]).data = torch.from_numpy(np.array(array, order="C"))
    if layer._parameters:
        module.requires_grad_(layer.trainable)
