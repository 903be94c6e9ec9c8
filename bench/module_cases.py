"""The networks written as modules, described once for every side, with synthetic data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

USERS, FILMS = 671, 9_066  # as many as MovieLens has
PIXELS = 784
CHARACTERS, CONTEXT = 65, 64
GPT_WIDTH, GPT_DEPTH, GPT_HEADS = 128, 4, 4
EXAMPLES = ("gated", "siamese", "recommender", "autoencoder", "oscillator")


class Recipe(NamedTuple):
    """AdamW with clipping. The rate rises in a line, and then falls along a cosine."""

    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = 0.1  # of matrices only
    clip_norm: float = 1.0
    warmup: int = 100
    steps: int = 2_000
    final_rate: float = 1e-4


@dataclass(frozen=True)
class Case:
    """A network and how Adam trains it. Each side has its own code for it, under the same name."""

    name: str
    batch: int
    steps: int  # batches in an epoch
    epochs: int = 3  # in the first fit, after which the sides' losses are compared
    learning_rate: float = 1e-3
    recipe: Recipe | None = None  # without one, plain Adam
    dtype: str = "float32"
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # the start, by fastnn's names

    @property
    def rows(self) -> int:
        return self.batch * self.steps

    def data(self) -> tuple[Any, Any]:
        """X is an array or a dict of them, and y may be None."""
        return _as_type(DATA[self.name](np.random.default_rng(0), self.rows), self.dtype)


def _as_type(part: Any, dtype: str) -> Any:
    if isinstance(part, tuple):
        return tuple(_as_type(item, dtype) for item in part)
    if isinstance(part, dict):
        return {name: _as_type(item, dtype) for name, item in part.items()}
    return part.astype(dtype) if part is not None and part.dtype.kind == "f" else part


def _table(rng: np.random.Generator, rows: int) -> tuple:
    X = rng.standard_normal((rows, 10))
    return X, np.sin(X[:, :1] * X[:, 1:2]) + X[:, 2:3] + rng.normal(0, 0.5, (rows, 1))


def _pairs(rng: np.random.Generator, rows: int) -> tuple:
    centres, kinds = rng.random((10, 64)), rng.integers(10, size=(2, rows))
    kinds[1, ::2] = kinds[0, ::2]
    left, right = centres[kinds] + rng.normal(0, 0.3, (2, rows, 64))
    return {"left": left, "right": right}, kinds[0] == kinds[1]


def _ratings(rng: np.random.Generator, rows: int) -> tuple:
    user, film = rng.integers(USERS, size=rows), rng.integers(FILMS, size=rows)
    stars = rng.normal(3.5, 0.5, USERS)[user] + rng.normal(0, 0.5, FILMS)[film]
    return {"user": user, "film": film}, stars + rng.normal(0, 0.8, rows)


def _images(rng: np.random.Generator, rows: int) -> tuple:
    logits = rng.standard_normal((rows, 8)) @ rng.standard_normal((8, PIXELS)) - 3
    images = 1 / (1 + np.exp(-logits))
    return images, images


def _times(rng: np.random.Generator, rows: int) -> tuple:
    return rng.uniform(0, 3, (rows, 1)), None


def _text(rng: np.random.Generator, rows: int) -> tuple:
    """Each character comes a little after the last one in the alphabet."""
    ids = rng.integers(1, 5, (rows, CONTEXT + 1)).cumsum(axis=1) % CHARACTERS
    return ids[:, :-1].copy(), ids[:, 1:].copy()


def with_attention_joined(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Queries, keys and values as one product, which is faster for the other sides."""
    weights = dict(weights)
    for path in [name.removesuffix("query.W") for name in weights if name.endswith("query.W")]:
        parts = [weights.pop(f"{path}{part}.W") for part in ("query", "key", "value")]
        weights[f"{path}joined.W"] = np.vstack(parts)
    return weights


DATA: dict[str, Callable[[np.random.Generator, int], tuple]] = {
    "gated": _table,
    "siamese": _pairs,
    "recommender": _ratings,
    "autoencoder": _images,
    "oscillator": _times,
    "gpt": _text,
    "lstm": _text,
}

CASES = {
    case.name: case
    for case in [
        Case("gated", batch=128, steps=25),
        Case("siamese", batch=128, steps=25),
        Case("recommender", batch=500, steps=25),
        Case("autoencoder", batch=100, steps=10),
        Case("oscillator", batch=128, steps=25),
        Case("gpt", batch=12, steps=2, recipe=Recipe()),  # nanoGPT's, for a CPU
        Case("lstm", batch=32, steps=3),
    ]
}
