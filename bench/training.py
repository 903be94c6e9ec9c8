"""Time `fit` on one network for several sides, and read the outcome.

A result maps each side to its "us" per step by thread count, its "loss" after the first fit, and
the "first_call" seconds that this fit took beyond its steps.
"""

from functools import partial
from statistics import median
from typing import Any

import numpy as np

from bench.module_cases import Case
from bench.networks import Network
from bench.race import CLEARLY_SLOWER, Entrant, median_of, race
from bench.sides import OURS, PEERS, SIDES, can_train, trainer_of
from bench.worker import Worker

# The sides start from the same weights, but each draws its own shuffles and dropout masks.
LOSS_TOLERANCE = 0.1
LEAST_EPOCHS = 3

Result = dict[str, dict[str, Any]]


def time_training(network: Network | Case, workers: dict[Entrant, Worker], **timing: Any) -> Result:
    """`timing` has the options of `race`."""
    workers = {key: worker for key, worker in workers.items() if can_train(key[0], network)}
    first_fits = {}
    for (side, threads), worker in workers.items():
        worker.load(trainer_of(side, network), network)
        first_fits[side, str(threads)] = worker.time(network.epochs)

    result = {}
    for side, epoch in race(workers, least=LEAST_EPOCHS, **timing).items():
        best = min(epoch, key=epoch.get)
        taken, loss = first_fits[side, best]
        result[side] = {
            "us": {threads: 1e6 * time / network.steps for threads, time in epoch.items()},
            "loss": loss,
            "first_call": max(0.0, taken - network.epochs * epoch[best]),
        }
    return result


def still_racing(workers: dict[Entrant, Worker], passes: list[Result]) -> dict[Entrant, Worker]:
    """After a first pass: fastnn, and the peers that could turn out to be the fastest."""
    if not passes:
        return workers
    first, peer = passes[0], fastest_peer(passes[0])
    limit = CLEARLY_SLOWER * best_us(first, peer) if peer else 0
    sides = [s for s in first if s in OURS or (s in PEERS and best_us(first, s) <= limit)]
    return {key: worker for key, worker in workers.items() if key[0] in sides}


def over_passes(passes: list[Result]) -> Result:
    """The first result, with each time replaced by its median, and fastnn's gain in each pass."""
    us = median_of([{side: figures["us"] for side, figures in one.items()} for one in passes])
    result = {side: figures | {"us": us[side]} for side, figures in passes[0].items()}
    if "fastnn" in result and fastest_peer(result):
        result["fastnn"]["gains"] = [speedup(one) for one in passes]
    return result


def best_us(result: Result, side: str) -> float:
    return min(result[side]["us"].values())


def by_title(result: Result) -> dict[str, str]:
    """The faster variant of each library in a result."""
    variants: dict[str, list[str]] = {}
    for side in filter(result.__contains__, SIDES):
        variants.setdefault(SIDES[side].title, []).append(side)
    return {title: min(sides, key=partial(best_us, result)) for title, sides in variants.items()}


def fastest_peer(result: Result) -> str | None:
    peers = [side for side in PEERS if side in result]
    return min(peers, key=lambda side: best_us(result, side), default=None)


def speedup(result: Result) -> float | None:
    """The fastest peer at its best thread count, over fastnn as it comes on two cores."""
    peer = fastest_peer(result)
    return best_us(result, peer) / result["fastnn"]["us"]["2"] if peer else None


def loss_gap(result: Result) -> float:
    """How far the sides' losses stray from their median, as a share of it. NaN if one is."""
    losses = [figures["loss"] for figures in result.values()]
    middle = median(losses)
    return float(np.max(np.abs(np.subtract(losses, middle)))) / middle


def require_same_loss(results: dict[str, Result]) -> None:
    """A side that learns something else has not done the same work, so its time means nothing."""
    for name, result in results.items():
        if not loss_gap(result) <= LOSS_TOLERANCE:
            losses = {side: round(figures["loss"], 3) for side, figures in result.items()}
            raise SystemExit(f"The sides reach different losses on {name}: {losses}")
