"""Things to watch in a notebook. Only the playground needs the `notebook` extra."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._live import LiveCurves

if TYPE_CHECKING:
    from ._widget import Playground

__all__ = ["LiveCurves", "playground"]


def playground(**settings: Any) -> Playground:
    """A small network that trains as you watch. End a notebook's cell with it.

    The keywords set its controls: `data`, `noise`, `rows`, `depth`, `width`, `activation`,
    `batch_norm`, `seed`, `optimizer`, `rate`, `batch_size`, `l1`, `l2` and `dropout`.

    The result has `model`, a copy of the model on screen, and `code`, which trains that very
    model. Its methods `change(**settings)`, `train(epochs)` and `reset()` work the controls.
    """
    try:
        from ._widget import Playground
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"the playground needs {error.name}. In fastnn's clone, run "
            '`pip install ".[notebook]"`, then restart Jupyter',
            name=error.name,
        ) from None
    return Playground(**settings)
