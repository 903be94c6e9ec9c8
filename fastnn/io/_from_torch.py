"""Conversion from PyTorch. Modules are matched by exact type, as a subclass may compute anything.

PyTorch flattens images in another order. So after a `Flatten`, the weights of every module up to
and including the next `Linear` have their columns reordered.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .. import layers as ours
from .._checks import pair, whole_number
from .._data.reading import looks_channels_first
from .._graph.symbol import Shape
from ..layers.chain import plan_shapes, walk
from ..model import Sequential
from . import _torch_modules as extra
from ._exchange import channels_first_order, is_image
from ._torch_probe import require_same_function

nn = torch.nn

_PADDING = (nn.ZeroPad2d, nn.ConstantPad2d)
_SLIDING = (nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d)
_NORMS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.LayerNorm,
    extra.CentredBatchNorm,
    extra.ChannelLayerNorm,
)
_FOR_FLAT_ROWS = (nn.Linear, nn.BatchNorm1d, nn.LayerNorm, extra.CentredBatchNorm)
_FOR_IMAGES = (
    *_PADDING,
    *_SLIDING,
    nn.AdaptiveAvgPool2d,
    nn.BatchNorm2d,
    extra.ChannelLayerNorm,
    extra.ChannelLinear,
    extra.FlattenChannelsLast,
)
_FLATTENING = (nn.Flatten, extra.FlattenChannelsLast)
_RESHAPING = (nn.Unflatten, extra.Reshape)
# Options that fastnn's layers lack, with the values at which they change nothing.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "groups": (1,),
    "dilation": (1, (1, 1), [1, 1]),
    "padding_mode": ("zeros",),
    "ceil_mode": (False,),
    "return_indices": (False,),
    "divisor_override": (None,),
    "affine": (True,),
    "elementwise_affine": (True,),
    "track_running_stats": (True,),
    "approximate": ("none",),
    "start_dim": (1,),
    "end_dim": (-1,),
    "beta": (1,),
    "padding_idx": (None,),
    "max_norm": (None,),
    "scale_grad_by_freq": (False,),
}


def convert(module: Any, input_shape: Shape | None, seed: int | None, backend: str) -> Sequential:
    if not isinstance(module, nn.Module):
        raise TypeError(f"from_torch takes a torch.nn.Sequential, not {type(module).__name__}")
    shape = _input_shape(module, input_shape)
    converter = _Converter()
    layers = converter.chain(module, shape)
    if any(isinstance(x, ours.Embedding) and x is not layers[0] for x in walk(layers)):
        raise ValueError("cannot convert an Embedding that is not the first module")
    is_double = any(tensor.dtype == torch.float64 for tensor in module.parameters())
    model = Sequential(
        layers, seed=seed, dtype="float64" if is_double else "float32", backend=backend
    )
    model.build(shape)
    for layer, name, array in converter.weights:
        setattr(layer, name, array)
    require_same_function(model, module)
    return model


def _input_shape(module: nn.Module, given: Any) -> Shape:
    if given is not None:
        sizes = given if isinstance(given, tuple | list) else (given,)
        shape = tuple(whole_number("each size in input_shape", size) for size in sizes)
        if looks_channels_first(shape, True):
            raise ValueError(f"input_shape must be (height, width, channels), not {shape}")
        return shape
    for part in _steps(module):
        if type(part) in _FOR_FLAT_ROWS and part.weight is not None:
            return (part.weight.shape[-1],)
        if type(part) in (*_FOR_IMAGES, *_RESHAPING, nn.Embedding) or list(part.children()):
            _require_known(part)
            break
    raise ValueError("give input_shape, the shape of one row: for images (height, width, channels)")


def _steps(module: nn.Module) -> Iterator[Any]:
    """The modules in the order in which they run."""
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise ValueError(f"cannot convert {type(module).__name__}: a hook may change its output")
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for part in module:
            yield from _steps(part)
    elif type(module) is not nn.Identity:
        yield module


def _require_known(module: Any) -> None:
    kind = type(module)
    others = (*_RESHAPING, nn.Linear, nn.Embedding, nn.Dropout, extra.Concat, extra.Residual)
    if kind in (nn.Softmax, nn.LogSoftmax):
        raise ValueError(f"leave out {kind.__name__}: fastnn's losses and predict_proba apply it")
    if kind not in (*_FOR_IMAGES, *_NORMS, *_FLATTENING, *extra.ACTIVATIONS, *others):
        raise ValueError(
            f"fastnn has no layer like {kind.__name__}. Only a torch.nn.Sequential of PyTorch's "
            "dense, embedding, convolution, pooling, normalization, dropout, reshaping and "
            "activation modules converts"
        )
    for option, neutral in _NEUTRAL.items():
        if (value := getattr(module, option, neutral[0])) not in neutral:
            raise ValueError(f"fastnn has no {option}={value!r}")


class _Converter:
    def __init__(self) -> None:
        self.weights: list[tuple[ours.Layer, str, np.ndarray]] = []
        self.copied: set[int] = set()

    def chain(self, sequence: nn.Module, shape: Shape) -> list[ours.Layer]:
        layers: list[ours.Layer] = []
        modules, order = list(_steps(sequence)), None
        for before, module, after in zip(
            [None, *modules], modules, [*modules[1:], None], strict=False
        ):
            try:
                _require_known(module)
                if type(module) in _FOR_IMAGES and not is_image(shape):
                    raise ValueError(
                        "it needs images, and input_shape as (height, width, channels)"
                    )
                if type(module) in _PADDING:
                    if type(after) not in _SLIDING:
                        raise ValueError("padding converts only just before convolution or pooling")
                    continue
                if type(module) is nn.Flatten and layers and _is_global(layers[-1], before):
                    continue
                if order is not None and type(module) in (extra.Concat, extra.Residual):
                    raise ValueError("branches cannot follow the Flatten of an image")
                if order is not None and type(module) in _RESHAPING:
                    raise ValueError("it cannot follow the Flatten of an image")
                if type(module) is nn.Linear and is_image(shape):
                    raise ValueError("it needs flat rows: an image's last axis differs here")
                layer = self._layer(module, shape, before, after)
                out = plan_shapes([layer], shape)
                self._take_weights(module, layer, order)
            except ValueError as error:
                shown = type(module).__name__ if list(module.children()) else repr(module)
                cause = error.__cause__ or error  # without the position that plan_shapes adds
                raise ValueError(
                    f"cannot convert {shown} on rows of shape {shape}: {cause}"
                ) from None
            if type(module) is nn.Linear:
                order = None
            elif type(module) is nn.Flatten and is_image(shape):
                order = channels_first_order(shape)
            layers.append(layer)
            shape = out
        if order is not None:
            raise ValueError(
                "no Linear follows the last Flatten, so the output's columns would come in another "
                "order than PyTorch's. Convert the modules before the Flatten"
            )
        return layers

    def _layer(self, module: Any, shape: Shape, before: Any, after: Any) -> ours.Layer:
        kind = type(module)
        if activation := extra.ACTIVATIONS.get(kind):
            names = extra.setting_names(activation)
            return activation(**{name: getattr(module, theirs) for name, theirs in names})
        if kind in _FLATTENING:
            return ours.Flatten()
        if kind in _SLIDING:
            return _sliding(module, before if type(before) in _PADDING else None)
        if kind in _NORMS:
            return _normalization(module, shape)
        if kind is nn.AdaptiveAvgPool2d:
            return _adaptive_pool(module, shape, type(after) is nn.Flatten)
        if kind in _RESHAPING:
            return ours.Reshape(
                module.shape if kind is extra.Reshape else _unflattened(module, shape)
            )
        if kind is nn.Embedding:
            if len(shape) > 1:
                raise ValueError("it converts only for flat rows of ids")
            return ours.Embedding(module.num_embeddings, module.embedding_dim)
        if kind in (nn.Linear, extra.ChannelLinear):
            return ours.Dense(module.out_features, bias=module.bias is not None)
        if kind is nn.Dropout:
            return ours.Dropout(module.p)
        for branch in module:  # the probe runs without dropout, so it would miss this
            first = next((m for m in _steps(branch) if type(m) is not nn.Flatten), None)
            if type(first) is nn.Dropout and first.inplace and first.p > 0:
                raise ValueError("its Dropout overwrites the branches' input; set inplace=False")
        branches = [self.chain(branch, shape) for branch in module]
        if kind is extra.Concat:
            return ours.Concat(branches)
        return ours.Residual(branches[0], shortcut=branches[1])

    def _take_weights(self, module: Any, layer: ours.Layer, order: np.ndarray | None) -> None:
        for name, parameter in layer._parameters.items():
            tensor = getattr(module, extra.ARRAY_NAMES[name])
            if tensor is None or tensor.is_complex() or tensor.is_meta:
                raise ValueError(f"it has no real numbers as its {extra.ARRAY_NAMES[name]}")
            if id(tensor) in self.copied:
                raise ValueError("its weights are used twice, and fastnn's layers share none")
            self.copied.add(id(tensor))
            array = tensor.detach().cpu().double().numpy()
            array = array.transpose(0, 2, 3, 1) if array.ndim == 4 else array
            if array.shape != parameter.shape:
                raise ValueError(
                    f"it is for {array.shape[-1]} columns or channels. Check input_shape, which "
                    "for images is (height, width, channels)"
                )
            if order is not None and name != "b":
                array = array[..., np.argsort(order)]
            self.weights.append((layer, name, array))
        learning = {tensor.requires_grad for tensor in module.parameters(recurse=False)}
        if len(learning) > 1:
            raise ValueError("only some of its parameters are frozen")
        if learning == {False}:
            layer.trainable = False


def _is_global(layer: ours.Layer, module: Any) -> bool:
    """GlobalAvgPool2D stands for two modules: the pool and the Flatten after it."""
    return isinstance(layer, ours.GlobalAvgPool2D) and type(module) is nn.AdaptiveAvgPool2d


def _unflattened(module: Any, shape: Shape) -> Shape:
    sizes = tuple(module.unflattened_size)
    if len(shape) > 1 or module.dim not in (1, -1) or is_image(sizes):
        raise ValueError("it converts only from flat rows, and not to images, whose order differs")
    return sizes


def _adaptive_pool(module: Any, shape: Shape, flattened: bool) -> ours.Layer:
    size = module.output_size
    wanted = size if isinstance(size, tuple | list) else (size, size)
    height, width = (out or full for out, full in zip(wanted, shape[:2], strict=True))
    if (height, width) == (1, 1) and flattened:
        return ours.GlobalAvgPool2D()
    if shape[0] % height or shape[1] % width:
        raise ValueError("its windows would not all be of one size")
    return ours.AvgPool2D((shape[0] // height, shape[1] // width))


def _normalization(module: Any, shape: Shape) -> ours.Layer:
    if isinstance(module, nn.LayerNorm):
        if len(module.normalized_shape) > 1 or (is_image(shape) and type(module) is nn.LayerNorm):
            raise ValueError("fastnn's LayerNorm is over a row, or over one pixel's channels")
        return ours.LayerNorm(eps=module.eps)
    if type(module) is nn.BatchNorm1d and len(shape) != 1:
        raise ValueError("it converts only for flat rows")
    if module.momentum is None:
        raise ValueError("fastnn has no momentum=None; see recompute_batch_norm")
    return ours.BatchNorm(eps=module.eps, update_rate=module.momentum)


def _sliding(module: Any, pad: Any) -> ours.Layer:
    """`pad` is the padding module just before this one, if any."""
    kind, size = type(module), pair("kernel_size", module.kernel_size)
    own = module.padding
    padding = own if isinstance(own, str) else pair("padding", own, least=0)
    is_padded = padding not in ("valid", (0, 0))
    if is_padded and not getattr(module, "count_include_pad", True):
        raise ValueError("fastnn has no count_include_pad=False")
    if pad is not None:
        left, right, top, bottom = pad.padding
        same = ((size[0] - 1) // 2, size[0] // 2, (size[1] - 1) // 2, size[1] // 2)
        if is_padded or pad.value != (-math.inf if kind is nn.MaxPool2d else 0):
            raise ValueError(f"fastnn cannot pad like the {pad!r} before it")
        if (top, left) != (bottom, right) and (top, bottom, left, right) != same:
            raise ValueError(f'the {pad!r} before it is neither even nor as in "same"')
        padding = (top, left) if (top, left) == (bottom, right) else "same"
    options: dict[str, Any] = {"stride": module.stride, "padding": padding}
    if kind is nn.Conv2d:
        return ours.Conv2D(module.out_channels, size, bias=module.bias is not None, **options)
    return (ours.MaxPool2D if kind is nn.MaxPool2d else ours.AvgPool2D)(size, **options)
