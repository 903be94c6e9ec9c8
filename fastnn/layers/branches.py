"""Layers that send one input through several lists of layers and join the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._checks import flag, whole_number
from .._graph.symbol import Symbol
from .._ops.moving import add, concatenate
from .activations import ReLU
from .base import Layer
from .built_in import BuiltIn
from .chain import as_layers
from .convolution import Conv2D
from .normalization import BatchNorm
from .pooling import AvgPool2D, MaxPool2D
from .recording import Recording

__all__ = ["Concat", "Inception", "Residual"]

Branch = Layer | Sequence[Layer]
DEEPEST = 64  # Python runs out of stack as it copies a model that is nested much deeper


class Branching(BuiltIn):
    """Freezing one of these freezes every layer inside it."""

    _branches: tuple[tuple[Layer, ...], ...] = ()

    def __init__(self, branches: Sequence[Branch], trainable: bool) -> None:
        lists = [[branch] if isinstance(branch, Layer) else list(branch) for branch in branches]
        inside = [layer for branch in lists for layer in branch]
        if _depth(inside) >= DEEPEST:
            raise ValueError(
                f"branches can be nested at most {DEEPEST} deep; list the blocks one after "
                "another instead: [Residual(...), Residual(...)]"
            )
        layers = iter(as_layers(inside))
        vars(self)["_branches"] = tuple(tuple(next(layers) for _ in branch) for branch in lists)
        if not flag("trainable", trainable):
            self.trainable = False

    @property
    def branches(self) -> tuple[tuple[Layer, ...], ...]:
        """The layers of each branch. An empty branch passes its input on."""
        return self._branches

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "trainable":
            for layer in self._sublayers():
                layer.trainable = value

    def _sublayers(self) -> tuple[Layer, ...]:
        return sum(self._branches, ())

    def _formula(self, x: Symbol, recording: Recording) -> Symbol:
        outputs: list[Any] = [recording.forward(b, recording.fork(x)) for b in self._branches]
        if any(isinstance(out, dict) for out in outputs):
            raise ValueError("a branch must end in one array, not in a dict")
        return self._joined(*outputs)

    def _joined(self, *outputs: Symbol) -> Symbol:
        raise NotImplementedError


def _depth(layers: Sequence[Any]) -> int:
    return max((1 + _depth(x._sublayers()) for x in layers if isinstance(x, Branching)), default=0)


class Concat(Branching):
    """Runs each branch on the input and joins their outputs along the last axis.

    `branches` is a list; each is a layer or a list of layers, and an empty list is the identity.
    """

    def __init__(self, branches: Sequence[Branch], *, trainable: bool = True) -> None:
        if not isinstance(branches, list | tuple) or not branches:
            raise TypeError("Concat takes a list of branches: Concat([[Dense(4), ReLU()], []])")
        super().__init__(branches, trainable)

    def __repr__(self) -> str:
        return f"Concat({[list(branch) for branch in self._branches]})"

    def _joined(self, *outputs: Symbol) -> Symbol:
        return concatenate(*outputs, axis=max(1, len(outputs[0].shape) - 1))


class Residual(Branching):
    """y = layers(x) + x. Where `layers` change the shape, `shortcut` must bring x to it too."""

    def __init__(self, layers: Branch, *, shortcut: Branch = (), trainable: bool = True) -> None:
        super().__init__([layers, shortcut], trainable)

    def __repr__(self) -> str:
        layers, shortcut = map(list, self._branches)
        return f"Residual({layers}, shortcut={shortcut})" if shortcut else f"Residual({layers})"

    def _joined(self, *outputs: Symbol) -> Symbol:
        main, shortcut = (out.shape[1:] for out in outputs)
        if main != shortcut:
            raise ValueError(
                f"cannot add shapes {main} and {shortcut}; give a `shortcut` that fits"
            )
        return add(*outputs)


def convolution_block(
    filters: int, size: int, stride: int = 1, batch_norm: bool = True
) -> list[Layer]:
    convolution = Conv2D(filters, size, stride=stride, bias=not batch_norm, init="he")
    return [convolution, BatchNorm(), ReLU()] if batch_norm else [convolution, ReLU()]


class Inception(Concat):
    """A module of BN-Inception (Ioffe and Szegedy, 2015): four branches, side by side.

    `single` filters of 1×1 (0 for no such branch); `three` = (reduce, filters) for 1×1 then 3×3;
    `double` = (reduce, filters) for 1×1 then two 3×3; and a 3×3 `pool` ("avg" or "max") with
    `projection` filters of 1×1 (0 for none). Every convolution is followed by batch norm, unless
    `batch_norm` is false, and ReLU.
    """

    def __init__(
        self,
        single: int,
        three: tuple[int, int],
        double: tuple[int, int],
        projection: int,
        *,
        pool: str = "avg",
        stride: int = 1,
        batch_norm: bool = True,
        trainable: bool = True,
    ) -> None:
        if pool not in ("avg", "max"):
            raise ValueError(f'pool must be "avg" or "max", not {pool!r}')

        def block(filters: int, size: int, stride: int = 1) -> list[Layer]:
            return convolution_block(filters, size, stride, flag("batch_norm", batch_norm))

        pooling = (AvgPool2D if pool == "avg" else MaxPool2D)(3, stride=stride, padding="same")
        branches = [
            *([block(single, 1, stride)] if whole_number("single", single, 0) else []),
            block(three[0], 1) + block(three[1], 3, stride),
            block(double[0], 1) + block(double[1], 3) + block(double[1], 3, stride),
            [pooling, *(block(projection, 1) if whole_number("projection", projection, 0) else [])],
        ]
        super().__init__(branches, trainable=trainable)
        widths = f"{single}, {tuple(three)}, {tuple(double)}, {projection}"
        options = f"pool={pool!r}, stride={stride}" + ("" if batch_norm else ", batch_norm=False")
        vars(self)["_description"] = f"Inception({widths}, {options})"

    def __repr__(self) -> str:
        return self._description
