"""Runs the trials of `tune` on scikit-learn's searches, and ranks them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler

from ._parameters import plain
from ._space import Space
from ._split import fewer_rows, has_classes
from ._work import DIVERGED, Trial, fit_parameters, skipped_folds, without_divergence

FACTOR = 3  # each round of halving keeps a third of the candidates, and triples their budget
FEWEST_ROWS = 20  # a fit to fewer says little about its settings

Table = list[dict[str, Any]]


class Data(NamedTuple):
    X: Any
    y: Any
    groups: np.ndarray | None


def candidates_by_round(method: str, count: int) -> list[int]:
    counts = [count]
    while method == "halving" and counts[-1] >= FACTOR:
        counts.append(math.ceil(counts[-1] / FACTOR))
    return counts


def candidates_of(method: str, spaces: list[Space], count: int, seed: int) -> Table:
    if method == "grid":
        return list(ParameterGrid(spaces))
    return list(ParameterSampler(spaces, count, random_state=seed))


def run_search(
    method: str, trial: Trial, data: Data, spaces: list[Space], candidates: Table, options: dict
) -> Table:
    """The trials, best first. `options` are those of scikit-learn's search."""
    if method == "halving":
        return ranked(_halve(trial, data, spaces, candidates, options))
    return ranked(_table(_search(trial, candidates, options), data))


def _search(trial: Trial, candidates: Table, options: dict) -> GridSearchCV:
    grids = [{name: [value] for name, value in one.items()} for one in candidates]
    return GridSearchCV(trial, grids, **options)


def _halve(
    trial: Trial, data: Data, spaces: list[Space], candidates: Table, options: dict
) -> Table:
    """A grid search for each round.

    scikit-learn's own halving thins the validation rows with the training rows, so that with one
    validation set it would rank the first round on a row or two.
    """
    X, y, _ = data
    splits, epochs = list(options["cv"].split(X, y)), _epochs_name(trial, spaces)
    full = trial.get_params()[epochs] if epochs else max(len(rows) for rows, _ in splits)
    least = 1 if epochs else min(FEWEST_ROWS, full)
    counts, table = candidates_by_round("halving", len(candidates)), []
    for number, kept in enumerate(counts, start=1):
        budget, cv = max(least, full // FACTOR ** (len(counts) - number)), splits
        if epochs:
            candidates = [settings | {epochs: budget} for settings in candidates]
        elif budget < full:
            stratify = has_classes(trial.estimator, y)
            cv = [(fewer_rows(rows, budget, y, stratify, trial.seed), val) for rows, val in splits]
        search = _search(trial, candidates[:kept], options | {"cv": cv})
        played = ranked(_table(search, data, round=number, budget=budget))
        table += played
        if not (candidates := [row["parameters"] for row in played if row["status"] == "ok"]):
            break
    return table


def _epochs_name(trial: Trial, spaces: list[Space]) -> str | None:
    """The name of an MLP's `max_iter`, unless that is being searched."""
    searched = {name for space in spaces for name in space}
    for name in trial.get_params():
        prefix = name.removesuffix("hidden_layer_sizes")
        if prefix != name and not searched & {prefix + "epochs", prefix + "max_iter"}:
            return prefix + "max_iter"
    return None


def fold_scores(search: Any) -> list[np.ndarray]:
    """Training and validation scores, with a row for each setting and a column for each fold."""
    results, folds = search.cv_results_, range(search.n_splits_)
    return [
        np.column_stack([results[f"split{fold}_{part}_score"] for fold in folds])
        for part in ("train", "test")
    ]


def _table(search: Any, data: Data, **shared: int) -> Table:
    results = search.fit(data.X, data.y, **fit_parameters(data.groups)).cv_results_
    scores, table = fold_scores(search), []
    train, validation = (np.delete(s, list(skipped_folds(scores[1])), axis=1) for s in scores)
    for i, settings in enumerate(results["params"]):
        row: dict[str, Any] = {"parameters": {k: plain(v) for k, v in settings.items()}, **shared}
        row["validation"] = float(without_divergence(validation[i]).mean())
        row["train"] = float(without_divergence(train[i]).mean())
        row["seconds"] = float(results["mean_fit_time"][i])
        lost = "diverged" if DIVERGED in validation[i] else "failed"
        row["status"] = lost if np.isnan(row["validation"]) else "ok"
        table.append(row)
    return table


def ranked(table: Table) -> Table:
    def rank(row: dict[str, Any]) -> tuple:
        return (0, -row.get("round", 0), -row["validation"]) if row["status"] == "ok" else (1,)

    return sorted(table, key=rank)
