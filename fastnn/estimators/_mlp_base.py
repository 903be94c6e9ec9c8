"""What `MLPClassifier` and `MLPRegressor` share: everything but the meaning of `y`."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn import neural_network
from sklearn.utils import Tags, check_array

from .._checks import not_negative
from .._data.dicts import is_dict
from .._data.reading import check_weights
from .._graph.trees import each, leaves
from .._train.network import require_new_list
from .._train.splitting import held_out_mask
from .._train.trainer import DivergenceError
from ..history import History
from ..losses import AnyLoss
from ._mlp_data import ONLY_ROW_LOSS, DataChecks
from ._mlp_epochs import Epochs
from ._mlp_lbfgs import fit_lbfgs
from ._mlp_network import blueprint, coefs_of, hidden_layers, intercepts_of, new_model, own_outputs
from ._mlp_objective import SOLVERS, Examples, Objective
from ._validation_scale import ROUTING, require_same_scale


def learns_in_steps(mlp: Any) -> bool:
    if mlp.solver == "lbfgs":
        raise AttributeError("partial_fit is only available for stochastic optimizers, not lbfgs")
    return True


class MLPEstimator(DataChecks):
    """Subclasses say what `y` means, by the methods at the end."""

    # scikit-learn's own rules, apart from the parameters that take more values here.
    _parameter_constraints = {
        name: rule
        for name, rule in neural_network.MLPClassifier._parameter_constraints.items()
        if name not in ("activation", "solver")
    }
    _default_metric: str
    _loss_is_score = False  # where a RowLoss alone knows what the output means

    @classmethod
    @cache  # reading the signature again would cost a small fit a tenth of its time
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Trains a new network, or with `warm_start` goes on training this one.

        `X_val` and `y_val` are measured after each epoch. With `early_stopping` they decide when
        to stop, and no training rows are set aside.
        """
        is_unpaired = (X_val is None) != (y_val is None) and (y is not None or X_val is None)
        if is_unpaired or (X_val is None and sample_weight_val is not None):
            raise ValueError("give both X_val and y_val, or neither")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._fit_or_undo((X, y, sample_weight), validation, False, None)

    @property
    def coefs_(self) -> list[np.ndarray]:
        """Each layer's weights, (inputs, outputs). Writing or assigning changes the model."""
        return coefs_of(self.model_)

    @coefs_.setter
    def coefs_(self, values: list[np.ndarray]) -> None:
        self.coefs_[:] = values

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """Each layer's biases; zeros for a layer that has none."""
        return intercepts_of(self.model_)

    @intercepts_.setter
    def intercepts_(self, values: list[np.ndarray]) -> None:
        self.intercepts_[:] = values

    def _fit_or_undo(self, given: tuple, validation: Any, partial: bool, classes: Any) -> Self:
        """Refused input leaves the estimator as it was, as does Ctrl-C with no epoch to keep."""
        before = dict(vars(self))
        try:
            self._fit(given, validation, partial, classes)
        except DivergenceError:
            raise
        except (ValueError, TypeError, KeyboardInterrupt):
            trained_on = "t_" in before and self.t_ != before["t_"]
            if not (trained_on and vars(self).get("model_") is before["model_"]):
                self.__dict__ = before
            raise
        return self

    def _fit(self, given: tuple, validation: Any, partial: bool, classes: Any) -> None:
        self._check_parameters(partial, validation is not None)
        layers = hidden_layers(self)
        fresh = not (hasattr(self, "model_") and (self.warm_start or partial))
        X, y = self._check_rows(given[0], given[1], reset=fresh)
        batch = X if self.layers is None else each(lambda x: x[: self._rows_at_a_time()], X)
        own = own_outputs(layers, batch) if fresh and self.layers is not None else None
        if fresh:
            self._loss_is_score = isinstance(own, dict) or not isinstance(y, np.ndarray)
        elif y is None and not self._loss_is_score:
            raise ValueError("y is missing, but the MLP was fitted with one")
        if isinstance(own, dict) and not self._takes_any_targets():
            raise ValueError(f"the layers give a dict of {list(own)}, {ONLY_ROW_LOSS}")
        self._learn_targets(y, fresh, partial, classes, own)
        rows = self._rows(X, y, given[2], training=True)
        loss = self._loss_function()
        if fresh:
            self._start(layers, batch, self._loss_is_score or own == self.n_outputs_)
        elif blueprint(layers) != self._blueprint:
            raise ValueError(
                "the parameters now describe other layers than those fitted, so training cannot "
                "continue; call fit with warm_start=False"
            )

        if self.solver == "lbfgs":
            return fit_lbfgs(self, Objective(self, loss, rows, rows.size), rows)
        held_out = None
        if validation is not None:
            held_out = self._validation_rows(X, *validation)
        elif self.early_stopping:
            rows, held_out = self._split(rows)
        objective = Objective(self, loss, rows, self._batch_size(rows.size))
        Epochs(self, objective, rows, held_out).run(1 if partial else self.max_iter, partial)

    def _check_parameters(self, partial: bool, validated: bool) -> None:
        self._validate_params()
        not_negative("l1", self.l1)
        if self.solver not in SOLVERS:
            raise ValueError(f"solver must be one of {SOLVERS}, not {self.solver!r}")
        if self.solver == "lbfgs" and (self.callbacks or validated):
            raise ValueError('solver="lbfgs" has no epochs, so it takes no callbacks and no X_val')
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")

    def _validation_rows(self, X: Any, X_val: Any, y_val: Any, weights: Any) -> Examples:
        try:
            X_val, y_val = self._check_rows(X_val, y_val, reset=False, suffix="_val")
        except ValueError as error:  # as after a step that encodes, imputes or drops columns
            raise ValueError(f"X_val and y_val are refused: {error}\n{ROUTING}") from None
        if not is_dict(X):
            require_same_scale(X, X_val)
        return self._rows(X_val, y_val, weights)

    def _rows(self, X: Any, y: Any, weights: Any, training: bool = False) -> Examples:
        if weights is not None:
            rows = leaves(X)[0].shape[0]
            weights = np.full(rows, weights) if np.isscalar(weights) else weights
            weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
            weights = check_weights(weights, rows, np.dtype(np.float64))
            if not weights.any():
                raise ValueError("every row has a weight of zero; at least one must be non-zero")
        return Examples(X, y, y if self._loss_is_score else self._targets(y), weights)

    def _start(self, layers: list, X: Any, has_output: bool) -> None:
        require_new_list(self.layers or [])
        self._blueprint = blueprint(layers)
        self.model_ = new_model(self, layers, X, None if has_output else self.n_outputs_)
        self.n_layers_ = len(self.coefs_) + 1
        self.n_iter_ = self.t_ = self._epochs_without_gain = 0
        self.loss_curve_: list[float] = []
        self.history_ = History()
        self.best_loss_ = self.validation_scores_ = self.best_validation_score_ = None
        self.__dict__.pop("_unfinished", None)

    def _split(self, rows: Examples) -> tuple[Examples, Examples]:
        """The model's seed picks the rows, so a warm start validates on the same ones."""
        n, rng = rows.size, np.random.default_rng(self.model_.seed)
        mask = held_out_mask(self._strata(rows), math.ceil(self.validation_fraction * n), rng)
        if (held := int(mask.sum())) < 2:
            raise ValueError(
                f"The validation set is too small: validation_fraction={self.validation_fraction} "
                f"of {n} rows leaves {n - held} for training and {held} for validation, which "
                "needs at least 2."
            )
        training, held_out = rows.take(np.flatnonzero(~mask)), rows.take(np.flatnonzero(mask))
        if rows.weights is not None and not (np.any(training.weights) and np.any(held_out.weights)):
            raise ValueError("every training row, or every validation row, has a weight of zero")
        return training, held_out

    def _rows_at_a_time(self) -> int | None:
        """None stands for all of them."""
        return (
            None
            if self.solver == "lbfgs"
            else 200
            if self.batch_size == "auto"
            else self.batch_size
        )

    def _batch_size(self, rows: int) -> int:
        if self.batch_size == "auto":
            return min(200, rows)
        if self.batch_size > rows:
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. "
                "It is going to be clipped",
                stacklevel=5,
            )
        return min(self.batch_size, rows)

    def _outputs(self, X: Any) -> np.ndarray:
        """A matrix, even if a module gives one number for each row."""
        out = self.model_.predict(X)
        return out[:, None] if out.ndim == 1 else out

    def __sklearn_clone__(self) -> Self:
        """scikit-learn copies a list item by item, which would untie what its layers share."""
        twin = super().__sklearn_clone__()
        twin.layers = copy.deepcopy(self.layers)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """skops stores a `History` as a dict, without its attributes."""
        state = dict(super().__getstate__())
        if "history_" in state:
            state["_history_marks"] = dict(vars(self.history_))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if marks := self.__dict__.pop("_history_marks", None):
            vars(self.history_).update(marks)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.three_d_array = self.layers is not None
        return tags

    def _learn_targets(self, y: Any, fresh: bool, partial: bool, classes: Any, own: Any) -> None:
        """Sets `n_outputs_` and `out_activation_`, or checks that `y` still fits them.

        `own` is the width of the user's last layer, if that could be the output.
        """
        raise NotImplementedError

    def _loss_function(self) -> AnyLoss:
        raise NotImplementedError

    def _default_scorer(self, rows: Examples, loss: AnyLoss) -> Callable[[], float]:
        """Gives what `score` would, after each epoch, without checking the rows again."""
        raise NotImplementedError

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return y

    def _strata(self, rows: Examples) -> np.ndarray:
        return np.zeros(rows.size, int)
