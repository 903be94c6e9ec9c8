"""How the rest of fastnn gets at a model's state. These methods are not public API.

Callbacks, files, inspection and estimators use these and the public methods, and nothing else.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._data.sources import Dataset
from ._train.checking import build_for, dataset_for
from ._train.full_batch import FullBatch
from ._train.learner import Learner, State
from ._train.lengths import outputs_for
from ._train.metrics import check_metrics, r_squared
from ._train.network import Network
from ._train.store import Snapshot
from .layers.chain import TRIAL_ROWS
from .losses import AnyLoss
from .regularizers import Regularizer


class Stateful:
    _network: Network
    _learner: Learner

    def get_state(self) -> State:
        """The settings and progress of training, as a plain record."""
        if self._network.guard.is_held_elsewhere():
            raise RuntimeError(
                "cannot save or copy a model while another thread trains it; use a callback, such "
                "as Checkpoint"
            )
        return self._learner.state()

    def update_state(self, **fields: Any) -> None:
        """Replaces these fields of the `State`, which the caller has checked.

        An optimizer without `moments` is taken as in `fit`.
        """
        self._network.guard.allow_change("the model")
        if "optimizer" in fields and "moments" not in fields:
            self._learner.use_optimizer(fields["optimizer"])
        self._learner.take(self._learner.state()._replace(**fields))

    @property
    def planned_rows(self) -> int:
        """A size of batch for which the built model is known to work."""
        return self._network.planned_rows

    def build_as_saved(self, input_shape: Any, output_shape: Any, rows: int, checked: bool) -> None:
        """Runs no layer's code. Unless the shapes are `checked`, the first use checks them."""
        network = self._network
        network.output_shape, network.planned_rows, network.is_checked = output_shape, rows, checked
        network.build(input_shape)

    def take_snapshot(self, reuse: Snapshot | None = None) -> Snapshot:
        """A copy of all that training changes. `reuse` is an earlier one, which is overwritten."""
        return self._network.store.snapshot(reuse)

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        """Goes back to a snapshot that was taken under the present optimizer."""
        self._network.guard.allow_change("the model")
        self._network.store.restore(snapshot)

    def forget_plans(self) -> None:
        """Frees the memory of `fit`'s and `predict`'s programs, which are made again on demand."""
        self._learner.forget_plans()

    def planned_output(self, input_shape: Any, rows: int = TRIAL_ROWS) -> Any:
        """The shape of a row of output, without making any weights."""
        return self._network.plan(input_shape, rows)

    def build_for(self, X: Any) -> None:
        """Checks X and creates the weights, without running the model."""
        build_for(self._network, X)

    def twin_for(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        loss: AnyLoss | None = None,
        dtype: Any = None,
    ) -> tuple[Network, Dataset]:
        """A copy of the network to experiment on, and the data, checked; with `loss`, y too.

        A model that is not built yet is built for X.
        """
        network = self._network
        with network.guard.building:
            if loss is None:
                data = Dataset(build_for(network, X))
            else:
                data = dataset_for(network, X, y, weights, loss)
                network.build(data.inputs.shape)
        twin = network.twin(dtype)
        twin.output_shape = outputs_for(network, data.inputs.shape, data.rows)
        twin.input_shape = twin.planned_shape = data.inputs.shape  # sequences of any length
        return twin, data

    def r_squared_on(
        self, X: Any, y: Any, weights: Any, loss: AnyLoss, batch_size: int
    ) -> Callable[[], float]:
        """Checks the data once, for a function that gives the built model's present R² on it."""
        data = dataset_for(self._network, X, y, weights, loss, batch_size)
        check_metrics({"r2": "r2"}, data, outputs_for(self._network, data.inputs.shape))
        return lambda: r_squared(self._learner.predictor(), data, loss, batch_size)

    def full_batch(
        self, X: Any, y: Any, weights: Any, loss: AnyLoss, regularizer: Regularizer | None
    ) -> FullBatch:
        """The objective as a function of the built model's weights, for an outside minimizer."""
        data = dataset_for(self._network, X, y, weights, loss)
        return FullBatch(self._network, data, loss, regularizer)
