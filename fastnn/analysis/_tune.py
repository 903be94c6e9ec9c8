"""Searches for hyper-parameters, by grid, at random or by successive halving."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection

from .._checks import whole_number
from .._data.dicts import is_dict
from .._train.trainer import DivergenceError
from ._dealing import threads_to_deal
from ._parameters import fill_seeds, fresh_copy, require_effect, set_parameters, variants_of
from ._rows import checked_rows, count_rows, for_scikit_learn, in_layout, layout_of, stack
from ._searches import Data, Table, candidates_by_round, candidates_of, ranked, run_search
from ._space import EdgeWarning, as_grid, as_spaces, find_edges, is_drawn
from ._split import as_folds, as_groups, has_classes, split_rows
from ._tables import Columns, as_frame, as_text, cell
from ._work import NO_SCORES, Scorer, fit_with_groups, is_divergence, quietly, trials_of

SHOWN = 8  # trials in the repr


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Search:
    """What `tune` found.

    `trials` has a dict for each trial, best first: its "parameters", "validation" and "train"
    scores, "seconds" a fit, and "status" ("ok", "diverged" or "failed"). After halving it also has
    the "round" and that round's "budget" of epochs or rows, and later rounds come first.
    `edges` names the best values that lie at the "lower" or "upper" end of their range.
    `best_estimator` is fitted to all rows, those for validation too, or None without `refit`.
    """

    method: str
    scoring: str
    trials: list[dict[str, Any]]
    best_params: dict[str, Any]
    best_score: float
    best_estimator: Any
    edges: dict[str, str]

    def _columns(self) -> Columns:
        names = dict.fromkeys(name for trial in self.trials for name in trial["parameters"])
        settings = {
            name: [trial["parameters"].get(name) for trial in self.trials] for name in names
        }
        outcomes = [name for name in self.trials[0] if name != "parameters"]
        return settings | {name: [trial[name] for trial in self.trials] for name in outcomes}

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each trial, best first."""
        return as_frame(self._columns())

    def plot(self, ax: Any = None, *, parameter: str | None = None) -> Any:
        """Draws it with `fastnn.plot.search`, and returns the axes."""
        from .. import plot

        return plot.search(self, parameter=parameter, ax=ax)

    def __repr__(self) -> str:
        statuses = [trial["status"] for trial in self.trials]
        lost = "".join(
            f", {statuses.count(s)} {s}" for s in ("diverged", "failed") if s in statuses
        )
        title = f"Search: {self.method}, {self.scoring}, {len(statuses)} trials{lost}; best first"
        return as_text(title, {k: v[:SHOWN] for k, v in self._columns().items() if k != "seconds"})


