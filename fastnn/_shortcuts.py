"""Methods of the model whose work is done by `fastnn.io` and `fastnn.inspection`.

Those packages build on the model, so they are imported only when a method is called.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .inspection import Summary, Trace
    from .model import Sequential


class Shortcuts:
    def trace(
        self: Any,
        X: Any,
        y: Any = None,
        *,
        loss: Any = None,
        regularizer: Any = ...,
        sample_weight: Any = None,
        n: int | None = None,
    ) -> Trace:
        """Every intermediate of one training step on this batch, by layer and node by node.

        It changes nothing. `loss` and `regularizer` default to those of the last `fit`. `n` is the
        penalties' number of training rows; by default, the rows of X.
        """
        from .inspection._trace import trace

        return trace(
            self, X, y, loss=loss, regularizer=regularizer, sample_weight=sample_weight, n=n
        )

    def explain(
        self: Any,
        X: Any,
        y: Any = None,
        *,
        loss: Any = None,
        optimizer: Any = None,
        regularizer: Any = ...,
        batch_size: int | None = 32,
        max_lines: int | None = 60,
    ) -> None:
        """Prints the plan of a step of `fit` on this data, and times it on a copy of the model.

        It shows the ops and their kernels, the stages and barriers, each op's share of the time,
        and what runs in Python. A plan of more than `max_lines` loses its middle; None shows it
        all. The other options are those of `fit`.
        """
        from .inspection._explain import explain

        print(explain(self, X, y, loss, optimizer, regularizer, batch_size, max_lines))

    def summary(self: Any) -> Summary:
        """A table of the layers, with their output shapes and numbers of parameters."""
        from .inspection._summary import Summary

        return Summary(self)

    def recompute_batch_norm(
        self: Any, X: Any, *, batch_size: int | None = 256, shuffle: bool = False
    ) -> None:
        """Sets population statistics: E[μ] and m/(m-1) E[σ²] over batches of X, with dropout off.

        Batches follow the order of X, so give `shuffle=True` if its rows are sorted.
        `batch_size=None` is one batch of all rows. Frozen layers keep their statistics.
        """
        from .inspection._batch_norm import recompute_batch_norm

        recompute_batch_norm(self, X, batch_size, shuffle)

    def fold_batch_norm(self: Any) -> Sequential:
        """A new model for inference, with each batch norm folded into the layer before it.

        Dropout is left out. A batch norm that follows no `Dense` or `Conv2D` stays as it is, and
        so does all that is inside a module.
        """
        from .inspection._batch_norm import fold_batch_norm

        return fold_batch_norm(self)

    def save(self: Any, path: str | os.PathLike[str]) -> None:
        """Writes one safetensors file, from which `fastnn.load` resumes training exactly."""
        from .io._saving import save

        save(self, path)

    def to_onnx(self: Any, path: str | os.PathLike[str]) -> None:
        """Writes the model in inference mode as an ONNX file, with a free batch dimension."""
        from .io._onnx import to_onnx

        to_onnx(self, path)

    def to_torch(self: Any) -> Any:
        """An equivalent `torch.nn.Sequential` with a copy of the weights."""
        from .io._torch import to_torch

        return to_torch(self)

    def __reduce__(self: Any) -> tuple:
        from .io._pickling import reduce

        return reduce(self)

    # skops reads and writes an object's state instead.

    def __getstate__(self: Any) -> dict[str, Any]:
        from .io._pickling import state_of

        return state_of(self)

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        from .io._pickling import set_state

        set_state(self, state)
