"""Metrics, and the evaluation of a model on a data set.

A metric is "accuracy", "mse", "mae", "r2", or a function of (y, out) in scikit-learn's order,
where `out` is what `predict` returns. Built-in metrics use sample weights; functions do not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._data.sources import Dataset
from .._graph.trees import each, leaves
from ..losses import (
    AnyLoss,
    CrossEntropy,
    Poisson,
    RowLoss,
    are_one_to_one,
    as_positions,
    runs_natively,
)
from .inference import Predictor
from .loss_calls import loss_value
from .mixing_losses import Chunks, batches_for
from .network import Network
from .outputs import classes_of, gives_probabilities, is_regression

Metric = str | Callable[[np.ndarray, np.ndarray], float]
BUILT_IN = ("accuracy", "mse", "mae", "r2")


def name_metrics(metrics: Metric | Iterable[Metric] | dict[str, Metric]) -> dict[str, Metric]:
    if isinstance(metrics, str) or callable(metrics):
        metrics = [metrics]
    pairs = (
        metrics.items()
        if isinstance(metrics, dict)
        else [(m if isinstance(m, str) else getattr(m, "__name__", "metric"), m) for m in metrics]
    )
    named: dict[str, Metric] = {}
    for name, metric in pairs:
        if not callable(metric) and metric not in BUILT_IN:
            raise ValueError(f"a metric must be one of {BUILT_IN} or a function, not {metric!r}")
        if name in named or name in ("loss", "penalty"):
            raise ValueError(f"the name {name!r} is taken; give metrics as a dict to name them")
        named[name] = metric
    return named


def check_metrics(metrics: dict[str, Metric], data: Dataset, outputs: Any) -> None:
    targets = data.targets and data.targets.shape
    for metric in metrics.values():
        if metric in BUILT_IN and not (isinstance(targets, tuple) and isinstance(outputs, tuple)):
            raise ValueError(f"the metric {metric} needs one output and one y; give a function")
        if metric in BUILT_IN[1:] and not are_one_to_one(targets, outputs):
            raise ValueError(f"the metric {metric} needs a target for each of the model's outputs")


def _estimates(out: np.ndarray, loss: AnyLoss) -> np.ndarray:
    return np.exp(out) if isinstance(loss, Poisson) else out


def _correct(out: np.ndarray, y: np.ndarray, loss: AnyLoss, probabilities: bool) -> np.ndarray:
    """With several labels a row, the share of them that is right."""
    if out.shape[1] == 1 and is_regression(loss):
        return np.rint(_estimates(out, loss)) == y  # a number fitted to the label, not a logit
    predicted = classes_of(out, loss, probabilities).reshape(len(out), -1)
    if y.shape != predicted.shape:
        return predicted == y.argmax(axis=1, keepdims=True)
    return (predicted == np.rint(y)).mean(axis=1, keepdims=True)


def _accuracy(out: np.ndarray, y: np.ndarray, loss: AnyLoss, probabilities: bool) -> np.ndarray:
    """Of each row; for a sequence, the share of its positions."""
    flat = out.reshape(-1, out.shape[-1] if out.ndim > 1 else 1)
    correct = _correct(flat, y.reshape(len(flat), -1), loss, probabilities)
    return correct.reshape(len(out), -1).mean(axis=1, keepdims=True)


class _Sums:
    """Weighted sums over rows, from which the built-in metrics follow."""

    def __init__(self, wanted: set[Any], loss: AnyLoss, probabilities: bool) -> None:
        self.wanted, self.loss, self.probabilities = wanted, loss, probabilities
        self.sums: dict[str, np.ndarray] = {}
        self.origin: np.ndarray | None = None  # a target, so that squares do not cancel

    def add(self, out: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> None:
        if weights is not None and not weights.all():  # whatever such rows hold, it does not count
            out, y, weights = (array[weights > 0] for array in (out, y, weights))
            if not len(y):
                return
        y, terms = y.reshape(len(y), -1).astype(np.float64), {}
        if "accuracy" in self.wanted:
            terms["accuracy"] = _accuracy(out, y, self.loss, self.probabilities)
        if self.wanted - {"accuracy"}:
            self.origin = y[0] if self.origin is None else self.origin
            error = _estimates(out.reshape(len(y), -1), self.loss) - y
            terms |= {"mse": error**2, "mae": abs(error)}
            terms |= {"y": y - self.origin, "y²": (y - self.origin) ** 2}
        for name, term in terms.items():
            weighted = term if weights is None else term * weights[:, None]
            self.sums[name] = self.sums.get(name, 0) + weighted.sum(axis=0, dtype=np.float64)

    def metric(self, name: str, rows: int) -> float:
        mean = {key: total / rows for key, total in self.sums.items()}
        if name != "r2":
            return float(mean[name].mean())
        variance = mean["y²"] - mean["y"] ** 2  # of constant targets, R² is 1 or 0
        return float(np.where(variance > 0, 1 - mean["mse"] / variance, mean["mse"] == 0).mean())


def evaluate(
    predictor: Predictor,
    data: Dataset,
    loss: AnyLoss,
    metrics: dict[str, Metric],
    batch_size: int,
    of: str = "X",
) -> dict[str, float]:
    chunks: Chunks = predictor.chunks(data, of)
    if isinstance(loss, RowLoss):
        with np.errstate(all="ignore"):
            chunks = batches_for(loss, chunks, predictor.network, data, min(batch_size, data.rows))
    return scores_of(chunks, predictor.network, data, loss, metrics)


def r_squared(predictor: Predictor, data: Dataset, loss: AnyLoss, batch_size: int) -> float:
    """What `evaluate` finds, without the time that the loss takes."""
    if isinstance(loss, RowLoss):  # which decides how the rows are grouped, and so the rounding
        return evaluate(predictor, data, loss, {"r2": "r2"}, batch_size)["r2"]
    assert data.targets is not None
    sums = _Sums({"r2"}, loss, probabilities=False)
    with np.errstate(all="ignore"):
        for rows, out in predictor.chunks(data):
            weights = None if data.weights is None else data.weights.take(rows)
            sums.add(out, data.targets.take(rows), weights)
        return sums.metric("r2", data.rows)


def scores_of(
    chunks: Chunks, network: Network, data: Dataset, loss: AnyLoss, metrics: dict[str, Metric]
) -> dict[str, float]:
    wanted = {metric for metric in metrics.values() if isinstance(metric, str)}
    sums = _Sums(wanted, loss, "accuracy" in wanted and gives_probabilities(network, loss))
    total, count, outputs = 0.0, 0, []
    with np.errstate(all="ignore"):
        for rows, out in chunks:
            y: Any = data.targets and data.targets.take(rows)
            weights = None if data.weights is None else data.weights.take(rows)
            if any(map(callable, metrics.values())):
                outputs.append(out)
            if isinstance(loss, CrossEntropy) and runs_natively(loss):
                out, y, weights = as_positions(loss, out, y, weights)
            if not (counted := len(leaves(out)[0])):
                continue
            total, count = total + loss_value(loss, out, y, weights) * counted, count + counted
            if sums.wanted:
                sums.add(out, y, weights)
        if not count:
            raise ValueError(f"every target is the ignore_index of {loss}, so there is no loss")
        scores = {n: sums.metric(m, count) for n, m in metrics.items() if isinstance(m, str)}
    for name, metric in metrics.items():
        if callable(metric):
            y = data.targets and data.targets.take(data.all_rows())
            out = each(lambda *parts: np.concatenate(parts), *outputs)
            scores[name] = float(metric(*_alike(y, out)))
    return {"loss": total / count} | {name: scores[name] for name in metrics}


def _alike(y: Any, out: Any) -> tuple[Any, Any]:
    """(n, 1) against (n,) would broadcast to (n, n)."""
    if not (isinstance(y, np.ndarray) and isinstance(out, np.ndarray)):
        return y, out
    if y.shape == (*out.shape, 1):
        return y[..., 0], out
    return y, out[..., 0] if out.shape == (*y.shape, 1) else out
