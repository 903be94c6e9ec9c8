"""fastnn: train neural networks fast on a CPU, with every number in view."""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _habits, layers, reference
from ._compiler.threads import get_num_threads, set_num_threads
from ._config import show_config
from ._tensors.differentiation import grad, value_and_grad
from ._tensors.tensor import Tensor
from ._train.trainer import DivergenceError
from ._version import __version__
from .callbacks import Callback, EarlyStopping, ReduceLROnPlateau
from .history import History
from .initializers import He, LeCun, Normal, Xavier, Zeros
from .layers import *
from .losses import MAE, MSE, BinaryCrossEntropy, CrossEntropy, Huber, Loss, Poisson, RowLoss
from .model import Sequential
from .optimizers import SGD, AdaGrad, Adam, Optimizer, RMSprop
from .regularizers import L1, L1L2, L2, MaxNorm

if _TYPE_CHECKING:
    from . import analysis, datasets, exercises, functional, kernels, models, plot
    from ._many import fit_many
    from .estimators import MLPClassifier, MLPRegressor, TabularClassifier, TabularRegressor
    from .inspection import ActivationMonitor, check_gradients
    from .io import Checkpoint, from_torch, load
    from .notebook import LiveCurves, playground
    from .schedules import CosineDecay, ExponentialDecay, InverseTimeDecay, OneCycle, StepDecay

__all__ = [
    "ActivationMonitor",
    "AdaGrad",
    "Adam",
    "BinaryCrossEntropy",
    "Callback",
    "Checkpoint",
    "CosineDecay",
    "CrossEntropy",
    "DivergenceError",
    "EarlyStopping",
    "ExponentialDecay",
    "He",
    "History",
    "Huber",
    "InverseTimeDecay",
    "L1",
    "L1L2",
    "L2",
    "LeCun",
    "LiveCurves",
    "Loss",
    "MAE",
    "MLPClassifier",
    "MLPRegressor",
    "MSE",
    "MaxNorm",
    "Normal",
    "OneCycle",
    "Optimizer",
    "Poisson",
    "RMSprop",
    "ReduceLROnPlateau",
    "RowLoss",
    "SGD",
    "Sequential",
    "StepDecay",
    "TabularClassifier",
    "TabularRegressor",
    "Tensor",
    "Xavier",
    "Zeros",
    "check_gradients",
    "fit_many",
    "from_torch",
    "get_num_threads",
    "grad",
    "load",
    "playground",
    "set_num_threads",
    "show_config",
    "value_and_grad",
    "__version__",
    "analysis",
    "datasets",
    "exercises",
    "functional",
    "kernels",
    "models",
    "plot",
    "reference",
]
__all__ += layers.__all__

# Imported on first use: scikit-learn alone takes ten times as long to import as fastnn.
_LAZY_MODULES = (
    "analysis",
    "datasets",
    "exercises",
    "functional",
    "inspection",
    "kernels",
    "models",
    "plot",
    "schedules",
)
_LAZY_NAMES = {
    "_many": ("fit_many",),
    "estimators": ("MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor"),
    "inspection": ("ActivationMonitor", "check_gradients"),
    "io": ("Checkpoint", "from_torch", "load"),
    "notebook": ("LiveCurves", "playground"),
    "schedules": ("CosineDecay", "ExponentialDecay", "InverseTimeDecay", "OneCycle", "StepDecay"),
}


def __getattr__(name: str) -> object:
    if name in _LAZY_MODULES:
        return _import_module(f"{__name__}.{name}")
    for module, names in _LAZY_NAMES.items():
        if name in names:
            return getattr(_import_module(f"{__name__}.{module}"), name)
    raise _habits.no_such_attribute(f"module {__name__!r}", name, _habits.NAMES)


def _moved_class(name: str) -> type:
    if name.startswith("__"):  # many tools look at every module
        raise AttributeError(name)
    return _import_module(f"{__name__}.io._migration").moved_class(name)


# Modules that are gone, but that stored pickles name.
for _name in (
    *("_engine", "_engine.parameters", "_training", "estimators._table_columns"),
    *(f"estimators._tabular_{part}" for part in ("encoder", "ensemble", "network")),
):
    _sys.modules[f"{__name__}.{_name}"] = _module = type(_sys)(f"{__name__}.{_name}")
    vars(_module)["__getattr__"] = _moved_class


def __dir__() -> list[str]:
    return __all__
