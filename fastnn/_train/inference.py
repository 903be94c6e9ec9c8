"""Predictions, a chunk of rows at a time, for any number of threads at once."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._compiler.native import NativeRunner
from .._compiler.runner import Runner
from .._data.reading import as_inputs, check_range
from .._data.sources import READABLE, Dataset, Source
from .._graph import steps
from .._graph.tensor import Tensor
from .._ops import batches
from .._ops.dense import FEW_ROWS
from ..layers.base import BuiltIn
from ..losses import AnyLoss, BinaryCrossEntropy
from ..reference.activations import sigmoid_forward
from ..reference.losses import log_softmax
from .network import Network
from .outputs import classes_of, gives_probabilities

CHUNK_WORK = 2.2e9  # multiply-adds between two chances to press Ctrl-C
CHUNK_ELEMENTS = 2**21  # in the arrays that hold a whole chunk
MOST_ROWS = 16384
MODEST = 1e15  # even its square is far from overflowing


class OutputError(FloatingPointError, ValueError):
    """Finite inputs gave NaN or infinity."""


class Predictor:
    """Good until a setting changes. Each calling thread borrows a runner of its own."""

    def __init__(self, network: Network) -> None:
        assert network.input_shape is not None
        self.network, self.version = network, network.guard.version
        self.input_shape, self.output_shape = network.input_shape, network.output_shape
        layers = network.all_layers
        self.native = self._is_all_compiled()
        self.ends_in_own_layer = not isinstance(network.layers[-1], BuiltIn)
        # Runners not in use. A few rows get a graph of their own, split by columns.
        self.idle: list[Any] = []
        self.idle_for_few: list[NativeRunner] = []

        work, elements = 1, math.prod(self.input_shape) + math.prod(self.output_shape)
        for layer in layers:
            shape = layer.output_shape or ()
            weights = sum(math.prod(p.shape) for p in layer._parameters.values())
            work += weights * math.prod(shape[:-1]) + math.prod(shape)
            flattens = len(shape) < len(layer.input_shape or ())
            elements += math.prod(shape) if flattens or not self.native else 0
        cores = min(os.cpu_count() or 1, 16) if self.native else 1
        self.rows = int(max(cores, min(MOST_ROWS, CHUNK_WORK / work, CHUNK_ELEMENTS / elements)))

    def _is_all_compiled(self) -> bool:
        """A user's layer runs in Python, and so does a built-in op that has no lowering."""
        network = self.network
        if network.backend != "native" or network.states.layers:
            return False
        with network.recording(1, training=False) as graph:
            graph.forward(network.layers, graph.input(self.input_shape))
        return all(node.op.lower for node in graph.work())

    def predict(self, X: Any, as_given: bool = False) -> np.ndarray:
        """With `as_given`, NaN that a user's layer has made out of modest numbers is no error."""
        dtype = self.network.dtype
        if self._is_one_plain_chunk(X):  # a single row takes microseconds, so skip what we can
            out = np.empty((len(X), *self.output_shape), dtype)
            if self._run_natively(X, out):
                return out
        source = self.inputs(X)
        out = np.empty((source.rows, *self.output_shape), dtype)
        for first in range(0, source.rows, self.rows):
            rows = slice(first, first + self.rows)
            self._run(source, rows, out[rows], "X", as_given)
        return out

    def probabilities(self, X: Any, loss: AnyLoss | None) -> np.ndarray:
        out = self.predict(X)
        if gives_probabilities(self.network, loss):
            return out
        binary = out.shape[1] == 1 or isinstance(loss, BinaryCrossEntropy)
        for first, chunk in Source(out).chunks():
            result = sigmoid_forward(chunk) if binary else np.exp(log_softmax(chunk))
            out[first : first + len(chunk)] = result
        return out

    def classes(self, X: Any, loss: AnyLoss | None) -> np.ndarray:
        probabilities = gives_probabilities(self.network, loss)
        chunks = self.chunks(Dataset(self.inputs(X)))
        return np.concatenate([classes_of(out, loss, probabilities) for _, out in chunks])

    def inputs(self, X: Any) -> Source:
        return as_inputs("X", X, self.input_shape, self.network.input_names)

    def chunks(
        self, data: Dataset, name: str = "X"
    ) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
        """Yields some rows of the data set's sources, and the output for them."""
        for first in range(0, data.rows, self.rows):
            part = slice(first, min(first + self.rows, data.rows))
            rows = part if data.subset is None else data.subset[part]
            out = np.empty((part.stop - first, *self.output_shape), self.network.dtype)
            self._run(data.inputs, rows, out, name if data.subset is None else "X")
            yield rows, out

    def _is_one_plain_chunk(self, X: Any) -> bool:
        return (
            self.native
            and type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1:] == self.input_shape
            and 0 < len(X) <= self.rows
            and X.dtype is self.network.dtype
            and X.flags.aligned
        )

    def _run(
        self, source: Source, rows: Any, out: np.ndarray, name: str, as_given: bool = False
    ) -> None:
        X, blamed = source.take(rows), None
        if not self.native or X.dtype not in READABLE or not X.flags.aligned:
            with np.errstate(over="ignore"):
                X = X.astype(self.network.dtype, order="C")
        if self.native:
            finite = self._run_natively(X.reshape(len(X), -1).view(X.dtype.type), out)
        elif finite := bool(np.isfinite(X).all()):
            blamed = self._run_with_python(X, out)
            is_meant = as_given and blamed and abs(X).max() < MODEST
            finite = bool(is_meant) or not self._unusable(out).any()
        if finite:
            return
        check_range(name, source, self.network.dtype)  # says where
        if not len(bad := np.argwhere(self._unusable(out))):
            raise ValueError(f"{name} held NaN or infinity while it was being read")
        row = bad[0, 0] + rows.start if isinstance(rows, slice) else rows[bad[0, 0]]
        cause = blamed or (
            f"its values, up to {abs(X[bad[0, 0]].astype(float)).max():.3g}, or the weights are "
            f"too large for {self.network.dtype}. Standardize the inputs"
        )
        if not (blamed or self.network.store.is_finite()):
            cause = "the weights hold NaN or infinity"
        raise OutputError(f"the output for row {row} of {name} is NaN or infinite: {cause}")

    def _unusable(self, out: np.ndarray) -> np.ndarray:
        """A user's layer may mean its infinities, as masked logits for one."""
        return np.isnan(out) if self.ends_in_own_layer else ~np.isfinite(out)

    def _run_natively(self, X: np.ndarray, out: np.ndarray) -> bool:
        idle, rows = (self.idle_for_few, FEW_ROWS) if len(X) <= FEW_ROWS else (self.idle, self.rows)
        try:
            runner = idle.pop()
        except IndexError:
            runner = self._record_natively(rows)
        finite = runner.predict(X, out)
        idle.append(runner)
        return finite

    def _record_natively(self, rows: int) -> NativeRunner:
        with self.network.recording(rows, training=False) as graph:
            shapes = {"inputs": (rows, *self.input_shape)}
            x = batches.gather(shapes=shapes, rows=rows, shuffle_seed=None)[0]
            batches.check_finite(x, scale=1.0)
            out = graph.forward(self.network.layers, x)
            batches.check_finite(out, scale=1.0)
            batches.scatter(out)
        return NativeRunner(graph)

    def _run_with_python(self, X: np.ndarray, out: np.ndarray) -> str | None:
        """Returns what a user's layer is to blame for, if anything."""
        try:
            runner, x, output = self.idle.pop()
        except IndexError:
            runner, x, output = self._record_with_python()
        table = steps.new_table(1)
        table[0, steps.ROWS] = len(X)
        runner.step, runner.graph.blamed = table[0], None
        runner.write(x, X)
        runner.run(table)
        out[...] = runner.read(output)
        blamed = runner.graph.blamed
        self.idle.append((runner, x, output))
        return blamed

    def _record_with_python(self) -> tuple[Runner, Tensor, Tensor]:
        with self.network.recording(self.rows, training=False) as graph:
            x = graph.input(self.input_shape)
            graph.kept.add(output := graph.forward(self.network.layers, x))
        return self.network.runner(graph), x, output
