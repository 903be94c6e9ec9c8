"""An ensemble in which validation rows decide how much each kind of network counts.

Each round holds out some rows, and trains one network of each kind on the rest. A kind that is
clearly worse after the first rounds is trained no further; if both remain, they are blended.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from .._compiler.threads import get_num_threads
from .._many import fit_many
from ._tabular_losses import Objective
from ._tabular_members import LARGE, Fold, Member, Training
from ._tabular_predictor import Ensemble
from ._tabular_rows import Rows

CLEARLY_WORSE = 3.0  # standard errors
_BLAS = threading.Lock()  # its limit is the process's, and two fits would restore each other's


def fit_ensemble(
    training: Training,
    splits: Iterator[tuple[Rows, np.ndarray]],
    rounds: int,
    kinds: list[str],
    seed: int,
    verbose: int,
) -> Ensemble:
    """Train the networks. `splits` gives each round's validation rows and training weights."""
    members: dict[str, list[Member]] = {kind: [] for kind in kinds}
    first, seeds = math.ceil(rounds / 4) if len(kinds) > 1 else rounds, itertools.count(seed)
    with tqdm(
        total=rounds * len(kinds) * training.epochs, unit="epoch", disable=not verbose
    ) as bar:
        for stage in filter(None, [range(first), range(first, rounds)]):
            seed_of = dict(zip(itertools.product(members, stage), seeds, strict=False))
            # Rounds that wait their turn hold memory, so a large table takes one for each thread.
            at_once = get_num_threads() if len(training.rows) >= LARGE else rounds
            for start in stage[::at_once]:
                numbers = range(start, min(start + at_once, stage.stop))
                for member in _trained(training, splits, numbers, seed_of, bar.update):
                    members[member.kind].append(member)
                    if verbose:
                        bar.write(member.summary())
            held_out = HeldOut.of(members)
            members = {kind: members[kind] for kind in held_out.contenders()}
            bar.total = bar.n + (rounds - stage.stop) * len(members) * training.epochs

    shares = held_out.best_shares(list(members))
    models = {kind: [member.model for member in members[kind]] for kind in shares}
    paths = [
        share / rounds * member.slopes
        for kind, share in shares.items()
        for member in members[kind]
        if member.slopes is not None
    ]
    slopes = np.sum(paths, axis=0) if paths else None
    return Ensemble(training.encoder, training.objective, models, shares, slopes)


def _trained(
    training: Training,
    splits: Iterator[tuple[Rows, np.ndarray]],
    numbers: range,
    seed_of: dict[tuple[str, int], int],
    on_epoch: Callable[[], Any],
) -> list[Member]:
    """Return the members of these rounds."""
    with _BLAS, threadpool_limits(1, "blas"):  # or the slopes would depend on its threads
        folds = {number: Fold(training, *next(splits)) for number in numbers}
    new = [Member(training, folds[n], k, n, seed) for (k, n), seed in seed_of.items() if n in folds]
    fit_many([m.model for m in new], each=[m.fit_options(on_epoch) for m in new])
    for member in new:
        member.finish()
    return new


@dataclass
class HeldOut:
    """What each kind of network predicted for the rows that it had not trained on."""

    predictions: dict[str, np.ndarray]
    objective: Objective
    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, members: dict[str, list[Member]]) -> HeldOut:
        predictions = {kind: np.vstack([m.held_out for m in ms]) for kind, ms in members.items()}
        some = next(iter(members.values()))
        about_rows = map(np.concatenate, zip(*(m.about_held_out for m in some), strict=True))
        return cls(predictions, some[0].training.objective, *about_rows)

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return self.weights * self.objective.of_rows(predictions, self.targets)

    def contenders(self) -> list[str]:
        """Return the kinds that a paired test cannot tell from the best."""
        group = np.unique(self.groups, return_inverse=True)[1]  # the rows of one err together
        losses = {k: np.bincount(group, self.losses(p)) for k, p in self.predictions.items()}
        best = min(losses.values(), key=np.mean)
        return [
            kind
            for kind, loss in losses.items()
            if not np.mean(loss - best) > CLEARLY_WORSE * np.std(loss - best) / np.sqrt(len(best))
        ]

    def best_shares(self, kinds: list[str]) -> dict[str, float]:
        """Return the positive shares, in twentieths, whose blend has the least loss."""
        if len(kinds) == 1:
            return {kinds[0]: 1.0}
        one, other = (self.predictions[kind].astype(np.float64) for kind in kinds)
        best = min(range(21), key=lambda n: self.losses((n * one + (20 - n) * other) / 20).sum())
        return {kind: n / 20 for kind, n in zip(kinds, (best, 20 - best), strict=True) if n}
