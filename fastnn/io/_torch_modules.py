"""The few layers that `torch.nn` lacks. A module pickled by `torch.save` names this file."""

from __future__ import annotations

import torch
from torch import Tensor, nn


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


class FlattenChannelsLast(nn.Module):
    """Flattens images in fastnn's order, with the channels of a pixel side by side."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


# Our names for the arrays of a layer, and PyTorch's.
ARRAY_NAMES = {
    "W": "weight",
    "b": "bias",
    "gamma": "weight",
    "beta": "bias",
    "running_mean": "running_mean",
    "running_var": "running_var",
}
