"""The tabular estimators at their extremes: one row, a million rows, 3,000 classes. Linux only."""

import argparse
import time
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import fastnn as nn
from bench import report
from bench import tabular_data as data
from bench.report import number, table
from bench.worker import Worker, peak_memory, reset_peak_memory

TEST_ROWS = 10_000


def million_rows(rng: np.random.Generator) -> tuple[Any, pd.DataFrame, np.ndarray]:
    """50 columns: floats with gaps, whole numbers, flags, a date, and 2 to 100,000 labels."""
    rows = 1_000_000 + TEST_ROWS
    X = {f"float {i}": rng.normal(size=rows).astype("f8" if i % 2 else "f4") for i in range(24)}
    X |= {f"whole {i}": rng.poisson(3**i, rows).astype(np.int32) for i in range(8)}
    X |= {f"flag {i}": rng.random(rows) < 0.3 for i in range(5)}
    X["day"] = np.datetime64("2020-01-01", "s") + 86_400 * rng.integers(1500, size=rows)
    y = np.sin(2 * X["float 0"]) + X["float 1"] * X["float 2"] + X["flag 0"] + rng.normal(size=rows)
    for count in (2, 3, 4, 5, 8, 12, 20, 30, 100, 1000, 10_000, 100_000):
        codes = rng.integers(count, size=rows)
        X[f"one of {count}"] = pd.Categorical.from_codes(codes, [f"L{i}" for i in range(count)])
        y += rng.normal(0, 0.3, count)[codes]
    for i in range(3, 7):
        X[f"float {i}"][rng.random(rows) < 0.05] = np.nan
    return nn.TabularRegressor(random_state=0), pd.DataFrame(X), y


def many_classes(rng: np.random.Generator) -> tuple[Any, pd.DataFrame, np.ndarray]:
    y = np.arange(30_000 + TEST_ROWS) % 3000
    X = pd.DataFrame(rng.normal(size=(3000, 20))[y] + rng.normal(0, 0.5, (len(y), 20)))
    return nn.TabularClassifier(random_state=0), X, y


FITS = {"A million rows, 50 columns": million_rows, "3,000 classes, 30,000 rows": many_classes}


def fit(name: str) -> dict[str, float]:
    model, X, y = FITS[name](np.random.default_rng(0))
    before, start = reset_peak_memory(), time.perf_counter()
    model.fit(X[:-TEST_ROWS], y[:-TEST_ROWS])
    seconds, score = time.perf_counter() - start, model.score(X[-TEST_ROWS:], y[-TEST_ROWS:])
    table_bytes = int(X[:-TEST_ROWS].memory_usage(deep=True).sum())
    sizes = {"table": table_bytes, "before": before, "peak": peak_memory()}
    return {"seconds": seconds, "score": score, **sizes}


def one_row(name: str) -> float:
    """The median seconds over 300 different rows."""
    X, y = data.load(name)
    kind = nn.TabularClassifier if y.dtype.kind == "U" else nn.TabularRegressor
    model, seconds = kind(random_state=0).fit(X[300:], y[300:]), []
    for row in [X[i : i + 1] for i in range(300)]:
        start = time.perf_counter()
        model.predict(row)
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def publish() -> None:
    if not (saved := report.load("tabular_costs")):
        return
    rows = [
        [
            name,
            number(x["seconds"]),
            *(f"{x[key] / 1e6:,.0f}" for key in ("table", "before", "peak")),
        ]
        + [number(x["score"])]
        for name, x in saved["fits"].items()
    ]
    header = ["Made-up table", "`fit`, s", "DataFrame, MB", "Before", "Peak", "R² or accuracy"]
    times = ", ".join(f"{name} {number(1e3 * x)} ms" for name, x in saved["one row"].items())
    ending = f"Predicting one row of a DataFrame: {times}. Measured on {saved['machine']}."
    report.publish("table costs", table(header, rows), ending)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.tabular_costs", description=__doc__)
    parser.parse_args(arguments)
    results: dict[str, Any] = {"one row": {}, "fits": {}, "machine": report.machine()}
    jobs = [("one row", "one_row", name) for name in ("adult", "modeldata/hotel_rates")]
    for key, function, name in [*jobs, *(("fits", "fit", name) for name in FITS)]:
        with Worker(2, environment={}) as worker:
            results[key][name] = worker.call(f"bench.tabular_costs:{function}", name)
        print(name, results[key][name], flush=True)
    report.save("tabular_costs", results)
    publish()


if __name__ == "__main__":
    main()