def tune(
    estimator: Any,
    X: Any,
    y: Any,
    space: Any,
    *,
    method: str | None = None,
    trials: int = 30,
    validation: float | None = None,
    X_val: Any = None,
    y_val: Any = None,
    cv: Any = None,
    groups: Any = None,
    scoring: Any = None,
    refit: bool = True,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Search:
    """Tries hyper-parameters, and returns the table of trials with the best, refitted.

    `space` maps names to a list, a `Range`, a `LogRange` or a SciPy distribution; a list of such
    dicts gives each optimizer its own constants. Names are those of `set_params`, and for an MLP
    also "rate", "width", "depth", "optimizer" and "epochs".

    `method` is "grid" (the default for lists alone), "random" (`trials` draws) or "halving", which
    starts `trials` candidates on a small budget and gives more to the best. The budget is an MLP's
    epochs, or else training rows.

    Trials are scored on one validation set: a `validation` share or count of the rows (0.2 by
    default), or `X_val` and `y_val`. Or give `cv`, which like `scoring` is as in `cross_validate`.
    With `groups`, a label for each row, the rows of a group stay on one side of every split.
    A trial that diverges or fails is recorded, and the search goes on.
    """
    estimator, spaces = fresh_copy(estimator), as_spaces(space)
    only_lists = not any(is_drawn(values) for one in spaces for values in one.values())
    method = method or ("grid" if only_lists else "random")
    if method not in ("grid", "random", "halving"):
        raise ValueError(f'method must be "grid", "random" or "halving", not {method!r}')
    count = whole_number("trials", trials)
    if method == "grid" or only_lists:
        spaces = [as_grid(one) for one in spaces]
        combinations = len(model_selection.ParameterGrid(spaces))
        count = combinations if method == "grid" else min(count, combinations)
    for one in spaces:  # an unknown name is refused before any work
        require_effect(estimator, one)
        (settings,) = model_selection.ParameterSampler(one, 1, random_state=0)
        set_parameters(fresh_copy(estimator), settings)

    scorer = Scorer(estimator, scoring, y)
    data, folds = _validation(estimator, X, y, validation, X_val, y_val, cv, groups, seed)
    fits = sum(candidates_by_round(method, count)) * folds.get_n_splits(data.X, data.y)
    options = dict(cv=folds, scoring=scorer, refit=False, n_jobs=n_jobs, return_train_score=True)
    candidates = candidates_of(method, spaces, count, whole_number("seed", seed, 0))
    variants = variants_of(estimator, candidates)
    dealt = threads_to_deal(variants, data.X, fits, n_jobs) if scorer.is_named else 1
    with trials_of(estimator, fits, data.groups, seed, n_jobs, dealt, progress) as trial:
        table = run_search(method, trial, data, spaces, candidates, options)

    winner = _refit_best(estimator, table, data, seed) if refit else None
    table = ranked(table)
    if all(row["status"] == "failed" for row in table):
        raise ValueError(NO_SCORES.format(scoring=scorer.name))
    if (best := table[0])["status"] != "ok":
        raise DivergenceError(
            "every trial diverged or failed. Try lower rates, or standardized inputs and targets"
        )
    edges = find_edges(spaces, [row["parameters"] for row in table], best["parameters"])
    if edges:
        where = (f"{k}={cell(best['parameters'][k])} at the {end} edge" for k, end in edges.items())
        message = f"the best trial has {', and '.join(where)} of the values searched; widen them"
        warnings.warn(message, EdgeWarning, stacklevel=2)
    return Search(
        method=method,
        scoring=scorer.name,
        trials=table,
        best_params=dict(best["parameters"]),
        best_score=best["validation"],
        best_estimator=winner,
        edges=edges,
    )


def _refit_best(estimator: Any, table: Table, data: Data, seed: int) -> Any:
    """A best rate is often near the edge: if it diverges on all rows, the next best is taken."""
    for best in table:
        if best["status"] != "ok":
            continue
        model = fill_seeds(set_parameters(fresh_copy(estimator), best["parameters"]), seed)
        try:
            with quietly():
                fit_with_groups(model, *data)
            return model
        except (FloatingPointError, ValueError) as error:
            if not is_divergence(error):
                raise
            best.update(status="diverged", validation=np.nan, train=np.nan)
    return None


def _validation(
    estimator: Any,
    X: Any,
    y: Any,
    share: Any,
    X_val: Any,
    y_val: Any,
    cv: Any,
    groups: Any,
    seed: int,
) -> tuple[Data, Any]:
    """All rows, and a splitter of them."""
    if (y_val is None) != (X_val is None or y is None):
        raise ValueError("give both X_val and y_val, or neither; or where y is None, only X_val")
    if sum(option is not None for option in (share, X_val, cv)) > 1:
        raise ValueError("give only one of validation, X_val and cv")
    X, y = checked_rows(X, y, estimator)
    groups = as_groups(groups, X)
    if X_val is not None:
        X_val = in_layout("X_val", X_val, layout_of(X)) if is_dict(X) else X_val
        X_val, y_val = checked_rows(X_val, y_val, estimator, "_val")
        cv = [np.split(np.arange(count_rows(X) + count_rows(X_val)), [count_rows(X)])]
        X, y = stack("X_val", X, X_val), stack("y_val", y, y_val)
        if groups is not None:  # the validation rows' groups are not known, so each is its own
            groups = np.concatenate([groups, cv[0][1]])
    elif cv is None:
        if share == 0:
            raise ValueError("validation must be more than 0")
        stratify = has_classes(estimator, y)
        cv = [split_rows(X, y, 0.2 if share is None else share, 0, stratify, groups, seed)[:2]]
    data = Data(for_scikit_learn(X), for_scikit_learn(y), groups)
    return data, as_folds(cv, estimator, *data, seed)
