"""The members of a tabular ensemble: how they differ, and how each is trained.

The numbers here were chosen on the tables of `bench/tabular_data.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..layers import TableNetwork
from ..losses import RowLoss
from ..model import Sequential
from ..optimizers import Adam
from ..schedules import CosineDecay
from ._tabular_averaging import BestAverage
from ._tabular_inputs import Encoder, Inputs
from ._tabular_linear import fit_slopes, linear_path
from ._tabular_losses import Objective
from ._tabular_rows import Rows, chunks


class Recipe(NamedTuple):
    bins: float  # as a share of those that the table's size allows
    batch_norm: bool
    dropout: float
    l1: float
    label_l2: float
    lr: float


RECIPES = {
    "smooth": [
        Recipe(0, False, 0.15, 0.5, 5, 0.006),
        Recipe(0, False, 0.15, 1.0, 15, 0.01),
    ],
    "binned": [
        Recipe(1.0, False, 0.2, 0.5, 15, 0.003),
        Recipe(1.0, True, 0.1, 0.3, 4, 0.002),
        Recipe(0.4, False, 0.3, 1.0, 40, 0.003),
        Recipe(1.0, False, 0.05, 0.5, 4, 0.002),
        Recipe(0.5, True, 0.1, 0.5, 15, 0.003),
        Recipe(1.0, True, 0.2, 1.0, 1, 0.003),
        Recipe(0.7, False, 0.05, 0.3, 8, 0.0015),
        Recipe(1.0, True, 0.1, 0.5, 30, 0.003),
    ],
}
WEIGHT_DECAY = {"smooth": 0.05, "binned": 0.3}
SMALL, LARGE = 4_000, 100_000  # rows


class Training(NamedTuple):
    """What all the members share."""

    rows: Rows
    encoder: Encoder
    inputs: Inputs
    objective: Objective
    epochs: int


class Fold:
    """The rows that a round validates on, and the linear path that the others give.

    Held-out rows stay in the inputs with a weight of zero, so that no member needs its own copy.
    """

    def __init__(self, training: Training, validation: Rows, weights: np.ndarray) -> None:
        self.validation, self.inputs = validation, training.encoder.transform(validation.table)
        self.weights = (weights / weights.mean()).astype(np.float32)
        self.slopes = None
        if training.objective.is_additive and len(training.encoder.varying):
            self.slopes = fit_slopes(training.encoder, training.rows, weights)


class Member:
    """One network, which learns what its linear path leaves unexplained."""

    def __init__(self, training: Training, fold: Fold, kind: str, number: int, seed: int) -> None:
        self.training, self.fold, self.kind, self.number = training, fold, kind, number
        self.recipe, self.slopes = choose_recipe(training, kind, number), fold.slopes
        if fold.slopes is not None and kind == "binned" and number % 2:  # one more way to differ
            self.slopes = fold.slopes * training.encoder.scale.may_trend[:, None]
        self.model = Sequential([_network(training, kind, self.recipe)], seed=seed)

    def fit_options(self, on_epoch: Callable[[], Any]) -> dict[str, Any]:
        rows, validation = self.training.rows, self.fold.validation
        batch_size = choose_batch_size(len(rows))
        steps = self.training.epochs * math.ceil(len(rows) / batch_size)
        rate = CosineDecay(self.recipe.lr, steps, warmup=min(100, steps // 4))
        patience = max(3, self.training.epochs / 7, 400 * batch_size / len(rows))
        held_out = {
            "X": self.fold.inputs,
            "y": self._unexplained(validation),
            "sample_weight": validation.weights / validation.weights.mean(),
        }
        return {
            "X": self.training.inputs,
            "y": self._unexplained(rows),
            "sample_weight": self.fold.weights,
            "loss": self.training.objective.for_networks(),
            "optimizer": Adam(rate, betas=(0.9, 0.95), weight_decay=WEIGHT_DECAY[self.kind]),
            "epochs": self.training.epochs,
            "batch_size": batch_size,
            "callbacks": [BestAverage(held_out, patience, on_epoch)],
        }

    def finish(self) -> None:
        """Keep only what predicting needs, and predict the held-out rows."""
        loss = None if isinstance(self.model.loss, RowLoss) else self.model.loss  # it is code
        self.model.update_state(loss=loss, optimizer=None, moments=[])
        network: Any = self.model.layers[0]
        if network.bins:
            network.curves.sum_up()
        self.held_out = self._held_out_predictions()
        rows = self.fold.validation
        self.about_held_out = rows.targets, rows.weights, rows.groups
        self.model.forget_plans()
        del self.fold

    def summary(self) -> str:
        history = self.model.history
        return (
            f"round {self.number + 1}, {self.kind}: validation loss "
            f"{min(history.get('val_loss', [math.nan])):.4f} "
            f"in epoch {history.best_epoch} of {history.epochs}"
        )

    def _held_out_predictions(self) -> np.ndarray:
        """Return those for the fold's rows; of classes, only the true one's probability."""
        rows, parts = self.fold.validation, []
        for part in chunks(len(rows), rows.outputs):
            inputs = {key: array[part] for key, array in self.fold.inputs.items()}
            outputs = self.training.objective.meaning(self.model.predict(inputs))
            if rows.has_classes:
                outputs = np.take_along_axis(outputs, rows.targets[part, None], axis=1)
            parts.append(outputs)
        if self.slopes is None:
            return np.vstack(parts)
        return np.vstack(parts) + linear_path(self.training.encoder, rows.table, self.slopes)

    def _unexplained(self, rows: Rows) -> np.ndarray:
        if self.slopes is None:
            return rows.targets
        explained = linear_path(self.training.encoder, rows.table, self.slopes)
        return (rows.targets - explained).astype(np.float32)


def _network(training: Training, kind: str, recipe: Recipe) -> TableNetwork:
    rows, encoder = training.rows, training.encoder
    curves, embedded = len(encoder.edges), int(encoder.embedded.sum())
    widths = (128, 128) if len(rows) < SMALL else (256, 128) if len(rows) < LARGE else (256, 256)
    # Every weight moves in every step, so many columns or labels get fewer each.
    label_width = min(1024 // max(1, embedded), 2**19 // max(1, encoder.labels))
    return TableNetwork(
        (96, 96) if kind == "smooth" else widths,
        rows.outputs,
        bins=math.ceil(recipe.bins * encoder.bins) if curves else 0,
        curve_width=int(np.clip(1024 // max(1, curves), 1, 8)),
        options=encoder.options,
        labels=encoder.labels,
        label_width=int(np.clip(label_width, 4, 16)),
        smooth=kind == "smooth",
        batch_norm=recipe.batch_norm,
        dropout=recipe.dropout,
        l1=recipe.l1,
        label_l2=recipe.label_l2,
    )


def choose_recipe(training: Training, kind: str, number: int) -> Recipe:
    recipe = RECIPES[kind][number % len(RECIPES[kind])]
    if training.objective.finds_a_quantile:  # noise in the outputs would pass for spread in y
        return recipe._replace(batch_norm=False, dropout=0.0)
    if kind == "binned" and len(training.rows) < SMALL:  # here batch norm does every member good
        return recipe._replace(batch_norm=True, dropout=recipe.dropout / 2, lr=1.5 * recipe.lr)
    return recipe


def choose_batch_size(rows: int) -> int:
    """About a sixteenth of the rows, from 32 to 256; twice that for a large table."""
    return min(max(32, rows // 16), 256 if rows < LARGE else 512, rows)


def choose_epochs(rows: int, outputs: int) -> int:
    """45, but from 1,000 steps to 3 million rows in all; always from 3 to 200."""
    steps_per_epoch = math.ceil(rows / choose_batch_size(rows))
    work = rows * max(1, outputs / 400)  # so many outputs cost as much as the rest of a network
    epochs = min(max(45, 1_000 / steps_per_epoch), max(20, 1e6 / work), 3e6 / work)
    return int(np.clip(round(epochs), 3, 200))
