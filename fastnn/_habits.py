"""What people bring from Keras and PyTorch, and how the same is said here."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def _by_name(ways: dict[str, str]) -> dict[str, str]:
    return {name: way for names, way in ways.items() for name in names.split()}


NAMES = _by_name(
    {
        "Linear": "use Dense(units), which learns the number of inputs from the data",
        "Conv2d": "use Conv2D(filters, kernel_size), which learns the channels from the data",
        "BatchNorm1d BatchNorm2d BatchNormalization": "use BatchNorm()",
        "LayerNormalization": "use LayerNorm()",
        "MaxPool2d MaxPooling2D": "use MaxPool2D",
        "AvgPool2d AveragePooling2D": "use AvgPool2D",
        "AdaptiveAvgPool2d GlobalAveragePooling2D": "use GlobalAvgPool2D()",
        "Softmax LogSoftmax": "end with Dense; cross_entropy and predict_proba apply the softmax",
        "Activation": "list the activation itself, such as ReLU()",
        "Input InputLayer": "a model learns its input shape from the data, or from model.build",
        "Model": "list layers in Sequential, and subclass Module for one of your own",
        "ModuleList ModuleDict": "a module finds its layers in plain lists and dicts",
        "Parameter": "in a Module or Layer, call self.add_parameter(name, initial)",
        "CrossEntropyLoss NLLLoss": 'give fit loss="cross_entropy"',
        "BCELoss BCEWithLogitsLoss": 'give fit loss="binary_cross_entropy", which takes logits',
        "MSELoss": 'give fit loss="mse"',
        "L1Loss": 'give fit loss="mae"',
        "AdamW": "use Adam(lr, weight_decay=...), whose decay is decoupled",
        "Adagrad": "use AdaGrad",
        "ModelCheckpoint": "use Checkpoint",
    }
)
METHODS = _by_name(
    {
        "compile": 'give fit the settings: model.fit(X, y, loss="mse", optimizer=Adam(1e-3))',
        "add append": "list all the layers at once: Sequential([Dense(8), ReLU(), Dense(1)])",
        "train eval": "fit trains and predict infers; by hand, use forward(X, training=True)",
        "zero_grad": "every backward pass replaces the gradients",
        "parameters state_dict get_weights set_weights weights": (
            "the layers hold the weights, as in model.layers[0].W; an optimizer needs only a rate"
        ),
        "load_state_dict load_weights save_weights": "use model.save(path) and fastnn.load(path)",
        "score": "use model.evaluate(X, y)",
        "to cuda cpu": "models always run on the CPU",
    }
)
ARGUMENTS = _by_name(
    {
        "activation": "list it as a layer of its own, as in [Dense(10), ReLU()]",
        "input_shape input_dim in_features in_channels num_features normalized_shape": (
            "the input's size is learned from the data"
        ),
        "learning_rate lr": "the rate is the optimizer's first argument, as in Adam(lr=0.01)",
        "params": "an optimizer holds settings only; give it to fit or step",
        "out_features": "write units",
        "out_channels": "write filters",
        "use_bias": "write bias",
        "kernel_initializer": "write init",
        "kernel_regularizer": "write regularizer",
        "strides": "write stride",
        "epsilon": "write eps",
        "beta_1 beta_2": "write betas=(0.9, 0.999)",
        "negative_slope": "write slope",
        "class_weight": "give each row its class's weight in sample_weight",
    }
)


def no_such_attribute(owner: str, name: str, ways: dict[str, str]) -> AttributeError:
    way = f": {ways[name]}" if name in ways else ""
    return AttributeError(f"{owner} has no attribute {name!r}{way}")


def explaining(method: Function, surplus: str = "") -> Function:
    """The method, but arguments that do not fit it are answered with those that would.

    `surplus` is added when there are too many.
    """

    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except TypeError:
            _require_fit(self, method, args, kwargs, surplus)
            raise

    return cast(Function, call)


def _require_fit(owner: Any, method: Any, args: tuple, kwargs: dict, surplus: str) -> None:
    listed = list(inspect.signature(method).parameters.values())[1:]
    signature = inspect.Signature([p.replace(annotation=p.empty) for p in listed])
    name = type(owner).__name__ + f".{method.__name__}" * (method.__name__ != "__init__")
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        problem = f"{error}{surplus * ('too many' in str(error))}"
        if unknown := [key for key in kwargs if key not in signature.parameters]:
            way = f": {ARGUMENTS[unknown[0]]}" if unknown[0] in ARGUMENTS else ""
            problem = f"there is no argument {unknown[0]!r}{way}"
        raise TypeError(f"{name}: {problem}. The call is {name}{signature}") from None
