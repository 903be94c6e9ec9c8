"""TabularClassifier and TabularRegressor beside boosted trees and release 0.1, all with defaults.

    python -m bench.tabular main        eight larger tables, with a quarter of the rows for testing
    python -m bench.tabular held-out    tables that had no say in the defaults, cross-validated
    python -m bench.tabular tuning      the others on which they were chosen; this only prints

Everything runs on one thread. FASTNN_DATA must name the folder with the tables that are files.
"""

import argparse
import time
from collections.abc import Iterable, Sequence
from importlib import import_module
from statistics import median
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from bench import checkout, report
from bench import tabular_data as data
from bench.report import number, table
from bench.worker import ROOT, Worker

RELEASE = "fastnn 0.1"
# The tables, and the sides. Errors are given over that of the second side.
SETS = {
    "main": (data.MAIN, ["fastnn", "CatBoost", "LightGBM", RELEASE]),
    "held-out": (data.HELD_OUT, ["fastnn", "LightGBM", RELEASE]),
    "tuning": (data.TUNING, ["fastnn", "LightGBM", RELEASE]),
}


def _model_and_table(side: str, task: data.Numbers, X: Any) -> tuple[Any, Any]:
    """Every side is told which columns are labels, in the form that it takes best."""
    kind = "Classifier" if isinstance(task, data.Classes) else "Regressor"
    labels = [*X.select_dtypes(exclude=["number", "bool"]), *task.codes.split()]
    if side == "CatBoost":
        model = getattr(import_module("catboost"), f"CatBoost{kind}")
        options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
        as_text = {name: X[name].astype(object).map(str) for name in labels}
        return model(cat_features=labels, **options), X.assign(**as_text)
    if side == "LightGBM":
        model = getattr(import_module("lightgbm"), f"LGBM{kind}")
        X = X.astype(dict.fromkeys(labels, "category"))
        return model(n_jobs=1, verbose=-1), X.set_axis(range(X.shape[1]), axis=1)
    model = getattr(import_module("fastnn"), f"Tabular{kind}")
    return model(categorical_features=task.codes.split(), random_state=0), X


def _splits(name: str, y: np.ndarray) -> Iterable[Sequence[np.ndarray]]:
    if name not in data.HELD_OUT:
        return [train_test_split(np.arange(len(y)), test_size=0.25, random_state=0)]
    splitter = StratifiedKFold if y.dtype.kind == "U" else KFold
    return splitter(5 if len(y) < 1000 else 3, shuffle=True, random_state=0).split(y, y)


def measure(side: str, name: str) -> dict[str, float]:
    """The log loss or RMSE, the share of wrong classes, and the seconds to fit and predict."""
    X, y = data.load(name)
    model, X = _model_and_table(side, data.TASKS[name], X)
    errors, wrong, start = [], [], time.perf_counter()
    for train, test in _splits(name, y):
        model.fit(X.iloc[train], y[train])
        if y.dtype.kind != "U":
            errors.append(root_mean_squared_error(y[test], model.predict(X.iloc[test])))
            continue
        test = test[np.isin(y[test], model.classes_)]
        probabilities = model.predict_proba(X.iloc[test])
        errors.append(log_loss(y[test], probabilities, labels=model.classes_))
        wrong.append(np.mean(model.classes_[probabilities.argmax(axis=1)] != y[test]))
    found = {"rows": len(y), "error": np.mean(errors), "seconds": time.perf_counter() - start}
    return found | ({"wrong": np.mean(wrong)} if wrong else {})


def _table(sides: dict[str, dict[str, dict[str, float]]]) -> str:
    reference = list(sides)[1]
    others = [side for side in sides if side != reference]
    rows, ratios = [], {side: [] for side in others}
    for name, found in sides[reference].items():
        for side in others:
            ratios[side].append(sides[side][name]["error"] / found["error"])
        measure = "log loss" if "wrong" in found else "RMSE"
        cells = [f"{ratios[side][-1]:.3f}" for side in others]
        rows.append([name, f"{found['rows']:,}", measure, number(found["error"]), *cells])
    seconds = [sum(x["seconds"] for x in sides[side].values()) for side in (reference, *others)]
    rows.append(["Median", "", "", "", *(f"{median(ratios[side]):.3f}" for side in others)])
    rows.append(["Seconds in all", "", "", *map(number, seconds)])
    return table(["Table", "Rows", "Error", reference, *(f"{x}, over it" for x in others)], rows)


def publish() -> None:
    for name, saved in report.load("tabular").items():
        report.publish(f"tables {name}", _table(saved["sides"]), f"Measured on {saved['machine']}.")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.tabular",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("tables", choices=SETS)
    parser.add_argument(
        "--sides", nargs="+", help="measure only these, and keep the others' results"
    )
    options = parser.parse_args(arguments)
    names, sides = SETS[options.tables]
    saved = report.load("tabular")
    results = dict.fromkeys(sides, {}) | saved.get(options.tables, {}).get("sides", {})
    for side in options.sides or sides:
        results[side] = {}
        with Worker(1, tree=checkout.release() if side == RELEASE else ROOT) as worker:
            for name in names:
                results[side][name] = found = worker.call("bench.tabular:measure", side, name)
                print(
                    f"{side}, {name}: {found['error']:.5g} in {found['seconds']:.1f} s", flush=True
                )
    if options.tables != "tuning":
        saved[options.tables] = {"sides": results, "machine": report.machine()}
        report.save("tabular", saved)
    if all(results.values()):
        print(_table(results)) if options.tables == "tuning" else publish()


if __name__ == "__main__":
    main()
