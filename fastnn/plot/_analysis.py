"""Plots of the results of `fastnn.analysis`. Each result's `plot()` calls one of these."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._axes import as_text, axes_or_new

if TYPE_CHECKING:
    from .. import analysis

COLOURS = {"variance": "C1", "noise": "0.6", "error": "black"}  # and C0 for the bias, by any name
LOG_SPREAD = 20  # positive values further apart than this factor get a logarithmic axis


def bias_variance(result: analysis.BiasVariance, *, ax: Axes | None = None) -> Axes:
    """For a function of one input: the truth, the mean fit and its spread, and some of the fits.

    Otherwise, bars for the parts of the error.
    """
    ax, X = axes_or_new(ax), result.X_test
    x = np.asarray(X).ravel() if np.shape(X)[1:] == (1,) and not hasattr(X, "tocsr") else None
    if x is None or x.dtype.kind not in "fiu" or result.loss != "squared" or result.bias.ndim > 1:
        means = result.means
        bars = ax.bar(
            list(means), list(means.values()), color=[COLOURS.get(k, "C0") for k in means]
        )
        ax.bar_label(bars, fmt="%.3g")
        ax.margins(y=0.1)
        ax.set(ylabel=f"{result.loss} loss")
        return ax

    order = np.argsort(x)
    x, mean, spread = x[order], result.prediction[order], np.sqrt(result.variance[order])
    if result.predictions is not None:
        ax.plot(x, result.predictions[:20, order].T, color="C1", linewidth=0.5, alpha=0.4)
    ax.fill_between(x, mean - spread, mean + spread, color="C1", alpha=0.25, label="± √variance")
    ax.plot(x, mean, color="C0", linewidth=2, label="mean fit")
    style, label = (".", "test labels") if result.noise is None else ("--", "truth")
    ax.plot(x, result.truth[order], style, color="black", label=label)
    ax.set(xlabel="x", ylabel="y")
    ax.legend()
    return ax


def trade_off(result: analysis.TradeOff, *, ax: Axes | None = None) -> Axes:
    """Bias, variance, noise and error against a parameter, with the least error marked."""
    ax, means = axes_or_new(ax), result.means
    x = _positions(ax, result.parameter, result.values)
    order, best = np.argsort(x), np.nanargmin(means["error"])
    for name, values in means.items():
        ax.plot(x[order], values[order], ".-", color=COLOURS.get(name, "C0"), label=name)
    ax.plot(x[best], means["error"][best], "*", color="C3", markersize=12, label="least error")
    ax.set(ylabel=f"{result.results[0].loss} loss")
    ax.legend()
    return ax


def cross_validation(result: analysis.CrossValidation, *, ax: Axes | None = None) -> Axes:
    """The training and validation score of each fold."""
    ax = axes_or_new(ax)
    sign, folds = _label_scores(ax, result.scoring), np.arange(len(result.train_scores)) + 1
    ax.plot(folds, sign * result.train_scores, "o", label="training")
    ax.plot(folds, sign * result.validation_scores, "o", label="validation")
    ax.axhline(sign * result.mean, color="C1", linestyle="--", label="mean validation")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="fold")
    ax.legend()
    return ax


def learning_curve(result: analysis.LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Scores against training rows, in bands of one standard deviation over folds."""
    return _curves(axes_or_new(ax), result, "training rows", result.sizes.tolist())


def validation_curve(result: analysis.ValidationCurve, *, ax: Axes | None = None) -> Axes:
    """Scores against a parameter, in bands of one standard deviation over folds."""
    return _curves(axes_or_new(ax), result, result.parameter, result.values)


