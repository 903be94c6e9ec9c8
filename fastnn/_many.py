"""Fits many models at once, by dealing whole models to threads."""

from __future__ import annotations

import copy
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

from ._checks import is_ours
from ._compiler import threads
from ._train.fitting import as_callbacks, interruption
from ._train.sharing import sharing_plans
from ._train.trainer import DivergenceError
from .history import History
from .layers.chain import walk
from .model import Sequential

Options = dict[str, Any]


def fit_many(
    models: Iterable[Sequential],
    X: Any = None,
    y: Any = None,
    *,
    each: Iterable[Mapping[str, Any]] | None = None,
    verbose: int = 0,
    **options: Any,
) -> list[History]:
    """Fits each model as `model.fit(X, y, **options)` would, bit for bit. Returns the histories.

    `each` has a dict for every model, with the options that differ; it may hold X and y too. Each
    model gets its own copy of `callbacks`; one that `each` gives to one model is used as it is. A
    model that diverges gets a warning and a `history.divergence`, and the others finish.
    `verbose=1` shows a progress bar of models.
    """
    models = _as_models(models)
    calls = _calls(len(models), {"X": X, "y": y, **options}, each)
    alone = len(models) < 2 or any(map(_runs_users_code, models, calls))
    count = 1 if alone else min(threads.get_num_threads(), len(models))

    def fit(number: int) -> History:
        try:
            return _fit(models[number], calls[number])
        except Exception as error:
            error.add_note(f"This happened in the fit of models[{number}].")
            raise

    with sharing_plans(), closing(_deal(fit, len(models), count)) as finished:
        if verbose:
            from tqdm.auto import tqdm  # takes longer to import than a small fit

            finished = tqdm(finished, total=len(models), unit="model")
        done = dict(finished)
    histories = [done[number] for number in range(len(models))]
    if lost := [number for number, history in enumerate(histories) if history.divergence]:
        warnings.warn(
            f"{len(lost)} of {len(models)} models diverged, at positions {lost}. For the first, "
            f"{histories[lost[0]].divergence}",
            RuntimeWarning,
            stacklevel=2,
        )
    return histories


def _as_models(given: Any) -> list[Sequential]:
    models = list(given) if isinstance(given, Iterable) else None
    if models is None or not all(isinstance(model, Sequential) for model in models):
        raise TypeError("fit_many takes a list of Sequential models")
    if len(set(map(id, models))) < len(models):
        raise ValueError("a model is listed twice; make a new one for each place in the list")
    return models


def _calls(count: int, common: Options, each: Any) -> list[Options]:
    """The arguments of each model's `fit`."""
    each = [{}] * count if each is None else list(each)
    if not all(isinstance(own, Mapping) for own in each):
        raise TypeError('each must be a list of dicts, such as [{"optimizer": Adam(0.1)}, ...]')
    if len(each) != count:
        raise ValueError(f"each needs a dict for each of the {count} models, but has {len(each)}")
    common = {name: list(x) if isinstance(x, Iterator) else x for name, x in common.items()}
    calls = [common | dict(own) for own in each]
    if any(call["X"] is None for call in calls):
        raise ValueError("X is missing: give it for all models, or in every dict of each")
    lists = [as_callbacks(call.get("callbacks")) for call in calls]
    uses = Counter(id(callback) for listed in lists for callback in listed)
    for call, own, listed in zip(calls, each, lists, strict=True):
        shared = [x for x in listed if uses[id(x)] > 1 or "callbacks" not in own]
        if refused := [x for x in shared if x._serves_one_model and count > 1]:
            raise ValueError(
                f"copies of one {type(refused[0]).__name__} would overwrite each other's work; "
                'give every model its own, with each=[{"callbacks": [...]}, ...]'
            )
        copies = dict(zip(map(id, shared), copy.deepcopy(shared), strict=True))
        call["callbacks"] = [copies.get(id(callback), callback) for callback in listed]
    return calls


def _runs_users_code(model: Sequential, call: Options) -> bool:
    """In every step. It holds the GIL, and may keep its batch on an object that models share."""
    given = call.get("loss") or model.loss, call.get("optimizer") or model.optimizer
    if any(not (x is None or isinstance(x, str) or is_ours(type(x))) for x in given):
        return True
    return model.backend != "native" or any(x._is_handwritten for x in walk(model.layers))


def _fit(model: Sequential, call: Options) -> History:
    before = model.history
    try:
        return model.fit(**call)
    except DivergenceError as error:
        if model.history is before:  # it came from elsewhere, such as a callback's own model
            raise
        model.history.divergence = str(error)
        return model.history
    finally:
        model.forget_plans()


def _deal(fit: Callable[[int], History], jobs: int, count: int) -> Any:
    """Yields each job's number and result. If it ends early, so do the fits that are running."""
    if count == 1:
        yield from ((number, fit(number)) for number in range(jobs))
        return
    dealt, stop = threading.Event(), threading.Event()

    def work(number: int) -> tuple[int, History]:
        dealt.wait()  # a pool that is interrupted while it starts a thread never waits for it
        if stop.is_set():
            raise CancelledError
        interruption.set(stop)
        threads.one_for_each_job.set(True)
        return number, fit(number)

    pool = ThreadPoolExecutor(count, "fit_many")
    finished: SimpleQueue[Future] = SimpleQueue()
    try:
        for number in range(jobs):
            pool.submit(copy_context().run, work, number).add_done_callback(finished.put)
        dealt.set()
        yield from (_next_of(finished).result() for _ in range(jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.set()
        dealt.set()
        pool.shutdown()


def _next_of(finished: SimpleQueue[Future]) -> Future:
    """Waits in short spells, because on Windows Ctrl-C does not end a wait."""
    while True:
        with suppress(Empty):
            return finished.get(timeout=0.05)
