"""One step taken by hand: a forward pass, a backward pass and an update, each on request."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data.dicts import merged
from .._data.reading import as_rows, check_range
from .._data.sources import Source
from .._graph import steps
from .._graph.symbol import Symbol
from .._graph.trees import each
from ..layers.recording import Recording
from ..optimizers import Optimizer
from ..regularizers import Regularizer
from .ids import require_no_mask_as_index
from .network import Network
from .step import record_update
from .timetable import fill_update_columns
from .trainer import DivergenceError

NO_BACKWARD = "call backward between forward and step, or the step would use old gradients"
USED_UP = "a step has used these gradients already; call forward and backward again"


class Passes:
    """Both passes over one batch, with every intermediate kept.

    `graph.symbols_of(layer)` names them, and `runner.read(symbol)` reads them.
    """

    def __init__(self, network: Network, rows: int, training: bool, shape: Any = None) -> None:
        shape = shape or network.input_shape
        if training:
            network.require_training_rows(rows)
        self.network, self.key = network, (network.guard.version, rows, training, shape)
        with network.recording(rows, training=training, keep_all=True) as graph:
            self.x = each(graph.input, shape)
            self.out = self._record_output(graph)
            self.may_fail_late = bool(graph.complaints and graph.afterwards)
            graph.record_afterwards()
            graph.pause()
            self.dout = each(lambda out: graph.input(out.shape[1:]), self.out)
            graph.backward(network.all_layers, self.out, self.dout, self.x)
        self.graph, self.runner = graph, network.runner(graph)
        self.table = steps.new_table(1)
        self.table[0, steps.ROWS] = rows
        self.runner.step = self.table[0]

    def _record_output(self, graph: Recording) -> Any:
        return graph.forward(self.network.layers, self.x)

    def require_learning(self) -> None:
        """Raises if the last backward pass of a user's layer left it nothing to learn from."""
        for watch in self.graph.watches.values():
            watch.require_learning()

    def forward(self, X: Any) -> Any:
        """In training mode this draws new masks and moves the running statistics."""
        progress = self.network.store.progress
        self.table[0, steps.COUNT], self.graph.blamed = progress.draws, None
        each(self._write, self.x, X)
        store = self.network.store
        before = store.snapshot(attributes=False) if self.may_fail_late else None
        try:
            self.runner.run_half(self.table, second=False)
        except Exception:
            if before:  # an index was out of range, but the statistics have moved
                store.restore(before)
            raise
        progress.draws += self.graph.training
        return each(self.runner.read, self.out)

    def backward(self, dout: Any) -> Any:
        each(self._write, self.dout, dout)
        self.runner.run_half(self.table, second=True)
        return each(lambda x: self.runner.read(self.graph.gradients[x]), self.x)

    def _write(self, x: Symbol, values: np.ndarray) -> None:
        self.runner.write(x, values.astype(self.network.dtype))


class ByHand:
    """The last passes, and whether their gradients are fresh: not outdated, and not yet used."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.forget()

    def forget(self) -> None:
        self.last: Passes | None = None
        self.differentiated: Passes | None = None
        self.problem, self.checksum, self.steps_at_forward = NO_BACKWARD, 0, 0

    def forward(self, inputs: Source, training: bool) -> Any:
        network, passes, self.last = self.network, self.last, None
        key = network.guard.version, inputs.rows, training, inputs.shape
        if passes is None or passes.key != key or passes.graph.is_outdated():
            passes = Passes(network, *key[1:])
        require_no_mask_as_index(passes.graph, passes.x, inputs)
        self.steps_at_forward = network.store.progress.steps
        # A look at other rows in inference mode leaves a training pass's gradients good.
        if training or not (self.differentiated and self.differentiated.graph.training):
            self._expire(NO_BACKWARD)
        out = passes.forward(inputs.take(slice(None)))
        self.last = passes
        if training:
            network.input_names = merged(network.input_names, inputs.names)
        return out

    def backward(self, dout: Any) -> Any:
        network, passes = self.network, self.last
        if (
            passes is None
            or passes.key[0] != network.guard.version
            or self.steps_at_forward != network.store.progress.steps
        ):
            raise RuntimeError(
                "call forward first, and take no step and change no setting before backward"
            )
        gradient = as_rows("dout", dout)
        got = each(lambda shape: (gradient.rows, *shape), gradient.shape)
        expected = each(lambda out: out.shape, passes.out)
        if got != expected:
            raise ValueError(f"dout has shape {got}, but the output had {expected}")
        check_range("dout", gradient, network.dtype)
        dX = passes.backward(gradient.take(slice(None)))
        self.differentiated = passes
        return dX

    def passes_for_step(self) -> Passes:
        if self.last is None:
            raise RuntimeError("call forward and backward before step")
        return self.differentiated or self.last

    def after_step(self) -> None:
        self._expire(USED_UP)

    def require_fresh_gradients(self) -> None:
        """Gradients that the user has written are fresh too."""
        if self.differentiated:
            return self.differentiated.require_learning()
        parameters = self.network.store.parameters
        written = self.problem is USED_UP and any(p.gradient_seen for p in parameters)
        if not (written or self._checksum() != self.checksum):
            raise RuntimeError(self.problem)

    def _expire(self, problem: str) -> None:
        self.differentiated, self.problem, self.checksum = None, problem, self._checksum()
        for parameter in self.network.store.parameters:
            parameter.gradient_seen = False

    def _checksum(self) -> int:
        return int(self.network.store.gradients.view(np.uint64).sum())


class Update:
    """The optimizer's step from the gradients as they stand."""

    def __init__(
        self, network: Network, optimizer: Optimizer, regularizer: Regularizer | None, n: int
    ) -> None:
        self.network, self.optimizer = network, optimizer
        self.key = self.key_for(network, optimizer, regularizer, n)
        with network.recording(1, training=True) as graph:
            record_update(network, optimizer, regularizer, n)
        self.runner = network.runner(graph)

    @staticmethod
    def key_for(network: Network, optimizer: Optimizer, *settings: object) -> tuple:
        return network.standing(), optimizer, optimizer.clip_norm, settings

    def run(self, blamed: str | None) -> None:
        store, table = self.network.store, steps.new_table(1)
        table[0, steps.ROWS] = 1
        fill_update_columns(table, self.optimizer, store.progress)
        before = store.snapshot(attributes=False)
        try:
            self.runner.run(table)
            if not store.is_finite():
                raise DivergenceError(
                    "this step would make weights NaN or infinite, so it was not taken: "
                    + (blamed or "check the gradients, or try a lower learning rate")
                )
            store.progress.count(1, self.network.frozen())
        except BaseException:
            store.restore(before)
            raise
