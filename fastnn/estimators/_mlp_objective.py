"""scikit-learn's objective and solvers, in fastnn's terms.

For a batch of m rows scikit-learn minimises  c · loss + (alpha / 2m) Σ W²,  where `loss` is
fastnn's and c is a constant: ½ for squared error, and the number of outputs where it sums over
them. fastnn minimises that objective divided by c, so c moves into the penalty and the optimizer.
"""

from __future__ import annotations

import math
import zlib
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from .._graph.trees import each, leaves
from ..layers.chain import walk
from ..losses import AnyLoss, BinaryCrossEntropy, Poisson
from ..optimizers import SGD, AdaGrad, Adam, Optimizer, RMSprop
from ..regularizers import L1L2, L2

SOLVERS = ("adam", "sgd", "lbfgs", "rmsprop", "adagrad")
DEFAULT_ALPHA = 0.0001


class Examples(NamedTuple):
    """`targets` is `y` as the network sees it. With modules, these may be dicts, and `y` None."""

    X: Any
    y: Any
    targets: Any
    weights: np.ndarray | None

    @property
    def size(self) -> int:
        return leaves(self.X)[0].shape[0]

    def take(self, rows: np.ndarray | slice) -> Examples:
        return Examples(*(None if part is None else each(itemgetter(rows), part) for part in self))


def _has_penalized_weights(model: Any) -> bool:
    return any(p.penalized for layer in walk(model.layers) for p in layer._parameters.values())


class Objective:
    def __init__(self, mlp: Any, loss: AnyLoss, rows: Examples, batch_size: int) -> None:
        self.mlp, self.loss, self.batch_size = mlp, loss, batch_size
        self.scale, self.offset = 1.0, 0.0
        if mlp.loss == "squared_error":
            self.scale = 0.5
        elif isinstance(loss, BinaryCrossEntropy | Poisson):
            self.scale = mlp.n_outputs_
        if isinstance(loss, Poisson):  # reported as half the deviance, which is 0 at best
            y = rows.targets.astype(np.float64)
            self.offset = float(np.average(xlogy(y, y) - y, weights=rows.weights, axis=0).sum())

        mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean())
        to_lambda = rows.size / (batch_size * mean_weight * self.scale)
        l1, l2 = mlp.l1 * to_lambda, mlp.alpha * to_lambda
        if mlp.alpha == DEFAULT_ALPHA and not _has_penalized_weights(mlp.model_):
            l2 = 0.0  # nobody has asked for it, so it need not be refused
        self.regularizer = L1L2(l1, l2) if l1 else L2(l2)

    def reported(self, loss: Any, penalty: Any) -> Any:
        """The value that `loss_` shows."""
        return self.scale * (loss + penalty) + self.offset

    def fingerprint(self, rows: Examples) -> int:
        """Changes with the data or the objective. A few rows of X stand for all, to save time."""
        mlp, X = self.mlp, rows.take(slice(None, None, 1 + rows.size // 16)).X
        settings = mlp.alpha, mlp.l1, mlp.dropout, mlp.early_stopping, type(self.loss).__name__
        checksum = zlib.crc32(repr(settings).encode())
        for array in (*leaves(X), *leaves(rows.targets), rows.weights):
            if array is not None:
                array = array if isinstance(array, np.ndarray) else array.data
                checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum

    def optimizer(self) -> Optimizer:
        mlp = self.mlp
        lr, eps = mlp.learning_rate_init, mlp.epsilon / self.scale
        if mlp.solver == "sgd":
            momentum = min(mlp.momentum, math.nextafter(1, 0))  # scikit-learn allows 1
            nesterov = bool(mlp.nesterovs_momentum and momentum)
            return SGD(lr * self.scale, momentum=momentum, nesterov=nesterov)
        # The other rules divide by the gradient's size, so only ε notices its scale.
        if mlp.solver == "adagrad":
            return AdaGrad(lr, eps=eps)
        if mlp.solver == "rmsprop":
            return RMSprop(lr, beta=mlp.beta_2, eps=eps)
        return Adam(lr, betas=(mlp.beta_1, mlp.beta_2), eps=eps)
