"""What one call of `fit` recorded."""

from __future__ import annotations

from typing import Any

__all__ = ["History"]


class History(dict[str, list[float]]):
    """A list for each quantity, with one value for each epoch.

    "loss" and "penalty" are means over the epoch's steps, as training saw them: with dropout and
    batch statistics. Metrics, "val_loss" and validation metrics are measured after the epoch in
    inference mode. No loss includes the penalty.

    `best_epoch` and `stopped_epoch` count from 1, and are None unless a callback set them.
    `divergence` is the message of the error that `fit_many` caught for this model, if any.
    """

    best_epoch: int | None = None
    stopped_epoch: int | None = None
    divergence: str | None = None
    _measured_on: tuple[int, ...] = ()  # checksums of the training and any validation rows

    @property
    def epochs(self) -> int:
        """The number of epochs finished."""
        return len(self.get("loss", ()))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each epoch."""
        import pandas as pd

        index = pd.RangeIndex(1, self.epochs + 1, name="epoch")
        return pd.DataFrame(dict(self), index=index)

    def __repr__(self) -> str:
        last = "".join(f", {name}={values[-1]:.4g}" for name, values in self.items() if values)
        return f"History({self.epochs} epochs{last})"
