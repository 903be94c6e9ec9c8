"""scikit-learn's multi-layer perceptrons, trained by fastnn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels

from .._checks import not_negative
from .._data.labels import require_repeats
from .._graph.trees import leaves
from ..callbacks import Callback
from ..layers import Layer
from ..losses import AnyLoss, BinaryCrossEntropy, BuiltInLoss, CrossEntropy, Poisson, as_loss
from ._mlp_base import MLPEstimator, learns_in_steps
from ._mlp_objective import Examples

__all__ = ["MLPClassifier", "MLPRegressor"]

MOST_LOGITS = 2**21  # in a temporary array; more are worked through in chunks


class MLPClassifier(ClassifierMixin, MLPEstimator):
    """Takes the place of scikit-learn's `MLPClassifier`, with its parameters and attributes.

    `activation` may also be "leaky_relu", "gelu" or "silu", and `solver` "rmsprop" or "adagrad".
    The parameters below are new, and off by default.

    Parameters
    ----------
    dropout : float, or one for each hidden layer
        The probability of dropping a hidden unit.
    batch_norm : bool
        Normalizes each hidden layer before its activation.
    l1 : float
        Adds `l1` Σ |W| to the loss, divided by the batch size as `alpha` is.
    scoring : None, "loss", or a scikit-learn scorer or its name
        What `early_stopping` watches. None is accuracy.
    callbacks : list of Callback
        Called after each epoch, with `model_`.
    layers : list of Layer
        Replaces `hidden_layer_sizes` and `activation`; `X` may then hold images. The layers are
        copied. A `Dense` output layer is added unless the list ends in one of the right width.
    dtype : "float32", "float64" or None
        None follows `X`.
    loss : "log_loss" or a Loss
        Such as `CrossEntropy(label_smoothing=0.1)`. Your own gets logits and class indices.
    class_weight : "balanced" or a dict
        Multiplies the sample weights, those of validation rows too.

    Attributes
    ----------
    model_ : Sequential
        The network. Its outputs are logits.
    history_ : History
        Every epoch so far, with "val_loss" where there are validation rows.
    """

    classes_: np.ndarray
    _default_metric = "accuracy"

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 0.0001,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float | Sequence[float] = 0.0,
        batch_norm: bool = False,
        l1: float = 0.0,
        scoring: str | Callable[..., float] | None = None,
        callbacks: Sequence[Callback] | None = None,
        layers: Sequence[Layer] | None = None,
        dtype: Any = None,
        loss: str | AnyLoss = "log_loss",
        class_weight: str | dict[Any, float] | None = None,
    ) -> None:
        self._store(locals())

    @available_if(learns_in_steps)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Trains for one epoch on these rows. The first call must list all `classes`."""
        return self._fit_or_undo((X, y, sample_weight), None, True, classes)

    def predict(self, X: Any) -> np.ndarray:
        """The most likely class of each row; with several labels a row, a 0 or 1 for each."""
        chosen = self._choose(self._checked(X))
        return chosen if self._multilabel else self.classes_[chosen]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        return self._from_logits(X, expit, softmax)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that rounds to zero."""
        return self._from_logits(X, log_expit, log_softmax)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that are predicted right."""
        return super().score(X, self._labels_to_score(y), sample_weight)

    def _from_logits(self, X: Any, of_label: Callable, of_classes: Callable) -> np.ndarray:
        out = self._outputs(self._checked(X))
        if out.shape[1] == 1:  # the logit of the second class against the first
            out = np.hstack([np.zeros_like(out), out])
        out = out[:, : len(self.classes_)]
        step = max(1, MOST_LOGITS // out.shape[1])
        for first in range(0, len(out), step):
            chunk = out[first : first + step]
            chunk[...] = of_label(chunk) if self._multilabel else of_classes(chunk, axis=1)
        return out

    def _choose(self, X: Any) -> np.ndarray:
        if self._multilabel:
            return (self._outputs(X) > 0).astype(int)
        if leaves(X)[0].shape[0] * self.n_outputs_ > MOST_LOGITS:
            chosen = self.model_.predict_classes(X)
        else:  # which spares one row half its time
            out = self._outputs(X)
            chosen = (out[:, 0] > 0).astype(int) if out.shape[1] == 1 else out.argmax(axis=1)
        return chosen if len(self.classes_) > 1 else np.zeros_like(chosen)

    def _learn_targets(self, y: Any, fresh: bool, partial: bool, classes: Any, own: Any) -> None:
        if classes is None and fresh:
            require_repeats("y", y)
        check_classification_targets(y)
        if y.ndim == 2 and type_of_target(y) != "multilabel-indicator":
            raise ValueError("with several columns, y must hold a 0 or 1 for each label")
        if partial and fresh and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if partial and self.class_weight == "balanced":
            raise ValueError(
                'partial_fit sees too few rows for "balanced"; give class_weight a dict'
            )
        if y.ndim == 2:
            found = np.arange(y.shape[1])
        else:
            found = unique_labels(y if classes is None else classes)
        if not fresh:
            if (classes is not None or not partial) and set(found) != set(self.classes_):
                raise ValueError(
                    "warm_start can only be used where `y` has the same classes as in the previous "
                    f"call to fit, and so can partial_fit. "
                    f"Previously got {self.classes_}, now {found}"
                )
            return
        self.classes_, self._multilabel = found, y.ndim == 2
        wants_two = isinstance(self.loss, CrossEntropy) or own == 2
        one_logit = not self._multilabel and len(found) <= 2 and not wants_two
        self.n_outputs_ = 1 if one_logit else max(2, len(found))
        self.out_activation_ = "logistic" if one_logit or self._multilabel else "softmax"

    def _targets(self, y: np.ndarray) -> np.ndarray:
        if y.shape[1:] != ((self.n_outputs_,) if self._multilabel else ()):
            raise ValueError(f"y has shape {y.shape}, unlike the y that this model was made for")
        if self._multilabel:
            return y
        labels, positions = np.unique(y, return_inverse=True)
        index = {label: i for i, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in index]:
            raise ValueError(f"`y` has classes not in `self.classes_`, {self.classes_}: {unknown}")
        return np.array([index[label] for label in labels.tolist()])[positions]

    def _rows(self, X: Any, y: np.ndarray, weights: Any, training: bool = False) -> Examples:
        rows = super()._rows(X, y, weights)
        if self.class_weight is None:
            return rows
        if self._multilabel:
            raise ValueError("class_weight needs one label a row; give sample_weight instead")
        if training:
            self._class_factors = self._weigh_classes(rows)
        factors = self._class_factors[rows.targets]
        return super()._rows(X, y, factors if rows.weights is None else factors * rows.weights)

    def _weigh_classes(self, rows: Examples) -> np.ndarray:
        """scikit-learn's `compute_class_weight` cannot find the weights of labels such as "1"."""
        if self.class_weight == "balanced":
            totals = np.bincount(rows.targets, rows.weights, len(self.classes_))
            return totals.mean() / np.where(totals > 0, totals, np.inf)
        if not isinstance(self.class_weight, dict):
            raise ValueError(
                f'class_weight must be "balanced" or a dict, not {self.class_weight!r}'
            )
        given = self.class_weight
        by_text = {str(key): key for key in given}
        keys = [c if c in given else by_text.get(str(c), c) for c in self.classes_.tolist()]
        if (unknown := set(given) - set(keys)) and not set(keys) <= set(given):
            raise ValueError(f"class_weight names {unknown}, but the classes are {self.classes_}")
        return np.array([not_negative("each class_weight", given.get(key, 1)) for key in keys])

    def _strata(self, rows: Examples) -> np.ndarray:
        return super()._strata(rows) if self._multilabel else rows.targets

    def _loss_function(self) -> AnyLoss:
        suited = CrossEntropy if self.out_activation_ == "softmax" else BinaryCrossEntropy
        if self.loss in ("log_loss", "cross_entropy"):
            return suited()
        loss = as_loss(self.loss)
        if isinstance(loss, BuiltInLoss) and not isinstance(loss, suited):
            raise ValueError(f'these labels need "log_loss" or a {suited.__name__}, not {loss!r}')
        return loss

    def _default_scorer(self, rows: Examples, loss: AnyLoss) -> Callable[[], float]:
        def accuracy() -> float:
            right = (self._choose(rows.X) == rows.targets).reshape(rows.size, -1).all(axis=1)
            return float(np.average(right, weights=rows.weights))

        return accuracy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(RegressorMixin, MLPEstimator):
    """Takes the place of scikit-learn's `MLPRegressor`, with its parameters and attributes.

    `loss` may also be "absolute_error", "huber" or a `Loss`, such as `Huber(delta=2)`. `dropout`,
    `batch_norm`, `l1`, `scoring`, `callbacks`, `layers`, `dtype`, `model_` and `history_` are as
    in `MLPClassifier`; `scoring=None` is R².
    """

    _default_metric = "r2"

    def __init__(
        self,
        loss: str | AnyLoss = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 0.0001,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float | Sequence[float] = 0.0,
        batch_norm: bool = False,
        l1: float = 0.0,
        scoring: str | Callable[..., float] | None = None,
        callbacks: Sequence[Callback] | None = None,
        layers: Sequence[Layer] | None = None,
        dtype: Any = None,
    ) -> None:
        self._store(locals())

    @available_if(learns_in_steps)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Trains for one epoch on these rows."""
        return self._fit_or_undo((X, y, sample_weight), None, True, None)

    def predict(self, X: Any) -> Any:
        """The prediction for each row: a vector for one output, a matrix for several.

        Where the output or y is a dict, or y is None, it is whatever the last layer gives.
        """
        X = self._checked(X)
        if self._loss_is_score:
            return self.model_.predict(X)
        out = self._outputs(X)
        out = np.exp(out) if self.out_activation_ == "exp" else out
        return out[:, 0] if out.shape[1] == 1 else out

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², averaged over the outputs. Where y is None, or it or the output a dict: -loss."""
        if self._loss_is_score:
            rows = self._rows(*self._check_rows(X, y, reset=False), sample_weight)
            return self._default_scorer(rows, self._loss_function())()
        return super().score(X, self._labels_to_score(y), sample_weight)

    def _learn_targets(self, y: Any, fresh: bool, partial: bool, classes: Any, own: Any) -> None:
        link = "exp" if isinstance(self._loss_function(), Poisson) else "identity"
        if fresh:
            self.n_outputs_ = 0 if self._loss_is_score else y[0:1].size
            self.out_activation_ = link
        elif link != self.out_activation_:
            raise ValueError("training cannot continue after a change to or from the Poisson loss")

    def _targets(self, y: np.ndarray) -> np.ndarray:
        targets = np.ascontiguousarray(y, None if y.dtype.kind == "f" else np.float64)
        if self.out_activation_ == "exp" and targets.min() < 0:
            raise ValueError(f"the Poisson loss needs y of at least 0, not {targets.min():g}")
        return targets

    def _loss_function(self) -> AnyLoss:
        names = {"squared_error": "mse", "absolute_error": "mae"}
        names |= {name: name for name in ("huber", "poisson", "mse", "mae")}
        loss: Any = names.get(self.loss) if isinstance(self.loss, str) else self.loss
        usable = isinstance(loss, str) or callable(loss)
        if not usable or isinstance(loss, CrossEntropy | BinaryCrossEntropy):
            raise ValueError(f"loss must be one of {list(names)} or a Loss, not {self.loss!r}")
        return as_loss(loss)

    def _default_scorer(self, rows: Examples, loss: AnyLoss) -> Callable[[], float]:
        (X, _, targets, weights), size = rows, self._rows_at_a_time()
        if not self._loss_is_score:
            return self.model_.r_squared_on(X, targets, weights, loss, size or rows.size)
        options: Any = dict(loss=loss, metrics=(), sample_weight=weights, batch_size=size)
        return lambda: -self.model_.evaluate(X, targets, **options)["loss"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
