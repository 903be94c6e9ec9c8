"""BN-Inception in PyTorch, channels last."""

import torch
from torch import nn

# Filters of the 1x1 branch, (reduce, 3x3), (reduce, two 3x3), the pool and its projection.
# A module without a 1x1 branch halves the image.
MODULES = [
    (64, (64, 64), (64, 96), nn.AvgPool2d, 32),
    (64, (64, 96), (64, 96), nn.AvgPool2d, 64),
    (0, (128, 160), (64, 96), nn.MaxPool2d, 0),
    (224, (64, 96), (96, 128), nn.AvgPool2d, 128),
    (192, (96, 128), (96, 128), nn.AvgPool2d, 128),
    (160, (128, 160), (128, 160), nn.AvgPool2d, 96),
    (96, (128, 192), (160, 192), nn.AvgPool2d, 96),
    (0, (128, 192), (192, 256), nn.MaxPool2d, 0),
    (352, (192, 320), (160, 224), nn.AvgPool2d, 128),
    (352, (192, 320), (192, 224), nn.MaxPool2d, 128),
]


def _block(channels: int, filters: int, size: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))


class Inception(nn.Module):
    def __init__(self, channels, direct, single, double, pool, projection) -> None:
        super().__init__()
        stride = 1 if direct else 2
        self.branches = nn.ModuleList([_block(channels, direct, 1)] if direct else [])
        self.branches += [
            _block(channels, single[0], 1) + _block(*single, 3, stride),
            _block(channels, double[0], 1)
            + _block(*double, 3)
            + _block(double[1], double[1], 3, stride),
            nn.Sequential(pool(3, stride, 1), *(_block(channels, projection, 1) if direct else [])),
        ]
        self.channels = direct + single[1] + double[1] + (projection or channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=1)


def bn_inception(classes: int) -> nn.Module:
    layers = [_block(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    layers += [_block(64, 64, 1), _block(64, 192, 3), nn.MaxPool2d(3, 2, 1)]
    channels = 192
    for module in MODULES:
        layers.append(Inception(channels, *module))
        channels = layers[-1].channels
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)
