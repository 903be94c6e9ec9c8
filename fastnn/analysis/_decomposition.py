"""Bias, variance and noise: the formulas, and the results that hold them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._tables import Columns, as_frame, as_text


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BiasVariance:
    """Bias and variance at each test point. Arrays have a row for each row of `X_test`.

    For squared loss, `bias` is E ŷ(x) - y_t(x), `variance` is E (ŷ(x) - E ŷ(x))², and the expected
    `error` on a new label is bias² + variance + noise.

    For 0-1 loss, `prediction` is the class predicted most often, `bias` is 1 where that is not the
    best class, `variance` is the share of rounds that predict another, and `noise` is the best
    class's own error. These do not add up to `error`: where the bias is 1, variance helps.

    `truth` is y_t(x), or the best class. Without a true function it is the test label and `noise`
    is None: the noise is then hidden in the bias. `predictions` has a row for each round, and is
    None for a closed form.
    """

    loss: str
    X_test: Any
    truth: np.ndarray
    prediction: np.ndarray
    bias: np.ndarray
    variance: np.ndarray
    noise: np.ndarray | None
    error: np.ndarray
    predictions: np.ndarray | None = None

    @property
    def bias_squared(self) -> np.ndarray:
        """The bias's part of the error."""
        return self.bias**2

    @property
    def means(self) -> dict[str, float]:
        """Each part of the error and the error itself, averaged over the test points."""
        return {name: float(values.mean()) for name, values in self._parts().items()}

    def _parts(self) -> dict[str, np.ndarray]:
        name = ("bias²" if self.loss == "squared" else "bias") + " + noise" * (self.noise is None)
        noise = {} if self.noise is None else {"noise": self.noise}
        return {name: self.bias_squared, "variance": self.variance, **noise, "error": self.error}

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each test point, and for each output if several."""
        columns: Columns = {"truth": self.truth, "prediction": self.prediction}
        if self.loss == "squared" and self.noise is not None:
            columns["bias"] = self.bias
        if self.bias.ndim == 2:
            columns = (
                dict(zip(("row", "output"), np.indices(self.bias.shape), strict=True)) | columns
            )
        return as_frame({name: v.ravel() for name, v in (columns | self._parts()).items()})

    def plot(self, ax: Any = None) -> Any:
        """Draws it with `fastnn.plot.bias_variance`, and returns the axes."""
        from .. import plot

        return plot.bias_variance(self, ax=ax)

    def __repr__(self) -> str:
        source = "exact" if self.predictions is None else f"{len(self.predictions)} rounds"
        title = f"BiasVariance: {self.loss} loss, {source}, means over {len(self.bias)} test points"
        return as_text(title, {name: [value] for name, value in self.means.items()})


@dataclass(frozen=True, eq=False, repr=False)
class TradeOff:
    """A `BiasVariance` for each value of one parameter. You can make one from your own results."""

    parameter: str
    values: Sequence[Any]
    results: Sequence[BiasVariance]

    def __post_init__(self) -> None:
        if not 0 < len(self.values) == len(self.results):
            raise ValueError(f"{len(self.values)} values do not fit {len(self.results)} results")
        if len({tuple(result.means) for result in self.results}) > 1:
            raise ValueError("the results must share one loss, and all or none know the noise")

    @property
    def means(self) -> dict[str, np.ndarray]:
        """The curves: for each part of the error, its mean over test points at each value."""
        rows = [result.means for result in self.results]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    @property
    def best(self) -> Any:
        """The value with the least expected error."""
        return self.values[int(np.nanargmin(self.means["error"]))]

    def _columns(self) -> Columns:
        return {self.parameter: list(self.values), **self.means}

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each value."""
        return as_frame(self._columns())

    def plot(self, ax: Any = None) -> Any:
        """Draws it with `fastnn.plot.trade_off`, and returns the axes."""
        from .. import plot

        return plot.trade_off(self, ax=ax)

    def __repr__(self) -> str:
        return as_text(f"TradeOff: {self.results[0].loss} loss", self._columns())


def unknown_like(result: BiasVariance) -> BiasVariance:
    """For a model that could not be fitted: the same truth and noise, and NaN for the rest."""
    unknown = np.full(result.bias.shape, np.nan)
    parts: dict[str, Any] = dict.fromkeys(("prediction", "bias", "variance", "error"), unknown)
    return replace(result, predictions=np.empty((0, *unknown.shape)), **parts)


def squared(X_test: Any, predictions: np.ndarray, truth: np.ndarray, noise: Any) -> BiasVariance:
    """`predictions` is (rounds, test points), with a last axis if there are several outputs."""
    mean = predictions.mean(axis=0)
    bias, variance = mean - truth, ((predictions - mean) ** 2).mean(axis=0)
    return BiasVariance(
        loss="squared",
        X_test=X_test,
        truth=truth,
        prediction=mean,
        bias=bias,
        variance=variance,
        noise=noise,
        error=bias**2 + variance + (0 if noise is None else noise),
        predictions=predictions,
    )


def zero_one(
    X_test: Any, predictions: np.ndarray, classes: np.ndarray, chances: np.ndarray, known: bool
) -> BiasVariance:
    """`chances` is P(class | x) for each test point if `known`, and else its label, one-hot."""
    votes = np.column_stack([(predictions == label).mean(axis=0) for label in classes])
    main, points = votes.argmax(axis=1), np.arange(len(votes))
    return BiasVariance(
        loss="0-1",
        X_test=X_test,
        truth=classes[chances.argmax(axis=1)],
        prediction=classes[main],
        bias=(chances[points, main] < chances.max(axis=1)).astype(float),
        variance=1 - votes[points, main],
        noise=1 - chances.max(axis=1) if known else None,
        error=1 - (votes * chances).sum(axis=1),
        predictions=predictions,
    )
