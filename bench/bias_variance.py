"""A bias-variance study of 200 small networks, beside scikit-learn's MLP taking the same steps."""

import time
from statistics import median

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn import neural_network

import fastnn as nn
from bench import report
from bench.report import number
from bench.worker import Worker

ROUNDS, EPOCHS = 200, 500
LIBRARIES = {"fastnn": nn, "scikit-learn": neural_network}
# scikit-learn's study is the long one, so it runs once, between fastnn's.
TURNS = ("fastnn", "scikit-learn", "fastnn", "fastnn")


def study(library: str, rounds: int) -> dict[str, float]:
    problem = nn.datasets.Sine(rows=100)
    mlp = LIBRARIES[library].MLPRegressor(
        hidden_layer_sizes=(32, 32), max_iter=EPOCHS, n_iter_no_change=EPOCHS
    )
    settings = {"sample": problem.sample, "truth": problem.truth, "n_jobs": 2, "progress": False}
    run, start = nn.analysis.bias_variance, time.perf_counter()
    result = run(mlp, problem.grid(), rounds=rounds, **settings)
    return {"seconds": time.perf_counter() - start, **result.means}


def measure(rounds: int = ROUNDS) -> dict[str, dict[str, float]]:
    for library in LIBRARIES:
        study(library, 4)  # starts the workers
    runs = {library: [] for library in LIBRARIES}
    for library in TURNS:
        runs[library].append(study(library, rounds))
    results = {
        library: {key: median(run[key] for run in done) for key in done[0]}
        for library, done in runs.items()
    }
    if not np.isclose(*(result["variance"] for result in results.values()), rtol=0.05):
        raise RuntimeError(f"the two studies did not find the same variance: {results}")
    return results


def publish() -> None:
    sentences = [
        f"{name} takes {number(result['seconds'])} s and finds a bias² of "
        f"{number(result['bias²'])} and a variance of {number(result['variance'])}."
        for name, result in report.load("bias_variance").items()
    ]
    if sentences:
        report.publish("bias_variance", " ".join(sentences))


def main() -> None:
    with Worker(2, environment={}) as worker:
        results = worker.call("bench.bias_variance:measure")
        worker.call("bench.bias_variance:stop_workers")
    report.save("bias_variance", results)
    publish()


def stop_workers() -> None:
    """joblib's processes would otherwise outlive the one that started them."""
    get_reusable_executor().shutdown()


if __name__ == "__main__":
    main()
