"""The two kinds of network in a tabular ensemble, and the training of one of them.

The numbers here were chosen on the tuning tables of `bench/tabular_data.py`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..callbacks import EarlyStopping
from ..initializers import Normal
from ..layers import BatchNorm, Dense, Dropout, Layer, ReLU, SiLU
from ..model import Sequential
from ..optimizers import Adam
from ..regularizers import L1
from ..schedules import OneCycle
from ._table import Table
from ._tabular_encoder import TableEncoder
from ._tabular_rows import Rows

MOST_RAMPS = 768  # over all columns, which bounds the first layer's cost
MOST_RAMP_CELLS = 2**28  # rows × ramps: one gigabyte


@dataclass(frozen=True)
class Recipe:
    """How to encode the numbers, and which network to train on them."""

    name: str
    binned: bool
    widths: tuple[int, ...]
    batch_norm: bool
    activation: type[Layer]
    dropout: float
    input_l1: float  # pulls the weights of useless inputs to zero, less so the more rows there are
    lr: float
    epochs: int | None = None  # None leaves it to `choose_epochs`

    def bins(self, table: Table) -> int:
        if not self.binned:
            return 0
        columns = max(1, sum(len(np.unique(x)) > 3 for x in table.numbers.T))
        affordable = min(MOST_RAMPS, MOST_RAMP_CELLS // len(table)) // columns
        return max(2, min(max(12, len(table) // 150), 96, affordable))

    def layers(self, rows: int, inputs: int, outputs: int) -> list[Layer]:
        layers: list[Layer] = []
        for width in self.widths:
            penalty = None if layers else L1(self.input_l1 * math.sqrt(rows))
            init = _small_weights(inputs)
            layers.append(Dense(width, bias=not self.batch_norm, init=init, regularizer=penalty))
            if self.batch_norm:
                layers.append(BatchNorm())
            layers += [self.activation(), Dropout(self.dropout)]
            inputs = width
        return [*layers, Dense(outputs, init=_small_weights(inputs))]


RECIPES = (
    Recipe(
        "smooth",
        binned=False,
        widths=(96, 96),
        batch_norm=False,
        activation=SiLU,
        dropout=0.15,
        input_l1=0.04,
        lr=0.01,
    ),
    # A narrow first layer makes hundreds of ramps cheap, and keeps them from overfitting.
    Recipe(
        "binned",
        binned=True,
        widths=(48, 128, 128),
        batch_norm=True,
        activation=ReLU,
        dropout=0.08,
        input_l1=0.02,
        lr=0.004,
    ),
)


class Member:
    """One network with its own encoder. It is trained when made, and keeps its best epoch."""

    def __init__(self, recipe: Recipe, training: Rows, validation: Rows, seed: int) -> None:
        self.classifies = training.has_classes
        self.encoder = TableEncoder(recipe.bins(training.table), seed)
        X = self.encoder.fit_transform(
            training.table, training.target_columns, training.weights, training.groups
        )
        X_val = self.encoder.transform(validation.table)

        batch_size = choose_batch_size(len(X))
        steps_per_epoch = math.ceil(len(X) / batch_size)
        epochs = recipe.epochs or choose_epochs(steps_per_epoch)
        cycle = OneCycle(recipe.lr, epochs * steps_per_epoch, rise=0.2)
        layers = recipe.layers(len(X), X.shape[1], training.outputs)
        self.model = Sequential(layers, seed=seed)
        self.history = self.model.fit(
            X,
            training.targets,
            sample_weight=training.sample_weight,
            loss="cross_entropy" if self.classifies else "mse",
            optimizer=Adam(cycle, betas=(0.9, 0.95), weight_decay=0.02),
            epochs=epochs,
            batch_size=batch_size,
            validation_data=(X_val, validation.targets, validation.sample_weight),
            # Long patience, because much of the gain comes late in the cycle as the rate falls.
            callbacks=[EarlyStopping(patience=math.ceil(0.4 * epochs))],
        )

    def predict(self, table: Table) -> np.ndarray:
        """Return class probabilities or standardized targets, with shape (rows, outputs)."""
        X = self.encoder.transform(table)
        outputs = self.model.predict_proba(X) if self.classifies else self.model.predict(X)
        return outputs.astype(np.float64)


def choose_batch_size(rows: int) -> int:
    """About a sixteenth of the rows, from 32 to 256."""
    return min(max(32, rows // 16), 256, rows)


def choose_epochs(steps_per_epoch: int) -> int:
    """45 epochs, unless that is under 1,000 or over 2,400 steps; always from 20 to 200."""
    steps = min(max(1_000, 45 * steps_per_epoch), 2_400)
    return min(max(20, round(steps / steps_per_epoch)), 200)


def _small_weights(inputs: int) -> Normal:
    return Normal(1 / math.sqrt(3 * inputs))