def search(
    result: analysis.Search, *, parameter: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each trial's validation score against `parameter`, or without one against its rank.

    Trials that diverged or failed are crosses along the top.
    """
    ax, trials = axes_or_new(ax), result.trials
    if parameter is None:
        x = np.arange(len(trials)) + 1
        ax.set(xlabel="trial, best first")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif trials := [trial for trial in trials if parameter in trial["parameters"]]:
        x = _positions(ax, parameter, [trial["parameters"][parameter] for trial in trials])
    else:
        raise ValueError(f"{parameter!r} was not searched; the best has {list(result.best_params)}")
    scores = _label_scores(ax, result.scoring) * np.array([t["validation"] for t in trials])
    rounds = np.array([trial.get("round", 0) for trial in trials])
    for number in np.unique(rounds):
        label = f"round {number}" if number else "trials"
        ax.plot(x[rounds == number], scores[rounds == number], "o", alpha=0.7, label=label)
    if trials[0] is result.trials[0]:
        ax.plot(x[0], scores[0], "*", color="black", markersize=13, label="best")
    if (lost := np.isnan(scores)).any():
        heights, along_top = np.full(lost.sum(), 0.97), ax.get_xaxis_transform()
        ax.plot(x[lost], heights, "x", color="C3", transform=along_top, label="diverged or failed")
    if result.scoring.startswith("neg_") and _is_spread(scores[~lost]):
        ax.set_yscale("log")
    ax.legend()
    return ax


def diagnosis(result: analysis.Diagnosis, *, ax: Axes | None = None) -> Axes:
    """Target, training and validation error as bars, with the bias and variance coloured."""
    ax = axes_or_new(ax)
    names = ["target", "training", "validation"]
    errors = [result.target_error or 0.0, result.train_error, result.validation_error]
    ax.bar_label(ax.bar(names, errors, color="0.75"), fmt="%.3g")
    ax.bar(names[1], result.bias, bottom=errors[1] - result.bias, color="C0", label="bias")
    ax.bar(
        names[2], result.variance, bottom=errors[2] - result.variance, color="C1", label="variance"
    )
    ax.set(ylabel="error", ylim=(0, 1.15 * max(errors) or 1))
    ax.legend()
    return ax


def _curves(ax: Axes, result: Any, name: str, values: Sequence[Any]) -> Axes:
    x, sign = _positions(ax, name, values), _label_scores(ax, result.scoring)
    order = np.argsort(x)
    for label, scores in zip(("training", "validation"), result._counted(), strict=True):
        mean, spread = sign * scores.mean(axis=1)[order], scores.std(axis=1)[order]
        (line,) = ax.plot(x[order], mean, ".-", label=label)
        ax.fill_between(x[order], mean - spread, mean + spread, color=line.get_color(), alpha=0.2)
    ax.legend()
    return ax


def _label_scores(ax: Axes, scoring: str) -> int:
    """scikit-learn negates errors so that higher is better. Returns the sign that undoes that."""
    ax.set(ylabel=as_text(scoring.removeprefix("neg_").replace("_", " ")))
    return -1 if scoring.startswith("neg_") else 1


def _is_spread(values: np.ndarray) -> bool:
    return bool(len(values) and 0 < LOG_SPREAD * values.min() < values.max())


def _positions(ax: Axes, name: str, values: Sequence[Any]) -> np.ndarray:
    """Sets up the x axis: numbers on a scale that suits them, anything else as categories."""
    ax.set(xlabel=as_text(name))
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        x = np.array(values, dtype=float)
        if _is_spread(x):
            ax.set_xscale("log")
            ax.tick_params(axis="x", which="minor", labelbottom=False)
            if len(ticks := np.unique(x)) <= 8:
                ax.set_xticks(ticks, [f"{tick:.4g}" for tick in ticks])
        elif x.min() == 0 and _is_spread(x[x > 0]):  # no penalty, beside penalties of every size
            ax.set_xscale("symlog", linthresh=x[x > 0].min())
        return x
    labels = [as_text(value) for value in values]
    distinct = list(dict.fromkeys(labels))
    ax.set_xticks(range(len(distinct)), distinct)
    return np.array([distinct.index(label) for label in labels])
