"""The plan of a training step."""

from __future__ import annotations

import copy
from typing import Any

from .._checks import whole_number
from .._compiler.report import describe
from .._train.trainer import Recipe, Trainer
from ..layers.randomness import randomness_kept
from ..model import Sequential
from ..optimizers import Adam, as_optimizer
from ._copies import copy_network


def explain(
    model: Sequential, X: Any, y: Any, loss: Any, optimizer: Any, regularizer: Any, batch_size: Any
) -> str:
    recipe = Recipe(
        model._loss_or_last(loss),
        (model.optimizer or Adam()) if optimizer is None else as_optimizer(optimizer),
        model._regularizer_or_last(regularizer),
        2**31 if batch_size is None else whole_number("batch_size", batch_size),
        shuffle=True,
    )
    data = model._dataset(X, y, None, recipe.loss, {})
    network = copy_network(model.build(data.inputs.shape)._network)
    network.store.start_moments(recipe.optimizer.moments)
    trainer = Trainer(network, copy.deepcopy(recipe), data)
    with randomness_kept(network.all_layers), trainer.runner.bound(data):
        return describe(trainer.runner, trainer.idle_step())
