"""Models with modules, for the tests of saving and exchange."""

from collections import OrderedDict

import numpy as np
from io_networks import Noisy

import fastnn as nn
from fastnn import functional as F


class Centred(nn.Module):
    """Its parameters are drawn, and it keeps a running mean."""

    def build(self, input_shape):
        self.add_parameter("gain", nn.Normal(1.0), shape=input_shape, penalized=True)
        self.add_state("mean", 0.0, shape=input_shape)
        self.mix = nn.Dense(input_shape[-1])

    def forward(self, x, training):
        if training:
            self.mean = 0.9 * self.mean + 0.1 * x.mean(axis=0)
        return self.mix(self.gain * (x - self.mean))


class Nest(nn.Module):
    """Layers of every kind in every container, and some that it never calls."""

    def __init__(self, shared):
        self.activation, self.scale = np.tanh, 0.5
        self.steps = [Centred(), (nn.ELU(0.7), {"noisy": Noisy(), 3: nn.Dropout(0.2)})]
        self.named = OrderedDict(shared=shared, block=nn.Residual([nn.Dense(4), Centred()]))
        self.unused = [nn.Dense(2), nn.Embedding(3, 2), Centred(), Noisy()]
        self.add_parameter("shift", 0.25)

    def forward(self, x, training):
        centred, (elu, rest) = self.steps
        x = rest[3](rest["noisy"](elu(centred(x))))
        x = self.named["block"](self.named["shared"](x))
        noise = F.normal_like(x) if training else 0
        return self.activation(x) * self.scale + self.shift + 0.1 * noise


class Twice(nn.Module):
    def __init__(self, layer):
        self.layer = layer

    def forward(self, x):
        return self.layer(np.sin(self.layer(x)))


class Ratings(nn.Module):
    """Dicts in and out, with one number a row in each."""

    def __init__(self):
        self.users, self.places = nn.Embedding(5, 3), nn.Embedding(4, 3)
        self.facts = nn.Dense(3)

    def forward(self, x):
        taste = self.users(x["user"]) + self.places(np.arange(4)).sum(axis=0)
        return {"rating": (taste * self.facts(x["facts"])).sum(axis=1), "taste": taste}


def squared_error(out, y):
    return (out["rating"] - y["rating"]) ** 2


def nested():
    first, later = nn.Dense(4), nn.Dense(4)
    ending = [later, nn.Softplus(), nn.Reshape((2, -1)), nn.Dense(2), nn.Flatten(), nn.Dense(3)]
    return [nn.Dense(4), first, Nest(later), Twice(first), Twice(later), *ending]


def ratings(rows=24):
    rng = np.random.default_rng(0)
    X = {"user": rng.integers(5, size=rows), "facts": rng.normal(size=(rows, 2))}
    return X, {"rating": rng.normal(size=rows)}


def for_sequences(**options):
    """Every layer that takes ids or sequences. It is built for four ids below seven."""
    layers = [
        nn.GPT(7, context=4, width=2, depth=1, heads=1, dropout=0.1, bias=False),
        nn.Conv1D(4, 2, dilation=2, padding="causal"),
        nn.MultiHeadAttention(2, dropout=0.1),
        nn.RNN(2, return_sequences=True),
        nn.GRU(2, return_sequences=True),
        nn.LSTM(4),
        *(nn.Reshape((2, 2)), nn.ELU(0.5), nn.Softplus(), nn.Flatten(), nn.Dense(3)),
    ]
    return nn.Sequential(layers, seed=0, **options).build(4)


IDS, LABELS = np.arange(48).reshape(12, 4) ** 2 // 5 % 7, np.arange(12) % 3
CUSTOM = [Centred, Nest, Noisy, Twice, Ratings, squared_error]
