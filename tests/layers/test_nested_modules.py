"""A module in a branch, which another module calls."""

import numpy as np

import fastnn as nn


class Counting(nn.Module):
    def __init__(self):
        self.add_state("calls", 0.0)
        self.add_parameter("gain", 1.0)

    def forward(self, x):
        self.calls = self.calls + 1
        return self.gain * x


class Around(nn.Module):
    def __init__(self, inner):
        self.inner, self.block = inner, nn.Residual([inner])

    def forward(self, x):
        return self.inner(self.block(self.inner(x)))


def test_its_state_counts_every_call():
    model, X = nn.Sequential([Around(inner := Counting())]), np.ones((4, 2))
    model.fit(X, X, loss="mse", epochs=2)
    assert inner.calls == 6
