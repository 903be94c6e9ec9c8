"""The result of a gradient check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ._report import Report


class GradientCheck(NamedTuple):
    """One row of a `GradientReport`: a parameter's gradient, or that of a layer's "input".

    `alone` is the worst relative error with the layer taken by itself, and `in_model` through the
    whole model; either is None where it does not apply. `checked` entries were compared, and
    `at_kinks` were passed over because they have no derivative.
    """

    position: str
    layer: str
    array: str
    alone: float | None
    in_model: float | None
    checked: int
    at_kinks: int


class GradientReport(Report):
    """What `check_gradients` returns. It is true if all is well, so `assert report, report` works.

    `checks` has a `GradientCheck` for each array, `ok` is the verdict, and `culprits` lists the
    positions of the layers that fail when taken alone ("loss" for the loss). Layers before a
    culprit fail in the model only because they are handed a wrong gradient. `stopped` lists the
    arrays, such as "0.up.W", whose gradient `stop_gradient` makes differ from the true derivative.
    """

    _columns = (
        *("position", "layer", "gradient of", "error alone", "error in model"),
        *("checked", "at kinks", "verdict"),
    )
    _numeric = _columns[3:7]
    _float_format = ".1e"

    def __init__(
        self,
        checks: Sequence[GradientCheck],
        tolerance: float,
        found: Sequence[str] = (),
        stopped: Sequence[str] = (),
    ) -> None:
        self.checks, self.tolerance, self.stopped = tuple(checks), tolerance, list(stopped)
        self._found = dict(zip(checks, found, strict=False))  # where, if not at the given values
        verdicts = [self._verdict(check) for check in checks]
        self._wrong = [c for c, verdict in zip(checks, verdicts, strict=True) if verdict == "WRONG"]
        self.culprits = list(dict.fromkeys(check.position for check in self._wrong))
        self.ok = all(verdict == "ok" for verdict in verdicts)

    def __bool__(self) -> bool:
        return self.ok

    def _verdict(self, check: GradientCheck) -> str:
        if check.alone is not None and check.alone > self.tolerance:
            return "WRONG"
        if check.in_model is not None and check.in_model > self.tolerance:
            return "affected"
        return "unchecked" if check.position != "model" and not check.checked else "ok"

    def _rows(self) -> list[tuple]:
        return [(*check, self._verdict(check)) for check in self.checks]

    def _footer(self) -> str:
        if not self.stopped:
            return self._conclusion()
        more = f" and {len(self.stopped) - 5} more" * (len(self.stopped) > 5)
        return (
            f"{self._conclusion()}\nstop_gradient keeps some of the true derivative from "
            f"{', '.join(self.stopped[:5])}{more}. Its results were held fixed, as it asks."
        )

    def _conclusion(self) -> str:
        if not self.checks:
            return "There is no gradient to check: no parameter, and none reaches the input."
        if self.ok:
            verdict = f"All gradients agree with finite differences to {self.tolerance:g}."
            if all(check.array.partition("[")[0] == "input" for check in self.checks):
                verdict += " No parameter was checked; a layer declares them with add_parameter."
            return verdict
        places = [
            f"{'the loss' if c.position == 'loss' else 'layer ' + c.position}, {c.layer}, "
            f"for its {c.array}" + (f" ({self._found[c]})" if self._found.get(c) else "")
            for c in self._wrong
        ]
        if places:
            return f"Wrong gradient in {'; '.join(places)}."
        if any(self._verdict(check) == "affected" for check in self.checks):
            return "Each layer passes alone, but the whole model does not. Try samples=None."
        return "Some gradients could not be checked: every entry tried lies on a kink."
