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
from ._tabular_network import Member, Recipe
from ._tabular_rows import Rows

CLEARLY_WORSE = 3.0  # standard errors
CHUNK_ROWS, CHUNK_OUTPUTS = 8_192, 2**21  # predicted at a time, which bounds the memory


@dataclass
class Ensemble:
    """Trained networks by recipe, and each recipe's share of the prediction."""

    members: dict[str, list[Member]]
    shares: dict[str, float]

    def predict(self, table: Table) -> np.ndarray:
        means = [np.mean([m.predict(table) for m in group], 0) for group in self.members.values()]
        return np.average(means, axis=0, weights=list(self.shares.values()))


def chunks(table: Table, outputs: int) -> Iterator[Table]:
    size = max(1, min(CHUNK_ROWS, CHUNK_OUTPUTS // outputs))
    return (table[start : start + size] for start in range(0, len(table), size))


def fit_ensemble(
    rows: Rows,
    masks: Iterable[np.ndarray],
    recipes: Iterable[Recipe],
    *,
    seeds: Iterator[int],
    verbose: int,
) -> Ensemble:
    """Train the networks. `masks` marks the validation rows of each round."""
    racing = {recipe.name: recipe for recipe in recipes}
    members: dict[str, list[Member]] = {name: [] for name in racing}
    totals = {name: np.zeros(rows.target_columns.shape) for name in racing}
    times_held_out = np.zeros(len(rows))

    for round_, validation in enumerate(masks, start=1):
        for name, recipe in racing.items():
            member = Member(recipe, rows[~validation], rows[validation], next(seeds))
            parts = map(member.predict, chunks(rows.table[validation], rows.outputs))
            totals[name][validation] += np.vstack([rows.like_target_columns(p) for p in parts])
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
    targets, group = rows.target_columns, np.unique(rows.groups, return_inverse=True)[1]
    errors = {  # by group, since the rows of one err together
        name: np.bincount(group, rows.weights * np.sum((output - targets) ** 2, axis=1))
        for name, output in outputs.items()
    }
    best = min(errors.values(), key=np.mean)
    return [
        name
        for name, error in errors.items()
        if np.mean(error - best) <= CLEARLY_WORSE * np.std(error - best) / np.sqrt(len(best))
    ]


def blend_shares(outputs: dict[str, np.ndarray], rows: Rows) -> dict[str, float]:
    """Return the positive shares, summing to 1, whose blend has the least squared error."""
    targets, scale = rows.target_columns, np.sqrt(rows.weights / rows.weights.sum())[:, None]
    residuals = np.column_stack([(scale * (y - targets)).ravel() for y in outputs.values()])
    # The last equation asks for a sum of 1. It sets the solution's size, not its direction.
    system = np.vstack([residuals, np.ones(len(outputs))])
    shares, _ = nnls(system, np.append(np.zeros(len(residuals)), 1.0))
    return {name: float(s / shares.sum()) for name, s in zip(outputs, shares, strict=True) if s > 0}
