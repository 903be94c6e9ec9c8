"""Attention, and the transformer block around it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._checks import below_one, flag, whole_number
from .._graph.symbol import Shape
from .._tensors.tensor import Tensor
from ..functional import gelu, softmax
from ..initializers import Initializer, check_initializer
from .dense import Dense
from .dropout import Dropout
from .normalization import LayerNorm
from .ready_made import ReadyMade, as_mask, require_batch_of_sequences, require_sequences

__all__ = ["MultiHeadAttention", "TransformerBlock"]

NEVER = -1e30  # a score that softmax turns into 0; a whole row of -inf would give NaN


class MultiHeadAttention(ReadyMade):
    """softmax(Q Kᵀ / √d) V for each of `heads` slices of the width, joined by a last `Dense`.

    It takes and gives (batch, time, width). Its layers are `query`, `key`, `value` and `output`.
    With `causal`, a position sees only itself and those before it. `dropout` acts on the weights.
    `bias` and `init` are as in `Dense`; `output_init`, if given, is for the last layer.

    In a module, call it as `attention(x, context=None, mask=None)`. Keys and values come from
    `context`, if there is one. `mask` is True for the keys to keep: (batch, keys), or for each
    query, (batch, queries, keys), where batch may be 1. A query with no key to see attends to
    nothing.
    """

    _checks = {
        "heads": whole_number,
        "causal": flag,
        "dropout": below_one,
        "bias": flag,
        "init": check_initializer,
        "output_init": lambda name, init: None if init is None else check_initializer(name, init),
    }
    _structural = ("heads", "bias", "init", "output_init")

    def __init__(
        self,
        heads: int,
        *,
        causal: bool = False,
        dropout: float = 0.0,
        bias: bool = True,
        init: str | Initializer = "xavier",
        output_init: str | Initializer | None = None,
        trainable: bool = True,
    ) -> None:
        self.heads, self.causal, self.dropout = heads, causal, dropout
        self.bias, self.init, self.output_init, self.trainable = bias, init, output_init, trainable

    def build(self, input_shape: Shape) -> None:
        """Makes the four dense layers."""
        _, width = require_sequences(input_shape)
        if width % self.heads:
            raise ValueError(f"a width of {width} does not divide among {self.heads} heads")
        self.query, self.key, self.value = (
            Dense(width, bias=self.bias, init=self.init) for _ in "QKV"
        )
        self.output = Dense(width, bias=self.bias, init=self.output_init or self.init)

    def forward(self, x: Any, context: Any = None, *, mask: Any = None) -> Any:
        """Each position's mixture of the values."""
        context = x if context is None else context
        require_batch_of_sequences("x", x)
        require_batch_of_sequences("context (a mask goes by name, as mask=)", context)
        if self.causal and context.shape[1] != x.shape[1]:
            raise ValueError(
                "causal attention needs as many keys as queries, to know which come before; say "
                "what each query sees with a mask of shape (batch, queries, keys)"
            )
        Q, K, V = map(self._by_head, (self.query(x), self.key(context), self.value(context)))
        scores = Q @ K.swapaxes(-1, -2) * (1 / math.sqrt(Q.shape[-1]))

        sees = np.tri(*scores.shape[2:], dtype=np.bool_) if self.causal else None
        if mask is not None:
            keep = _for_each_query(as_mask(mask), x, context)[:, None]  # the same in every head
            sees = keep if sees is None else keep & sees
        weights = softmax(scores if sees is None else np.where(sees, scores, NEVER))
        if mask is not None:
            weights = weights * sees
        mixed = Dropout(self.dropout)(weights) @ V
        return self.output(mixed.swapaxes(1, 2).reshape(x.shape))

    def _by_head(self, x: Any) -> Any:
        """(batch, time, width) becomes (batch, heads, time, width / heads)."""
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)


def _for_each_query(mask: Any, x: Any, context: Any) -> Any:
    """The mask with axes for (batch, queries, keys), of which the first two may have size 1."""
    batch, queries, keys = x.shape[0], x.shape[1], context.shape[1]
    # A fixed (queries, keys) must not pass for (batch, keys) when the two sizes happen to agree.
    is_fixed = isinstance(x, Tensor) and not isinstance(mask, Tensor)
    is_by_query = is_fixed and mask.shape == (queries, keys) and (mask != mask[0]).any()
    if mask.shape[1:] == (keys,) and mask.shape[0] == batch and not is_by_query:
        return mask[:, None]
    if mask.shape[1:] in ((queries, keys), (1, keys)):
        return mask
    raise ValueError(
        f"mask must have shape (batch, keys) = {batch, keys} or (batch, queries, keys), not "
        f"{mask.shape}. For one (queries, keys) that serves every sequence, give mask[None]"
    )


class TransformerBlock(ReadyMade):
    """x + attention(norm(x)), and then x + down(gelu(up(norm(x)))), as in GPT-2.

    It takes and gives (batch, time, width), and `up` widens that by `expansion`. `dropout` acts on
    the attention's weights and on both branches. In a module it takes `mask=`. That and the other
    options are as in `MultiHeadAttention`.
    """

    _checks = {**MultiHeadAttention._checks, "expansion": whole_number}
    _structural = ("heads", "causal", "dropout", "expansion", "bias", "init", "output_init")

    def __init__(
        self,
        heads: int,
        *,
        causal: bool = False,
        dropout: float = 0.0,
        expansion: int = 4,
        bias: bool = True,
        init: str | Initializer = "xavier",
        output_init: str | Initializer | None = None,
        trainable: bool = True,
    ) -> None:
        self.heads, self.causal, self.dropout, self.expansion = heads, causal, dropout, expansion
        self.bias, self.init, self.output_init, self.trainable = bias, init, output_init, trainable

    def build(self, input_shape: Shape) -> None:
        """Makes `norm1`, `attention`, `norm2`, `up` and `down`."""
        _, width = require_sequences(input_shape)
        options: dict[str, Any] = dict(bias=self.bias, init=self.init)
        self.norm1 = LayerNorm(bias=self.bias)
        self.attention = MultiHeadAttention(
            self.heads,
            causal=self.causal,
            dropout=self.dropout,
            output_init=self.output_init,
            **options,
        )
        self.norm2 = LayerNorm(bias=self.bias)
        self.up = Dense(self.expansion * width, **options)
        self.down = Dense(width, bias=self.bias, init=self.output_init or self.init)

    def forward(self, x: Any, *, mask: Any = None) -> Any:
        """The two residual steps."""
        drop = Dropout(self.dropout)
        x = x + drop(self.attention(self.norm1(x), mask=mask))
        return x + drop(self.down(gelu(self.up(self.norm2(x)))))
