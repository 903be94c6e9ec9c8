"""fastnn's functions and layers from their definitions, with none of fastnn's code."""

import math
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastnn as nn


def _logsumexp(x, axis=-1, keepdims=False):
    return np.log(np.exp(x).sum(axis if axis != -1 else range(x.ndim)[-1], keepdims=keepdims))


FUNCTIONAL = {
    "relu": lambda x: np.maximum(x, 0.0),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "elu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "softplus": lambda x: np.logaddexp(0.0, x),
    "gelu": lambda x: x * np.vectorize(math.erfc)(x / -math.sqrt(2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "softmax": lambda x, axis=-1: np.exp(x - _logsumexp(x, axis, True)),
    "log_softmax": lambda x, axis=-1: x - _logsumexp(x, axis, True),
    "logsumexp": _logsumexp,
    "one_hot": lambda labels, classes: np.eye(classes)[labels],
    "take": lambda table, indices, axis=0: np.take(table, indices, axis),
    "stop_gradient": lambda x: x,
    # These two only stand in, so that an expression has shapes.
    "uniform_like": lambda x: np.abs(np.sin(x)),
    "normal_like": np.sin,
}


def _normalized(x, axes, gamma, beta):
    return (
        gamma * (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPS) + beta
    )


def _convolved(x, W, b):
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    return np.einsum("nhwcij,fijc->nhwf", sliding_window_view(padded, (3, 3), (1, 2)), W) + b


def _windows(x):
    _, _, _, _ = x.shape
    return sliding_window_view(x, (2, 2), (1, 2))[:, ::2, ::2]


EPS = 0.1  # keeps the normalization of one or two values well conditioned
OPTIONS = {nn.LayerNorm: {"eps": EPS}, nn.BatchNorm: {"eps": EPS}, nn.Conv2D: {"padding": "same"}}
LAYERS = {
    nn.Dense: lambda x, W, b: x @ W.T + b,
    nn.LayerNorm: lambda x, **weights: _normalized(x, -1, **weights),
    nn.BatchNorm: lambda x, **weights: _normalized(x, tuple(range(x.ndim - 1)), **weights),
    nn.Dropout: lambda x: 1.0 * x,
    nn.Embedding: lambda ids, W: W[ids],
    nn.Conv2D: _convolved,
    nn.MaxPool2D: lambda x: _windows(x).max((-1, -2)),
    nn.AvgPool2D: lambda x: _windows(x).mean((-1, -2)),
    nn.GlobalAvgPool2D: lambda x: np.einsum("nhwc->nc", 1.0 * x) / (x.shape[1] * x.shape[2]),
}


class PlainLayer(SimpleNamespace):
    """In training mode."""

    def __call__(self, x):
        return LAYERS[self.kind](x, **{k: v for k, v in vars(self).items() if k != "kind"})
