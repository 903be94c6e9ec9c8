"""scikit-learn's multi-layer perceptron, for networks without batch norm or dropout."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from bench.networks import Network


def trainer(network: Network) -> Callable[[int], float]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = network.data()
    model = MLPClassifier(
        network.hidden,
        activation=network.activation,
        solver=network.optimizer,
        learning_rate_init=network.learning_rate,
        batch_size=network.batch,
        alpha=0.0,
        n_iter_no_change=np.inf,
        warm_start=True,
        max_iter=1,
        random_state=0,
    )
    model.fit(X, y)  # only a fitted model has weights to replace
    model.coefs_ = [W.T.copy() for W in network.initial_weights()]
    model.intercepts_ = [np.zeros_like(b) for b in model.intercepts_]
    return lambda epochs: float(model.set_params(max_iter=epochs).fit(X, y).loss_)
