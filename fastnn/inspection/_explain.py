"""The plan of a training step."""

from __future__ import annotations

import copy
from typing import Any

from .._checks import whole_number
from .._compiler.report import describe
from .._train.learner import fit_options
from .._train.step import require_reach
from .._train.trainer import FitOptions, Trainer
from ..layers.randomness import randomness_kept
from ..losses import RowLoss
from ..model import Sequential


def explain(
    model: Sequential,
    X: Any,
    y: Any,
    loss: Any,
    optimizer: Any,
    regularizer: Any,
    batch_size: Any,
    max_lines: int | None,
) -> str:
    max_lines = None if max_lines is None else whole_number("max_lines", max_lines, 0)
    options = fit_options(model, loss, optimizer, regularizer, batch_size, shuffle=True)
    network, data = model.twin_for(X, y, loss=options.loss)
    require_reach(network, options.optimizer, options.regularizer)
    network.store.start_moments(options.optimizer.moments)
    trainer = Trainer(network, FitOptions(*map(_own_copy, options)), data)
    with randomness_kept(network.all_layers), trainer.runner.bound(data):
        return describe(trainer.runner, trainer.idle_step(), max_lines)


def _own_copy(option: Any) -> Any:
    """A user's loss or optimizer may count its calls. It may also hold an open file."""
    if isinstance(option, RowLoss):  # it is only recorded, and may name the model's layers
        return option
    try:
        return copy.deepcopy(option)
    except TypeError:
        return copy.copy(option)
