"""A BN-Inception training step beside PyTorch: time and peak memory."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module

import numpy as np

from bench import report
from bench.race import race, start_workers
from bench.report import number
from bench.sides import SIDES
from bench.worker import Worker, peak_memory, reset_peak_memory

BATCH, CLASSES, LEARNING_RATE, MOMENTUM = 8, 1000, 0.01, 0.9
LIBRARIES = {"fastnn": "bench.sides.with_fastnn", "torch": "bench.sides.with_torch"}


def trainer(side: str) -> Callable[[int], float]:
    """`fit(steps)` on one batch of random images."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((BATCH, 224, 224, 3), np.float32)
    y = rng.integers(CLASSES, size=BATCH)
    if side == "torch":
        import torch

        from bench.sides import torch_inception, with_torch

        model = torch_inception.bn_inception(CLASSES)
        optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)
        criterion = torch.nn.CrossEntropyLoss()
        step = with_torch.eager_step(lambda X, y: criterion(model(X), y), optimizer)
        return with_torch.epoch_loop(step, X, y, BATCH)

    from bench.sides.with_fastnn import use_worker_threads
    from fastnn import SGD, models

    use_worker_threads()
    model = models.bn_inception(CLASSES)
    optimizer = SGD(LEARNING_RATE, momentum=MOMENTUM)
    settings = {"loss": "cross_entropy", "optimizer": optimizer, "batch_size": BATCH, "verbose": 0}
    return lambda steps: float(model.fit(X, y, epochs=steps, **settings)["loss"][-1])


def training_memory(side: str) -> float:
    """Peak megabytes for building the model and two steps, beyond the imported library."""
    import_module(LIBRARIES[side])
    if side == "torch":
        import_module("torch._dynamo")  # PyTorch's optimizers import it on first use
    before = reset_peak_memory()
    trainer(side)(2)
    return (peak_memory() - before) / 1e6


def compare(sides: Sequence[str]) -> None:
    sides = [side for side in LIBRARIES if side in sides]
    results = report.load("inception")
    with start_workers(sides) as workers:
        for (side, _), worker in workers.items():
            worker.load("bench.inception:trainer", side)
        first_losses = {key: worker.time(1)[1] for key, worker in workers.items()}
        for side, seconds in race(workers, seconds=0.1, rounds=3).items():
            if not workers[side, 2].time(1)[1] < first_losses[side, 2]:
                raise SystemExit(f"BN-Inception's loss does not fall with {side}")
            results[side] = {"seconds": seconds}
    for side in sides if sys.platform == "linux" else []:
        with Worker(2, environment={}) as worker:
            results[side]["megabytes"] = worker.call("bench.inception:training_memory", side)
    report.save("inception", results)
    publish()


def publish() -> None:
    results = report.load("inception")
    sentences = []
    for side, result in results.items():
        seconds = result["seconds"]["2"] if side == "fastnn" else min(result["seconds"].values())
        memory = f" and {number(result['megabytes'])} MB" if "megabytes" in result else ""
        sentences.append(f"{SIDES[side].title} takes {number(1e3 * seconds)} ms{memory}.")
    if sentences:
        report.publish("inception", " ".join(sentences))
