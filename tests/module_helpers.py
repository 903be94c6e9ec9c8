"""Small modules, and data for them, that the tests of estimators, analysis and callbacks share."""

import numpy as np

import fastnn as nn


class Recommender(nn.Module):
    """Takes a dict, and gives one number for each row."""

    def __init__(self, width=3):
        self.users, self.items = nn.Embedding(12, width), nn.Embedding(9, width)
        self.side = nn.Dense(1)

    def forward(self, x):
        match = (self.users(x["user"]) * self.items(x["item"])).sum(axis=1)
        return match + self.side(x["side"])[:, 0]


def ratings(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = {
        "user": rng.integers(12, size=rows),
        "item": rng.integers(9, size=rows),
        "side": rng.normal(size=(rows, 2)).round(1).astype(np.float32).astype(float),
    }
    return X, np.sin(X["user"]) * np.cos(X["item"]) + X["side"][:, 0]


class Gate(nn.Module):
    def __init__(self, sharpness=1.0):
        self.sharpness = sharpness

    def build(self, input_shape):
        self.add_parameter("W", "xavier", shape=(*input_shape, *input_shape), penalized=True)
        self.unused = nn.Dense(2)

    def forward(self, x):
        return x * np.tanh(self.sharpness * x @ self.W)


class Uses(nn.Module):
    def __init__(self, layer):
        self.layer = layer

    def forward(self, x):
        return np.tanh(self.layer(x))


def tied_layers():
    shared = nn.Dense(4)
    return [Uses(shared), Uses(shared)]


class Autoencoder(nn.Module):
    """Takes no y, and gives a dict."""

    def __init__(self, width=2):
        self.encode, self.decode = nn.Dense(width), nn.Dense(4)

    def forward(self, x):
        code = self.encode(x)
        return {"code": code, "error": np.square(self.decode(code) - x).sum(axis=1)}


def own_error(out, y):
    return out["error"]


class Centre(nn.Module):
    """Keeps a running mean."""

    def build(self, input_shape):
        self.add_state("mean", np.zeros(input_shape))

    def forward(self, x, training):
        if training:
            self.mean = 0.9 * self.mean + 0.1 * x.mean(axis=0)
        return x - self.mean


def table(rows=60, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, X[:, 0] * X[:, 1] + X[:, 2]


def rows_of(data, rows):
    return {key: part[rows] for key, part in data.items()}
