"""The few layers that `torch.nn` lacks, and its names for ours.

A module pickled by `torch.save` names this file.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..layers import activations


class Concat(nn.ModuleList):
    """Runs each branch on the input, and joins the channels or columns."""

    def forward(self, x: Tensor) -> Tensor:
        parts = [branch(x) for branch in self]
        return torch.cat(parts, dim=1 if parts[0].ndim == 4 else -1)


class Residual(nn.ModuleList):
    """The sum of two branches."""

    def forward(self, x: Tensor) -> Tensor:
        return self[0](x) + self[1](x)


class ChannelLayerNorm(nn.LayerNorm):
    """Layer norm over each pixel's channels."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ChannelLinear(nn.Linear):
    """A dense layer on each pixel's channels."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Reshape(nn.Module):
    """Reshapes each sample in fastnn's order. Images come and go channels first."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        x = (x.permute(0, 2, 3, 1) if x.ndim == 4 else x).reshape(len(x), *self.shape)
        return x.permute(0, 3, 1, 2) if x.ndim == 4 else x


class CentredBatchNorm(nn.BatchNorm1d):
    """Batch norm for rows or images that subtracts the running mean first, to keep its digits."""

    def forward(self, x: Tensor) -> Tensor:
        assert self.running_mean is not None and self.momentum is not None
        centred = x - self.running_mean.view(-1, *[1] * (x.ndim - 2))
        drift = torch.zeros_like(self.running_mean)  # the running mean of `centred`
        arrays = drift, self.running_var, self.weight, self.bias
        out = nn.functional.batch_norm(centred, *arrays, self.training, self.momentum, self.eps)
        if self.training:
            self.running_mean += drift
        return out


class FlattenChannelsLast(nn.Module):
    """Flattens images in fastnn's order, with the channels of a pixel side by side."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


SOFTPLUS_THRESHOLD = 40  # above it PyTorch returns x, which is then right even in float64

# Our names for the arrays of a layer, and PyTorch's.
ARRAY_NAMES = {
    "W": "weight",
    "b": "bias",
    "gamma": "weight",
    "beta": "bias",
    "running_mean": "running_mean",
    "running_var": "running_var",
}

# PyTorch's class for each activation that it has by the same name, and ours.
ACTIVATIONS = {
    getattr(nn, kind.__name__): kind
    for kind in activations.ACTIVATIONS.values()
    if hasattr(nn, kind.__name__)
}


def setting_names(kind: type[activations.Activation]) -> list[tuple[str, str]]:
    """Our name and PyTorch's, for each setting of an activation."""
    return [(name, {"slope": "negative_slope"}.get(name, name)) for name in kind._setting_names()]
