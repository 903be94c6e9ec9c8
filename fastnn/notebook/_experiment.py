"""What the playground trains. It runs the code that it shows, so the two cannot drift apart."""

from __future__ import annotations

import math
from array import array
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from .._train.trainer import DivergenceError
from ..callbacks import Callback
from ..history import History
from ..model import Sequential
from ._controls import ACTIVATIONS, CONTROLS, DEFAULTS, OPTIMIZERS, Settings, changed

MOST_EPOCHS = 100_000  # so that a forgotten playground comes to rest

SETUP = """\
import numpy as np
import fastnn as nn

problem, rng = nn.datasets.{problem}(noise={noise}), np.random.default_rng({seed})
X_val, y_val = problem.sample(rng, rows=500)
X, y = problem.sample(rng, rows={rows})

model = nn.Sequential([
{hidden}    nn.Dense(1),
], seed={seed}).build(2)

task = dict(loss="binary_cross_entropy", validation_data=(X_val, y_val))
"""


def setup_code(settings: Settings) -> str:
    """Makes the data and the untrained model."""
    dense = str(settings["width"])
    dense += ", bias=False" if settings["batch_norm"] else ""
    dense += ', init="he"' if settings["activation"] in ("relu", "gelu") else ""
    block = [f"nn.Dense({dense})"]
    block += ["nn.BatchNorm()"] if settings["batch_norm"] else []
    block += [f"nn.{ACTIVATIONS[settings['activation']]}()"]
    block += [f"nn.Dropout({settings['dropout']})"] if settings["dropout"] else []
    hidden = f"    {', '.join(block)},\n" * settings["depth"]
    return SETUP.format(problem=settings["data"].title(), hidden=hidden, **settings)


def options_code(settings: Settings) -> str:
    """The arguments of `fit` that may change as training goes on."""
    l1, l2 = settings["l1"], settings["l2"]
    if l1 and l2:
        regularizer = f"nn.L1L2({l1}, {l2})"
    else:
        regularizer = f"nn.L1({l1})" if l1 else f"nn.L2({l2})" if l2 else "None"
    optimizer = OPTIMIZERS[settings["optimizer"]].format(settings["rate"])
    return (
        f"batch_size={settings['batch_size']},\n"
        f"          optimizer=nn.{optimizer}, regularizer={regularizer}"
    )


@dataclass
class Stage:
    """Epochs with the same options: one call of `fit` in the code."""

    options: str
    epochs: int = 0

    def code(self) -> str:
        return f"model.fit(X, y, **task, epochs={self.epochs or '...'}, {self.options})\n"


class Deadline(Callback):
    def __init__(self, seconds: float) -> None:
        self.time = perf_counter() + seconds  # on Windows, `monotonic` ticks only every 16 ms

    def on_epoch_end(self, model: Sequential, history: History) -> bool:
        return perf_counter() > self.time


class Experiment:
    """A model, its data and its curves. `stopped` says why it can train no further, if so."""

    def __init__(self, **settings: Any) -> None:
        self.settings = changed(DEFAULTS, settings)
        self.reset()

    def reset(self) -> None:
        self.names: dict[str, Any] = {}
        exec(setup_code(self.settings), self.names)
        self.model: Sequential = self.names["model"]
        self.training = self.names["X"], self.names["y"]
        self.validation = self.names["X_val"], self.names["y_val"]
        self.curves = {"loss": array("d"), "val_loss": array("d")}
        self.stages: list[Stage] = []
        self.stopped = ""

    @property
    def epochs(self) -> int:
        return len(self.curves["loss"])

    def change(self, **changes: Any) -> None:
        before, self.settings = self.settings, changed(self.settings, changes)
        moved = [CONTROLS[name] for name in before if before[name] != self.settings[name]]
        if any(control.restarts or self.stopped for control in moved):
            self.reset()

    def train(self, epochs: int, seconds: float = math.inf) -> None:
        """Trains for so many epochs, or until the end of the one in which time runs out."""
        if self.stopped:
            return
        stage = self._next_stage()
        options = eval(f"dict(**task, {stage.options})", self.names)
        epochs = min(epochs, MOST_EPOCHS - self.epochs)
        try:
            self.model.fit(*self.training, **options, epochs=epochs, callbacks=[Deadline(seconds)])
        except DivergenceError:
            self.stopped = (
                f"Training diverged in epoch {self.epochs + self.model.history.epochs + 1:,}: the "
                "numbers overflowed. You see the model from just before. Try a lower rate."
            )
        except BaseException:
            self.reset()  # no code could repeat an epoch that was cut short
            raise
        self._record(stage, self.model.history)

    def _record(self, stage: Stage, history: History) -> None:
        if history.epochs and not stage.epochs:
            self.stages.append(stage)
        stage.epochs += history.epochs
        for name, curve in self.curves.items():
            curve.extend(history[name])
        if self.epochs == MOST_EPOCHS:
            self.stopped = f"That was epoch {MOST_EPOCHS:,}, the last. Reset to start again."

    def _next_stage(self) -> Stage:
        options = options_code(self.settings)
        goes_on = self.stages and self.stages[-1].options == options
        return self.stages[-1] if goes_on else Stage(options)

    def code(self) -> str:
        """Gives this very model. Options that have not trained yet are in a comment."""
        code = setup_code(self.settings) + "".join(stage.code() for stage in self.stages)
        if not (stage := self._next_stage()).epochs:
            code += "".join(f"# {line}\n" for line in stage.code().splitlines())
        return code
