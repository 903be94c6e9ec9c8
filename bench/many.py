"""Many small models: early stopping beside release 0.1, and `tiny` networks beside JAX's vmap."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from statistics import median

import numpy as np

from bench import checkout, report
from bench.networks import NETWORKS, Network
from bench.race import THREADS
from bench.report import number, table
from bench.sides import SIDES, installed
from bench.worker import KEEP_FREED_MEMORY, ROOT, Worker

FITS, ROWS, MOST_EPOCHS, PATIENCE = 100, 150, 200, 20
TINY_MODELS, TINY_EPOCHS = 256, 3
ROUNDS = 3

Job = Callable[[int], float]  # does its work so many times, and returns the models' mean loss
Results = dict[str, dict[str, float]]  # seconds, by entrant and thread count


def early_stopping(together: bool) -> Job:
    """The timing includes making the models."""
    import fastnn as nn  # the release's, in its worker

    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 5))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, ROWS)
    options = dict(loss="mse", epochs=MOST_EPOCHS, validation_split=0.2)
    options["callbacks"] = [nn.EarlyStopping(patience=PATIENCE)]

    def layers() -> list:
        return [nn.Dense(24), nn.ReLU(), nn.Dense(12), nn.ReLU(), nn.Dense(1)]

    def run(repeats: int) -> float:
        models = [nn.Sequential(layers(), seed=seed) for seed in range(repeats * FITS)]
        if together:
            histories = nn.fit_many(models, X, y, **options)
        else:
            histories = [model.fit(X, y, **options) for model in models]
        return float(np.mean([min(history["val_loss"]) for history in histories]))

    return run


def tiny_with_fastnn(network: Network, count: int) -> Job:
    import fastnn as nn
    from bench.sides.with_fastnn import OPTIMIZERS, build

    models, (X, y) = [build(network, seed=seed) for seed in range(count)], network.data()
    optimizer = OPTIMIZERS[network.optimizer](network.learning_rate)
    options = dict(loss="cross_entropy", optimizer=optimizer, batch_size=network.batch)

    def run(epochs: int) -> float:
        histories = nn.fit_many(models, X, y, epochs=epochs, **options)
        return float(np.mean([history["loss"][-1] for history in histories]))

    return run


def _race(entrants: dict[str, tuple], count: int, warm_up: bool) -> Results:
    """An entrant is a side and the job to load. All must reach the same loss."""
    with ExitStack() as stack:
        workers = {}
        for name, (side, *job) in entrants.items():
            environment = KEEP_FREED_MEMORY | (SIDES[side].environment or {})
            tree = checkout.release() if side == "release" else ROOT
            for k in THREADS:
                workers[name, k] = worker = stack.enter_context(Worker(k, environment, tree))
                worker.load(*job)
                if warm_up:
                    worker.time(1)
        rounds = [{key: w.time(count) for key, w in workers.items()} for _ in range(ROUNDS)]
    losses = {key: loss for key, (_, loss) in rounds[-1].items()}
    if max(losses.values()) > 1.02 * min(losses.values()):
        raise RuntimeError(f"the sides did not train alike: {losses}")
    return {
        name: {str(k): median(taken[name, k][0] for taken in rounds) for k in THREADS}
        for name in entrants
    }


def race_early_stopping() -> Results:
    job = "bench.many:early_stopping"
    entrants = {
        "`fit_many`": ("fastnn", job, True),
        "`fit` in a loop": ("fastnn", job, False),
        "`fit` in a loop, fastnn 0.1": ("release", job, False),
    }
    return _race(entrants, 1, warm_up=False)


def race_tiny() -> Results:
    given = NETWORKS["tiny"], TINY_MODELS
    entrants = {"`fit_many`": ("fastnn", "bench.many:tiny_with_fastnn", *given)}
    for side in installed(["jax", "jax-eigen"]):
        entrants[side] = (side, "bench.sides.with_jax:trainer_of_many", *given)
    results = _race(entrants, TINY_EPOCHS, warm_up=True)  # JAX compiles
    if peers := [results.pop(side) for side in list(results) if side in SIDES]:
        results["JAX, `vmap` over a `scan`"] = {k: min(t[k] for t in peers) for k in peers[0]}
    return results


RACES = {"early stopping": race_early_stopping, "tiny": race_tiny}


def summary(results: dict[str, Results]) -> str:
    rows = []
    for work, times in results.items():
        ours = min(times["`fit_many`"].values())
        for name, seconds in times.items():
            ratio = min(seconds.values()) / ours
            rows.append([f"{work}: {name}", *map(number, seconds.values()), f"{ratio:.1f}"])
    return table(["Work", "Seconds, 1 thread", "2 threads", "Best, over `fit_many`'s"], rows)


def publish() -> None:
    if saved := report.load("many"):
        report.publish("many", summary(saved["seconds"]), f"Measured on {saved['machine']}.")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.many", description=__doc__)
    parser.add_argument("--only", choices=RACES, help="run one race, and only print its times")
    if only := parser.parse_args(arguments).only:
        print(summary({only: RACES[only]()}))
        return
    results = {work: race() for work, race in RACES.items()}
    report.save("many", {"machine": report.machine(), "seconds": results})
    publish()


if __name__ == "__main__":
    main()
