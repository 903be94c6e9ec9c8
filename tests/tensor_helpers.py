"""What the tests of tensors and modules share."""

import numpy as np

import fastnn as nn

X = np.random.default_rng(0).normal(size=(12, 4))
y = np.random.default_rng(1).normal(size=(12, 4))


class Formula(nn.Module):
    """forward is `function(self, x)`. Keywords become attributes, and there is a parameter w."""

    def __init__(self, function, **attributes):
        self.function = function
        self.add_parameter("w", 1.0)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x)


def model_of(function, backend="native", dtype="float64", **attributes):
    return nn.Sequential([Formula(function, **attributes)], seed=0, dtype=dtype, backend=backend)


def computed(function, *arrays, backend="native"):
    """In the arrays' precision. They are constants, since data may not hold NaN or infinity."""

    def formula(self, x):
        return function(*map(nn.functional.stop_gradient, arrays))[None]

    return model_of(formula, backend, arrays[0].dtype.name).forward([[0]])[0]
