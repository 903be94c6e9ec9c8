"""The layers. Each file holds one concept, with its equations in the docstring."""

from .activations import GELU, LeakyReLU, ReLU, Sigmoid, SiLU, Tanh
from .base import Layer
from .branches import Concat, Inception, Residual
from .convolution import Conv2D
from .dense import Dense
from .dropout import Dropout
from .normalization import BatchNorm, LayerNorm
from .pooling import AvgPool2D, Flatten, GlobalAvgPool2D, MaxPool2D

__all__ = [
    "GELU",
    "AvgPool2D",
    "BatchNorm",
    "Concat",
    "Conv2D",
    "Dense",
    "Dropout",
    "Flatten",
    "GlobalAvgPool2D",
    "Inception",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "MaxPool2D",
    "ReLU",
    "Residual",
    "SiLU",
    "Sigmoid",
    "Tanh",
]
