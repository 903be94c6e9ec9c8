"""Training and validation curves as SVG, in about a millisecond."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

import numpy as np

WIDTH, HEIGHT = 360, 220
LEFT, RIGHT, TOP, BOTTOM = 46, 346, 44, 186  # the edges of the area with the curves
COLOURS = {"training": "#0f9d8a", "validation": "#c2479b"}
MOST_POINTS = 2 * (RIGHT - LEFT)


def chart(
    name: str,
    training: Sequence[float],
    validation: Sequence[float] | None,
    best_epoch: int | None = None,
) -> str:
    """One quantity against the epoch. Text and grid take the colour of the page's text."""
    given = {"training": training, "validation": validation}
    curves = {key: np.array(values, float) for key, values in given.items() if values is not None}
    points = {key: thinned(values) for key, values in curves.items()}
    last_epoch = max(len(training), 5)
    axis = Axis([values for _, values in points.values()])

    def x_of(epoch: float | np.ndarray) -> float | np.ndarray:
        return LEFT + (RIGHT - LEFT) * epoch / last_epoch

    parts = [text(0, 13, name, 'font-weight="600" font-size="13"')]
    for label, y in axis.ticks():
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity=".13"/>')
        parts.append(text(LEFT - 6, y + 4, label, 'text-anchor="end" opacity=".7"'))
    centred = 'text-anchor="middle" opacity=".7"'
    for epoch in range(0, last_epoch + 1, max(1, round(round_step(last_epoch / 5)))):
        parts.append(text(float(x_of(epoch)), BOTTOM + 15, f"{epoch:,}", centred))
    caption = "epoch" if best_epoch is None else f"epoch (best: {best_epoch:,})"
    parts.append(text((LEFT + RIGHT) / 2, HEIGHT - 4, caption, centred))
    if best_epoch is not None:
        dashed = 'stroke="currentColor" stroke-dasharray="3" opacity=".5"'
        parts.append(f'<path d="M{x_of(best_epoch):.1f} {TOP}V{BOTTOM}" {dashed}/>')

    for place, (key, (epochs, values)) in enumerate(points.items()):
        latest = f" {curves[key][-1]:.4g}" if len(curves[key]) else ""
        parts.append(text(LEFT + 140 * place, 31, f"● {key}{latest}", f'fill="{COLOURS[key]}"'))
        parts.append(line(np.asarray(x_of(epochs)), axis.y_of(values), COLOURS[key]))
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" role="img" fill="currentColor" '
        f'aria-label="{escape(name)} by epoch" font-size="11" style="max-width:100%">'
        f"{''.join(parts)}</svg>"
    )


class Axis:
    """The vertical axis. It is logarithmic where an early peak would flatten all the rest."""

    def __init__(self, curves: list[np.ndarray]) -> None:
        curves = [values for values in curves if len(values)] or [np.array([0.0, 1.0])]
        low, high = float(min(map(min, curves))), float(max(map(max, curves)))
        self.logarithmic = low > 0 and high / 100 > max(values[-1] for values in curves)
        if self.logarithmic:
            low, high = math.log10(low), math.log10(high)
        elif 0 < low < high / 2:
            low = 0
        spread = max(high - low, abs(high) / 100, 1e-30) if high or low else 1
        self.step = round_step(max(spread / 5, self.logarithmic))
        self.first = math.floor(low / self.step)
        self.last = max(math.ceil(high / self.step), self.first + 1)

    def y_of(self, values: np.ndarray) -> np.ndarray:
        steps = (np.log10(values) if self.logarithmic else values) / self.step
        return BOTTOM - (BOTTOM - TOP) * (steps - self.first) / (self.last - self.first)

    def ticks(self) -> list[tuple[str, float]]:
        values = [step * self.step for step in range(self.first, self.last + 1)]
        labels = [f"1e{value:.0f}" if self.logarithmic else f"{value:.4g}" for value in values]
        return list(zip(labels, np.linspace(BOTTOM, TOP, len(labels)), strict=True))


def round_step(least: float) -> float:
    """The smallest of …, 0.5, 1, 2, 5, 10, … that is at least this large."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least)


def thinned(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Epochs and their values. A long curve keeps each pixel's extremes, so no spike is lost."""
    kept = np.flatnonzero(np.abs(values) < 1e300)  # neither NaN nor too large to subtract
    if len(kept) > MOST_POINTS:
        size = math.ceil(2 * len(kept) / MOST_POINTS)
        groups = np.pad(kept, (0, -len(kept) % size), "edge").reshape(-1, size)
        rows, grouped = np.arange(len(groups)), values[groups]
        lowest, highest = groups[rows, grouped.argmin(axis=1)], groups[rows, grouped.argmax(axis=1)]
        kept = np.unique(np.concatenate([kept[[0, -1]], lowest, highest]))
    return kept + 1, values[kept]


def line(xs: np.ndarray, ys: np.ndarray, colour: str) -> str:
    if len(xs) == 0:
        return ""
    points = " ".join(map("{:.1f},{:.1f}".format, xs.tolist(), ys.tolist()))
    return (
        f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.6" '
        f'stroke-linejoin="round"/><circle cx="{xs[-1]:.1f}" cy="{ys[-1]:.1f}" r="2.5" '
        f'fill="{colour}"/>'
    )


def text(x: float, y: float, words: str, attributes: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'
