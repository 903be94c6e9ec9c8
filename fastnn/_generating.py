"""Text, or any sequence of ids, from a model that predicts the next one."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._checks import not_negative, whole_number
from .layers import GPT
from .model import Sequential


def generate(
    model: Sequential,
    tokens: Any,
    count: int,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    seed: int | None = None,
) -> np.ndarray:
    """The `tokens`, followed by `count` more, each drawn from the model's logits for the next.

    `tokens` is one sequence of ids, or a batch of them. The model may give logits for every
    position or only for the last, and sees as many tokens as it was built for. The logits are
    divided by `temperature`; at 0 the likeliest token is taken. `top_k` draws among only so many.
    """
    count, temperature = whole_number("count", count, 0), not_negative("temperature", temperature)
    top_k = None if top_k is None else whole_number("top_k", top_k)
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    prompt = np.asarray(tokens)
    if prompt.dtype.kind not in "iuf" or prompt.ndim not in (1, 2) or not prompt.size:
        raise ValueError("tokens must be at least one id, in a sequence or a batch of sequences")
    if not (np.isfinite(prompt).all() and np.array_equal(prompt, np.floor(prompt))):
        raise ValueError("tokens must be whole numbers")
    shape = model.input_shape if isinstance(model, Sequential) else None
    if not isinstance(shape, tuple) or len(shape) != 1:
        raise ValueError("generate needs a built model that takes rows of ids")

    length = prompt.shape[-1]
    text = np.zeros((len(np.atleast_2d(prompt)), length + count), np.int64)
    text[:, :length] = prompt
    for end in range(length, length + count):
        text[:, end] = _drawn(_next_logits(model, text[:, :end]), temperature, top_k, rng)
    return text if prompt.ndim == 2 else text[0]


def _next_logits(model: Sequential, text: np.ndarray) -> np.ndarray:
    (context,), last = model.input_shape, -1
    window = text[:, -context:]
    if all(isinstance(layer, GPT) for layer in model.layers):
        # It cannot see ahead, so filling the window up saves compiling it for every length.
        last, window = window.shape[1] - 1, np.pad(window, [(0, 0), (0, context - window.shape[1])])
    logits = model.predict(window)
    if isinstance(logits, dict) or logits.ndim not in (2, 3) or logits.shape[-1] == 1:
        raise ValueError("generate needs logits of shape (batch, time, tokens) or (batch, tokens)")
    return (logits[:, last] if logits.ndim == 3 else logits).astype(np.float64)


def _drawn(
    logits: np.ndarray, temperature: float, top_k: int | None, rng: np.random.Generator
) -> np.ndarray:
    """The largest logit after adding Gumbel noise is a draw from their softmax."""
    if top_k is not None:
        np.put_along_axis(logits, np.argsort(-logits, kind="stable")[:, top_k:], -np.inf, axis=1)
    return np.argmax(logits + temperature * rng.gumbel(size=logits.shape), axis=1)
