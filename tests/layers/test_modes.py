"""How a module learns whether it is training."""

import numpy as np
import pytest

import fastnn as nn

FORWARDS = [
    lambda self, x, training: x + training,
    lambda self, x, train=False: x + train,
    lambda self, x, *, is_training=True: x + is_training,
]


@pytest.mark.parametrize("forward", FORWARDS)
def test_the_mode_arrives_under_any_usual_name(forward):
    module = type("Shifted", (nn.Module,), {"forward": forward})()
    model, X = nn.Sequential([module]), np.zeros((2, 1))
    assert (
        model.forward(X, training=True).all()
        and module(X, **{forward.__code__.co_varnames[2]: True}).all()
    )
    assert not model.predict(X).any() and not module(X).any()
