"""A small ensemble in which validation rows decide how much each kind of network counts.

The rows are dealt into folds. Each round holds one fold out and trains one network of every
recipe on the rest. A recipe that is clearly worse on the held-out rows leaves the race; those
that remain are blended.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from ._table import Table
from ._tabular_network import Member, Recipe, Rows

LARGE_TABLE = 5_000  # rows; from here a tenth is enough to validate on
CLEARLY_WORSE = 3.0  # standard errors
CHUNK = 8_192  # rows encoded at a time when predicting, which bounds the memory


@dataclass
class Ensemble:
    """Trained networks by recipe, and each recipe's share of the prediction."""

    members: dict[str, list[Member]]
    shares: dict[str, float]

    def predict(self, table: Table) -> np.ndarray:
        chunks = (table[start : start + CHUNK] for start in range(0, len(table), CHUNK))
        return np.concatenate([self._blend(chunk) for chunk in chunks])

    def _blend(self, table: Table) -> np.ndarray:
        means = [np.mean([m.predict(table) for m in group], 0) for group in self.members.values()]
        return np.average(means, axis=0, weights=list(self.shares.values()))


def deal_folds(strata: np.ndarray, rounds: int, rng: np.random.RandomState) -> list[np.ndarray]:
    """Return a mask of validation rows for each round. A class's only row is always trained on."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    order = order[np.bincount(strata)[strata[order]] > 1]
    if len(order) == 0:
        raise ValueError("Every class has one row only, so none is left to validate on.")
    folds = min(5 if len(strata) < LARGE_TABLE else 10, len(order))
    fold_of_row = np.full(len(strata), -1)
    fold_of_row[order] = np.arange(len(order)) % folds
    return [fold_of_row == round_ % folds for round_ in range(rounds)]


def fit_ensemble(
    rows: Rows,
    masks: Iterable[np.ndarray],
    recipes: Iterable[Recipe],
    *,
    loss: str,
    seeds: Iterator[int],
    verbose: int,
) -> Ensemble:
    """Train the networks. `masks` marks the validation rows of each round."""
    racing = {recipe.name: recipe for recipe in recipes}
    members: dict[str, list[Member]] = {name: [] for name in racing}
    totals = {name: np.zeros(rows.targets.shape) for name in racing}
    times_held_out = np.zeros(len(rows))

    for round_, validation in enumerate(masks, start=1):
        for name, recipe in racing.items():
            member = Member(recipe, rows[~validation], rows[validation], loss, next(seeds))
            totals[name][validation] += member.predict(rows.table[validation])
            members[name].append(member)
            if verbose:
                curve = member.history["val_loss"]
                print(
                    f"round {round_}, {name}: validation loss {min(curve):.4f} "
                    f"in epoch {np.argmin(curve) + 1} of {len(curve)}"
                )
        times_held_out += validation
        seen = times_held_out > 0
        held_out = rows[seen]
        outputs = {name: totals[name][seen] / times_held_out[seen, None] for name in racing}
        racing = {name: racing[name] for name in contenders(outputs, held_out)}

    shares = blend_shares({name: outputs[name] for name in racing}, held_out)
    return Ensemble({name: members[name] for name in shares}, shares)


def contenders(outputs: dict[str, np.ndarray], rows: Rows) -> list[str]:
    """Return the recipes that a paired test of squared errors cannot tell from the best."""
    errors = {
        name: rows.weights * np.sum((output - rows.targets) ** 2, axis=1)
        for name, output in outputs.items()
    }
    best = min(errors.values(), key=np.mean)
    return [
        name
        for name, error in errors.items()
        if np.mean(error - best) <= CLEARLY_WORSE * np.std(error - best) / np.sqrt(len(rows))
    ]


def blend_shares(outputs: dict[str, np.ndarray], rows: Rows) -> dict[str, float]:
    """Return the positive shares, summing to 1, whose blend has the least squared error."""
    scale = np.sqrt(rows.weights / rows.weights.sum())[:, None]
    residuals = np.column_stack([(scale * (y - rows.targets)).ravel() for y in outputs.values()])
    # The last equation asks for a sum of 1. It sets the solution's size, not its direction.
    system = np.vstack([residuals, np.ones(len(outputs))])
    shares, _ = nnls(system, np.append(np.zeros(len(residuals)), 1.0))
    return {name: float(s / shares.sum()) for name, s in zip(outputs, shares, strict=True) if s > 0}
