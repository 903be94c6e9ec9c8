"""Where many models are fitted, those of one shape share the work of recording and compiling."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from .._checks import is_ours
from .._compiler import threads
from .._compiler.blueprint import Blueprint, CopiedRunner
from .._compiler.native import NativeRunner
from ..layers import Layer, Module
from .network import Network

SHAPES_KEPT = 64

T = TypeVar("T")

_is_on = ContextVar("sharing_plans", default=False)
_known: deque[tuple[Any, Any]] = deque(maxlen=SHAPES_KEPT)  # keys and values; keys may hold lists


@contextmanager
def sharing_plans() -> Iterator[None]:
    token = _is_on.set(True)
    try:
        yield
    finally:
        _is_on.reset(token)


def _form(layer: Layer) -> tuple:
    """All that a built-in layer puts into a plan. How its weights began is not part of that."""
    settings = [getattr(layer, name) for name in layer._checks if name != "init"]
    branches = [list(map(_form, branch)) for branch in getattr(layer, "_branches", ())]
    return type(layer), settings, list(layer._parameters), branches


def _key(network: Network, job: Any) -> tuple | None:
    """None unless the network's settings tell all that it does. A module may read anything."""
    if job is None or not _is_on.get() or network.backend != "native":
        return None
    if not all(is_ours(type(x)) and not isinstance(x, Module) for x in network.all_layers):
        return None
    standing = network.frozen(), network.store.progress.missed
    forms = list(map(_form, network.layers))
    return job, network.dtype, network.input_shape, threads.forced, standing, forms


def _look_up(key: tuple | None) -> Any:
    return key and next((value for known, value in reversed(_known.copy()) if known == key), None)


def shared_fact(network: Network, job: Any, find: Callable[[], T]) -> T:
    """`find()`, or what it gave for the same `job` and a network of the same shape."""
    if (fact := _look_up(key := _key(network, job))) is None:
        fact = find()
        if key:
            _known.append((key, fact))
    return fact


def shared_runner(
    network: Network,
    job: Any,
    make: Callable[[], Any],
    rows: int,
    *,
    training: bool,
    shuffle_seed: int | None = None,
) -> Any:
    """`make()`, or its like from a blueprint. `job` is all else that the plan depends on."""
    if (key := _key(network, job and (job, rows, training, shuffle_seed is None))) is None:
        return make()
    store, blank = network.store, network.recording(rows, training=training)
    vectors = [store.values, store.gradients, *store.moments] if training else [store.values]
    seeds = [*blank.mask_seeds.values(), *([] if shuffle_seed is None else [shuffle_seed])]
    if blueprint := _look_up(key):
        return CopiedRunner(blank, blueprint, vectors, seeds)
    runner: NativeRunner = make()
    graph = runner.graph
    if not (runner.needs_python or graph.is_pinned or graph.complaints or graph.streams):
        blueprint = Blueprint(runner, vectors, seeds)
        if blueprint.is_complete():
            _known.append((key, blueprint))
    return runner
