"""The working rule: bring bias down first, then variance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._checks import not_negative
from ._tables import as_frame

NOTABLE_SHARE = 0.25  # of bias and variance together; a smaller part is not worth work yet
ADVICE = {
    "bias": (
        "a wider or deeper network",
        "more epochs, or a better rate or optimizer",
        "less regularization",
        "standardized inputs, or better features",
    ),
    "variance": (
        "more training data",
        "a stronger L2 or L1 penalty",
        "dropout",
        "early stopping",
    ),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis:
    """`problem` is "bias", "variance", "both" or "neither", and `advice` what to try, in order."""

    train_error: float
    validation_error: float
    target_error: float | None
    problem: str

    @property
    def bias(self) -> float:
        """How far the training error is above the target."""
        return max(0.0, self.train_error - (self.target_error or 0.0))

    @property
    def variance(self) -> float:
        """How far the validation error is above the training error."""
        return max(0.0, self.validation_error - self.train_error)

    @property
    def advice(self) -> list[str]:
        """What to try; cures for bias come first."""
        return [cure for part in self._problems() for cure in ADVICE[part]]

    def _problems(self) -> list[str]:
        return [part for part in ADVICE if self.problem in (part, "both")]

    def to_frame(self) -> Any:
        """A pandas DataFrame of one row."""
        names = ("target_error", "train_error", "validation_error", "bias", "variance", "problem")
        return as_frame({name: [getattr(self, name)] for name in names})

    def plot(self, ax: Any = None) -> Any:
        """Draws it with `fastnn.plot.diagnosis`, and returns the axes."""
        from .. import plot

        return plot.diagnosis(self, ax=ax)

    def __repr__(self) -> str:
        verdicts = {"both": "bias first, then variance", "neither": "the target is reached"}
        target = "0 (assumed)" if self.target_error is None else f"{self.target_error:.4g}"
        lines = [
            f"Diagnosis: {verdicts.get(self.problem, f'the problem is {self.problem}')}",
            f"target {target}, training error {self.train_error:.4g} (bias {self.bias:.4g}), "
            f"validation error {self.validation_error:.4g} (variance {self.variance:.4g})",
            *(f"For {part}, try: {'; '.join(ADVICE[part])}" for part in self._problems()),
        ]
        return "\n  ".join(lines)


def diagnose(
    train_error: float,
    validation_error: float,
    *,
    target_error: float | None = None,
    tolerance: float | None = None,
) -> Diagnosis:
    """Says whether bias or variance is the problem, and what to try. Lower errors are better.

    Bias is the training error above `target_error`, which is the best you could hope for, such as
    the noise; without one it is taken as 0. Variance is the validation error above the training
    error. Each counts as a problem if it is at least a quarter of the two together. Neither does
    once the validation error is within `tolerance` of the target; by default, a tenth of it.
    """
    train = not_negative("train_error", train_error)
    validation = not_negative("validation_error", validation_error)
    given = None if target_error is None else not_negative("target_error", target_error)
    target = given or 0.0
    tolerance = target / 10 if tolerance is None else not_negative("tolerance", tolerance)
    parts = {"bias": max(0, train - target), "variance": max(0, validation - train)}
    notable = [name for name, part in parts.items() if part >= NOTABLE_SHARE * sum(parts.values())]
    problem = notable[0] if len(notable) == 1 else "both"
    return Diagnosis(
        train_error=train,
        validation_error=validation,
        target_error=given,
        problem="neither" if validation <= target + tolerance else problem,
    )
