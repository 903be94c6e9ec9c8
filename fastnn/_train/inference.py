"""Predictions, a chunk of rows at a time, for any number of threads at once."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from .._data.reading import check_range
from .._data.sources import Dataset, Source
from .._graph.trees import each, leaves
from ..layers.built_in import BuiltIn
from ..losses import AnyLoss, BinaryCrossEntropy
from ..reference.activations import sigmoid_forward
from ..reference.losses import log_softmax
from .chunk_runners import SIZES_KEPT, ChunkRunners
from .ids import require_exact_ids
from .lengths import inputs_for
from .network import Network
from .outputs import classes_of, gives_probabilities

MODEST = 1e15  # even its square is far from overflowing


class OutputError(FloatingPointError, ValueError):
    """Finite inputs gave NaN or infinity."""


class Predictor:
    """Good until a setting changes."""

    def __init__(self, network: Network) -> None:
        self.network, self.version = network, network.guard.version
        self.runners = ChunkRunners(network)
        self.for_other_lengths: list[ChunkRunners] = []
        self.ends_in_own_layer = not isinstance(network.layers[-1], BuiltIn)

    def _runners_for(self, source: Source) -> ChunkRunners:
        if source.shape == self.runners.input_shape:
            return self.runners
        kept = self.for_other_lengths
        runners = next((x for x in kept if x.input_shape == source.shape), None)
        if runners is None or runners.is_outdated():
            runners = ChunkRunners(self.network, source.shape, source.rows)
        others = [x for x in kept if x.input_shape != source.shape]
        self.for_other_lengths = [runners, *others][:SIZES_KEPT]
        return runners

    def predict(self, X: Any, as_given: bool = False) -> Any:
        """With `as_given`, NaN that a user's layer has made out of modest numbers is no error."""
        runners = self.runners
        if runners.is_one_plain_chunk(X):  # a single row takes microseconds, so skip what we can
            out = np.empty((len(X), *runners.output_shape), self.network.dtype)
            if runners.run_natively(X, out):
                return out
        elif count := runners.rows_of_plain_dict(X):
            runners.run_with_python(X, out := runners.room(count), 0)
            if all(np.isfinite(part).all() for part in leaves(out)):
                return out
        source = self.inputs(X)
        runners = self._runners_for(source)
        size, out = runners.chunk_rows_for(source, source.rows), runners.room(source.rows)
        if runners.run_on_entries(source, slice(0, source.rows), out, "X"):
            return out
        for first in range(0, source.rows, size):
            rows = slice(first, first + size)
            self._run(runners, source, rows, each(itemgetter(rows), out), "X", first, as_given)
        return out

    def probabilities(self, X: Any, loss: AnyLoss | None) -> np.ndarray:
        out = self.predict(X)
        out = out if out.ndim > 1 else out[:, None]
        if gives_probabilities(self.network, loss):
            return out
        binary = out.shape[-1] == 1 or isinstance(loss, BinaryCrossEntropy)
        for first, chunk in Source(out).chunks():
            result = sigmoid_forward(chunk) if binary else np.exp(log_softmax(chunk))
            out[first : first + len(chunk)] = result
        return out

    def classes(self, X: Any, loss: AnyLoss | None) -> np.ndarray:
        probabilities = gives_probabilities(self.network, loss)
        chunks = self.chunks(Dataset(self.inputs(X)))
        return np.concatenate([classes_of(out, loss, probabilities) for _, out in chunks])

    def inputs(self, X: Any) -> Source:
        source = inputs_for(self.network, "X", X)
        require_exact_ids(self.network, source, None, None, source.rows)
        return source

    def chunks(self, data: Dataset, name: str = "X") -> Iterator[tuple[np.ndarray | slice, Any]]:
        """Yields some rows of the data set's sources, and the output for them."""
        runners = self._runners_for(data.inputs)
        size = runners.chunk_rows_for(data.inputs, data.rows)
        for first in range(0, data.rows, size):
            part = slice(first, min(first + size, data.rows))
            rows = part if data.subset is None else data.subset[part]
            out = runners.room(part.stop - first)
            self._run(runners, data.inputs, rows, out, name if data.subset is None else "X", first)
            yield rows, out

    def _run(
        self,
        runners: ChunkRunners,
        source: Source,
        rows: Any,
        out: Any,
        name: str,
        first: int,
        as_given: bool = False,
    ) -> None:
        if runners.run_on_entries(source, rows, out, name):
            return
        X, blamed = each(runners.readable, source.take(rows)), None
        if runners.native and runners.run_natively(X.reshape(len(X), -1).view(X.dtype.type), out):
            return
        if all(np.isfinite(runners.in_precision(x)).all() for x in leaves(X)):
            blamed = None if runners.native else runners.run_with_python(X, out, first)
            is_meant = as_given and blamed and max(abs(x).max() for x in leaves(X)) < MODEST
            if is_meant or not any(self._unusable(part).any() for part in leaves(out)):
                return
        check_range(name, source, self.network.dtype)  # says where
        bad = [at[0, 0] for part in leaves(out) if len(at := np.argwhere(self._unusable(part)))]
        if not bad:
            raise ValueError(f"{name} held NaN or infinity while it was being read")
        row = min(bad) + rows.start if isinstance(rows, slice) else rows[min(bad)]
        largest = max(abs(x[min(bad)].astype(float)).max() for x in leaves(X))
        cause = blamed or (
            f"its values, up to {largest:.3g}, or the weights are too large for "
            f"{self.network.dtype}. Standardize the inputs"
        )
        if self.network.modules and not blamed:
            cause = f"a module's log, root, power or division is not defined there; or {cause}"
        if not (blamed or self.network.store.is_finite()):
            cause = "the weights hold NaN or infinity"
        raise OutputError(f"the output for row {row} of {name} is NaN or infinite: {cause}")

    def _unusable(self, out: np.ndarray) -> np.ndarray:
        """A user's layer may mean its infinities, as masked logits for one."""
        return np.isnan(out) if self.ends_in_own_layer else ~np.isfinite(out)
