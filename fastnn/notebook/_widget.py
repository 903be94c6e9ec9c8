"""The playground's side of its talk with the browser.

The browser asks for a few epochs, draws the answer, and asks again. So there is no loop
here to stop: a playground that is paused, out of sight or closed asks for nothing.
"""

from __future__ import annotations

from copy import deepcopy
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
from anywidget import AnyWidget
from traitlets import Dict

from .. import datasets
from .._checks import whole_number
from ..model import Sequential
from ._controls import CONTROLS, USUAL_NOISE
from ._experiment import Experiment
from ._frame import frame

STATIC = Path(__file__).parent / "static"
SCRIPTS = ("elements", "pictures", "controls", "network", "connection", "playground")
SECONDS_PER_FRAME = 0.03  # of training, so that a control never waits long


def thumbnail(data: str) -> list[float]:
    """A few points of a problem for its button, as x, y, class, x, y, class, …"""
    X, y = getattr(datasets, data.title())(noise=USUAL_NOISE[data] / 2).sample(0, rows=200)
    return np.column_stack([X / np.abs(X).max() * 0.9, y]).round(2).ravel().tolist()


class Playground(AnyWidget):
    """What `fastnn.playground` returns."""

    _esm = "\n".join((STATIC / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPTS)
    _css = (STATIC / "playground.css").read_text(encoding="utf-8")
    _controls = Dict({name: c._asdict() for name, c in CONTROLS.items()}).tag(sync=True)
    _thumbnails = Dict({data: thumbnail(data) for data in USUAL_NOISE}).tag(sync=True)

    def __init__(self, **settings: Any) -> None:
        self._experiment = Experiment(**settings)
        self._lock = RLock()  # a kernel may answer the browser on one thread, and cells on another
        super().__init__()
        self.on_msg(self._answer)

    @property
    def model(self) -> Sequential:
        """A copy of the model on screen."""
        with self._lock:
            return deepcopy(self._experiment.model)

    @property
    def code(self) -> str:
        """The code on screen, which gives the same model to the last bit."""
        with self._lock:
            return self._experiment.code()

    def change(self, **settings: Any) -> None:
        """Moves these controls."""
        with self._lock:
            self._experiment.change(**settings)
            self._show()

    def train(self, epochs: int) -> None:
        """Trains for so many epochs at once."""
        epochs = whole_number("epochs", epochs)
        with self._lock:
            try:
                self._experiment.train(epochs)
            finally:
                self._show()

    def reset(self) -> None:
        """Goes back to the first weights."""
        with self._lock:
            self._experiment.reset()
            self._show()

    def _answer(self, widget: Any, request: dict[str, Any], buffers: Any) -> None:
        with self._lock:
            error = ""
            try:
                self._experiment.change(**request["changes"])
                if request["reset"]:
                    self._experiment.reset()
                if request["epochs"]:
                    self._experiment.train(request["epochs"], SECONDS_PER_FRAME)
            except Exception as cause:  # Jupyter would hide it in a log, and the view would wait
                error = f"{type(cause).__name__}: {cause}"
            self._show(request["view"], error)

    def _show(self, view: str | None = None, error: str = "") -> None:
        """Every view draws the frame. The one that asked for it may then ask again."""
        facts, arrays = frame(self._experiment)
        facts |= {"view": view, "error": error, "arrays": list(arrays)}
        self.send(facts, [values.tobytes() for values in arrays.values()])

    def __repr__(self) -> str:
        return "<fastnn's playground: run this cell in a notebook to see it>"
