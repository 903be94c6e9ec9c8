"""fastnn: train neural networks fast on a CPU, with every number in view."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _habits, kernels, reference
from ._config import show_config
from ._training import DivergenceError
from ._version import __version__
from .callbacks import Callback, EarlyStopping, ReduceLROnPlateau
from .history import History
from .initializers import He, LeCun, Normal, Xavier, Zeros
from .kernels._threads import get_num_threads, set_num_threads
from .layers import (
    GELU,
    AvgPool2D,
    BatchNorm,
    Concat,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    GlobalAvgPool2D,
    Inception,
    Layer,
    LayerNorm,
    LeakyReLU,
    MaxPool2D,
    ReLU,
    Residual,
    Sigmoid,
    SiLU,
    Tanh,
)
from .losses import MAE, MSE, BinaryCrossEntropy, CrossEntropy, Huber, Loss, Poisson
from .model import Sequential
from .optimizers import SGD, AdaGrad, Adam, Optimizer, RMSprop
from .regularizers import L1, L1L2, L2, MaxNorm
from .schedules import CosineDecay, ExponentialDecay, InverseTimeDecay, OneCycle, StepDecay

if _TYPE_CHECKING:
    from . import analysis, datasets, models, plot
    from .estimators import MLPClassifier, MLPRegressor, TabularClassifier, TabularRegressor
    from .inspection import ActivationMonitor, check_gradients
    from .io import Checkpoint, from_torch, load

__all__ = [
    "ActivationMonitor",
    "AdaGrad",
    "Adam",
    "AvgPool2D",
    "BatchNorm",
    "BinaryCrossEntropy",
    "Callback",
    "Checkpoint",
    "Concat",
    "Conv2D",
    "CosineDecay",
    "CrossEntropy",
    "Dense",
    "DivergenceError",
    "Dropout",
    "EarlyStopping",
    "ExponentialDecay",
    "Flatten",
    "GELU",
    "GlobalAvgPool2D",
    "He",
    "History",
    "Huber",
    "Inception",
    "InverseTimeDecay",
    "L1",
    "L1L2",
    "L2",
    "Layer",
    "LayerNorm",
    "LeCun",
    "LeakyReLU",
    "Loss",
    "MAE",
    "MLPClassifier",
    "MLPRegressor",
    "MSE",
    "MaxNorm",
    "MaxPool2D",
    "Normal",
    "OneCycle",
    "Optimizer",
    "Poisson",
    "RMSprop",
    "ReLU",
    "ReduceLROnPlateau",
    "Residual",
    "SGD",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "StepDecay",
    "TabularClassifier",
    "TabularRegressor",
    "Tanh",
    "Xavier",
    "Zeros",
    "check_gradients",
    "from_torch",
    "get_num_threads",
    "load",
    "set_num_threads",
    "show_config",
    "__version__",
    "analysis",
    "datasets",
    "kernels",
    "models",
    "plot",
    "reference",
]

# Imported on first use: scikit-learn alone takes ten times as long to import as fastnn.
_LAZY_MODULES = ("analysis", "datasets", "inspection", "models", "plot")
_LAZY_NAMES = {
    "MLPClassifier": "estimators",
    "MLPRegressor": "estimators",
    "TabularClassifier": "estimators",
    "TabularRegressor": "estimators",
    "load": "io",
    "from_torch": "io",
    "Checkpoint": "io",
    "check_gradients": "inspection",
    "ActivationMonitor": "inspection",
}


def __getattr__(name: str) -> object:
    if name in _LAZY_MODULES:
        return _import_module(f"{__name__}.{name}")
    if name in _LAZY_NAMES:
        return getattr(_import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    raise _habits.no_such_attribute(f"module {__name__!r}", name, _habits.NAMES)


def __dir__() -> list[str]:
    return __all__
