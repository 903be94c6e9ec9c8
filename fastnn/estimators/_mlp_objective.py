"""scikit-learn's objective and solvers, in fastnn's terms.

For a batch of m rows scikit-learn minimises  c · loss + (alpha / 2m) Σ W²,  where `loss` is
fastnn's and c is a constant: ½ for squared error, and the number of outputs where it sums over
them. fastnn minimises that objective divided by c, so c moves into the penalty and the optimizer.
"""

from __future__ import annotations

import math
import zlib
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from ..losses import AnyLoss, BinaryCrossEntropy, Poisson
from ..optimizers import SGD, AdaGrad, Adam, Optimizer, RMSprop
from ..regularizers import L1L2, L2

SOLVERS = ("adam", "sgd", "lbfgs", "rmsprop", "adagrad")


class Examples(NamedTuple):
    """`targets` is `y` as the network sees it."""

    X: Any
    y: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> Examples:
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.X[rows], self.y[rows], self.targets[rows], weights)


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
        to_lambda = len(rows.y) / (batch_size * mean_weight * self.scale)
        l1, l2 = mlp.l1 * to_lambda, mlp.alpha * to_lambda
        self.regularizer = L1L2(l1, l2) if l1 else L2(l2)

    def reported(self, loss: Any, penalty: Any) -> Any:
        """The value that `loss_` shows."""
        return self.scale * (loss + penalty) + self.offset

    def fingerprint(self, rows: Examples) -> int:
        """Changes with the data or the objective. A few rows of X stand for all, to save time."""
        mlp, X = self.mlp, rows.X[:: 1 + len(rows.y) // 16]
        settings = mlp.alpha, mlp.l1, mlp.dropout, mlp.early_stopping, type(self.loss).__name__
        checksum = zlib.crc32(repr(settings).encode())
        for array in (X if isinstance(X, np.ndarray) else X.data, rows.targets, rows.weights):
            if array is not None:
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
