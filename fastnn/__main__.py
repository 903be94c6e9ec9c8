"""The command line: `python -m fastnn demo`."""

from __future__ import annotations

import argparse
import statistics
import time
from typing import Any

from . import L2, Adam, CrossEntropy, EarlyStopping, Sequential, datasets, models
from ._compiler.threads import get_num_threads
from ._native.builds import ISA

TIMED_EPOCHS, TIMED_ROUNDS = 2, 5


def _new_model(backend: str) -> Sequential:
    return models.mlp([256, 128], 10, batch_norm=True, dropout=0.2, seed=0, backend=backend)


def _recipe() -> dict[str, Any]:
    loss = CrossEntropy(label_smoothing=0.1)
    return dict(loss=loss, optimizer=Adam(2e-3), regularizer=L2(0.1), batch_size=32)


def _seconds_per_epoch(X: Any, y: Any) -> dict[str, float]:
    """The backends take turns at the same steps, so a busy spell slows both."""
    sides = {backend: _new_model(backend) for backend in ("native", "numpy")}
    times: dict[str, list[float]] = {backend: [] for backend in sides}
    for _ in range(TIMED_ROUNDS):
        for backend, model in sides.items():
            started = time.perf_counter()
            model.fit(X, y, epochs=TIMED_EPOCHS, **_recipe())
            times[backend].append((time.perf_counter() - started) / TIMED_EPOCHS)
    return {backend: statistics.median(seconds) for backend, seconds in times.items()}


def _demo() -> None:
    X, y, X_test, y_test = datasets.load_digits()
    model = _new_model("native").build(X.shape[1:])
    print(f"Handwritten digits: {len(X):,} images to learn from, {len(X_test):,} to test on\n")
    print(model.summary(), end="\n\n", flush=True)

    stopping = EarlyStopping(patience=15)
    history = model.fit(
        X, y, epochs=200, validation_split=0.1, callbacks=[stopping], verbose=1, **_recipe()
    )
    print(f"\nearly stopping:  kept epoch {history.best_epoch} of {history.epochs}")
    print(f"test accuracy:   {model.evaluate(X_test, y_test)['accuracy']:.1%}")
    print(f"instruction set: {ISA}")
    print(f"threads:         {get_num_threads()} in use at most; fewer where that is faster")

    seconds = _seconds_per_epoch(X, y)
    print(
        f"speed-up:        {seconds['numpy'] / seconds['native']:.1f} times the NumPy backend "
        f"({1e3 * seconds['native']:.1f} ms an epoch against {1e3 * seconds['numpy']:.1f} ms)"
    )


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastnn")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("demo", help="train a network on handwritten digits, and time it")
    parser.parse_args()
    _demo()


if __name__ == "__main__":
    _main()
