"""Batch norm's statistics for inference, measured on data instead of averaged during training.

Running averages are PyTorch's, and serve well on data of an ordinary scale. They fail in two ways:

- A column far from zero, such as a year, moves the mean by many deviations with each update of
  its weights, so the average is always behind. Float32 cannot even average such a number closely.
- A very small spread stays hidden behind the variance of 1 that the average starts from.

There `fit` measures the statistics instead. It sets the averages aside and puts them back before
it trains on, so the result does not depend on when, or how often, anyone looked.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._data.sources import Dataset
from .._graph import steps
from ..layers.normalization import BatchNorm
from ..layers.parameter import Parameter
from .network import Network
from .step import record_batch
from .store import SetAside

FAR_FROM_ZERO = 10.0  # a mean, in deviations of at least 1
SMALL_VARIANCE = 2e-4
TOLERATED_ERROR = 0.25  # in a normalized value
MOST_BATCHES = 64  # three times as many as a running average remembers


def population_statistics(
    network: Network, data: Dataset, batches: Iterable[tuple[int, int]], shuffle_seed: int | None
) -> list[np.ndarray]:
    """E[μ] and E[σ² m / (m - 1)] for each learning layer, over batches given as (start, rows)."""
    layers, batches = network.learning_batch_norms(), list(batches)
    if not layers:
        return []
    totals = [np.zeros((2, len(layer.gamma))) for layer in layers]
    for rows in dict.fromkeys(rows for _, rows in batches):
        starts = [start for start, size in batches if size == rows]
        for number, mean, var in _measurements(network, data, rows, starts, shuffle_seed):
            totals[number] += rows * np.array([mean, var])
    return [total / sum(rows for _, rows in batches) for total in totals]


def _measurements(
    network: Network, data: Dataset, rows: int, starts: list[int], shuffle_seed: int | None
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each layer's number and statistics in each batch; in shares, if a module calls it again."""
    with network.recording(rows, training=True) as graph:
        graph.measuring = True
        graph.forward(network.layers, record_batch(graph, data, None, shuffle_seed)[0])
    layers = network.learning_batch_norms()
    counts = [len(graph.calls[id(layer)]) for layer in layers]
    calls = [
        (i, graph.symbols_of(x, call)) for i, x in enumerate(layers) for call in range(counts[i])
    ]
    graph.kept.update(named[name] for _, named in calls for name in ("mean", "var"))
    runner = network.runner(graph)
    with runner.bound(data):
        for start in starts:
            table = steps.new_table(1)
            table[0, steps.START], table[0, steps.ROWS] = start, rows
            runner.run(table)
            for i, named in calls:
                m = math.prod(named["input"].shape[:-1])
                mean, var = (
                    runner.read(named[n]).astype(float) / counts[i] for n in ("mean", "var")
                )
                yield i, mean, var * m / (m - 1)
            for i, layer in enumerate(layers):
                if not counts[i]:  # only training reaches it
                    yield i, layer.running_mean, layer.running_var


def may_have_stale_averages(network: Network) -> bool:
    draws = network.store.progress.draws
    return any(_has_unusual_scale(layer, draws) for layer in network.learning_batch_norms())


def replace_stale_averages(network: Network, data: Dataset, batch_size: int) -> None:
    layers, store = network.learning_batch_norms(), network.store
    suspects = [_has_unusual_scale(layer, store.progress.draws) for layer in layers]
    if not any(suspects):
        return
    size = min(batch_size, data.rows)
    batches = [(i * size, size) for i in range(min(MOST_BATCHES, data.rows // size))]
    seed = steps.stream_seed(network.seed, steps.SHUFFLING)
    with np.errstate(all="ignore"):
        measured = population_statistics(network, data, batches, seed)
        measured = [both.astype(network.dtype) for both in measured]
    wrong = map(_is_wrong, layers, measured)
    if not (any(map(min, suspects, wrong)) and all(np.isfinite(m).all() for m in measured)):
        return
    for layer, both in zip(layers, measured, strict=True):
        for name, values in zip(("running_mean", "running_var"), both, strict=True):
            position, running = (
                store.parameters.index(layer._parameters[name]),
                getattr(layer, name),
            )
            store.set_aside += (SetAside(position, running.copy(), values),)
            running[...] = values


def still_in_place(set_aside: Iterable[SetAside], parameters: list[Parameter]) -> list[SetAside]:
    """Those that still count: not where the user, or a step by hand, has changed the statistics."""
    return [
        entry
        for entry in set_aside
        if np.array_equal(parameters[entry.position].array(False), entry.measured)  # type: ignore[arg-type]
    ]


def put_back_averages(network: Network) -> None:
    """A layer that has been frozen since keeps its measurements, as it now trains with them."""
    store = network.store
    if store.set_aside:
        frozen = network.frozen()
        for position, average, _ in still_in_place(store.set_aside, store.parameters):
            if not (frozen and frozen[position]):
                store.parameters[position].value.array[...] = average  # type: ignore[index]
        store.set_aside = ()


def _has_unusual_scale(layer: BatchNorm, batches_seen: int) -> bool:
    """Judged from the averages alone, so that ordinary training pays nothing for it."""
    mean, var = layer.running_mean, layer.running_var
    if (abs(mean) > FAR_FROM_ZERO * np.sqrt(np.maximum(var, 1))).any():
        return True
    from_start = (1 - layer.update_rate) ** batches_seen
    if from_start < layer.eps / 100:
        return False
    return bool(np.median(abs(var - from_start)) < SMALL_VARIANCE * (1 - from_start))


def _is_wrong(layer: BatchNorm, measured: np.ndarray) -> bool:
    """Whether the averages put some unit's normalized values far from where training had them."""
    mean, var = measured.astype(float)
    with np.errstate(all="ignore"):
        used, right = (1 / np.sqrt(v + layer.eps) for v in (layer.running_var, var))
        error = np.hypot((mean - layer.running_mean) * used, np.sqrt(var) * (used - right))
    return bool((error > TOLERATED_ERROR).any())
