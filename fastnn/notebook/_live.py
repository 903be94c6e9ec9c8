"""Curves that grow while `fit` runs."""

from __future__ import annotations

import sys
from time import perf_counter
from typing import Any

from ..callbacks import Callback
from ..history import History
from ..model import Sequential
from ._chart import chart

SECONDS_BETWEEN_DRAWINGS = 0.25
LARGEST_SHARE_OF_TIME = 0.02


class LiveCurves(Callback):
    """In a notebook, draws the loss and each metric while `fit` runs. Elsewhere it does nothing.

    It draws at most four times a second, and once more at the end, also after an error or an
    interruption. Each `fit` gets a new picture, which is saved with the notebook.
    """

    _picture: Picture | None = None

    def on_fit_start(self, model: Sequential, history: History) -> None:
        shell = notebook_shell()
        self._picture = None if shell is None else Picture(shell, history)

    def on_epoch_end(self, model: Sequential, history: History) -> None:
        if self._picture is not None:
            self._picture.draw_if_due()

    def on_fit_end(self, model: Sequential, history: History) -> None:
        if self._picture is not None:
            self._picture.finish()
            self._picture = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_picture": None}  # it belongs to one cell of one notebook


class Picture:
    """One output of a cell, redrawn in place."""

    def __init__(self, shell: Any, history: History) -> None:
        from IPython.display import display

        self.shell, self.history = shell, history
        self.output = display(self.contents(), raw=True, display_id=True)
        self.due = perf_counter()
        # An exception skips `on_fit_end`, but the cell still ends.
        shell.events.register("post_execute", self.finish)

    def contents(self) -> dict[str, str]:
        return {"text/html": charts(self.history), "text/plain": repr(self.history)}

    def draw_if_due(self) -> None:
        if (started := perf_counter()) >= self.due:
            self.output.update(self.contents(), raw=True)
            cost = perf_counter() - started
            self.due = started + max(SECONDS_BETWEEN_DRAWINGS, cost / LARGEST_SHARE_OF_TIME)

    def finish(self) -> None:
        self.shell.events.unregister("post_execute", self.finish)
        self.output.update(self.contents(), raw=True)


def notebook_shell() -> Any:
    """None in a script, and in a terminal's IPython, which has no kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def charts(history: History) -> str:
    """HTML with a chart for the loss, and one for each metric."""
    validated = {f"val_{name}" for name in history}
    drawn = "".join(
        chart(name, history[name], history.get(f"val_{name}"), history.best_epoch)
        for name in history
        if name != "penalty" and name not in validated
    )
    # Without these classes, Jupyter would take a name with two $ signs for a formula.
    plain_text = "mathjax_ignore tex2jax_ignore"
    return f'<div class="{plain_text}" style="display:flex;flex-wrap:wrap;gap:16px">{drawn}</div>'
