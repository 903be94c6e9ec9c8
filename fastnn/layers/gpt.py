"""A language model in the form of GPT-2. `fastnn.models.gpt` makes a model of it."""

from __future__ import annotations

import math
from typing import Any

from .._checks import below_one, flag, whole_number
from .._graph.symbol import Shape
from ..initializers import Normal
from .attention import TransformerBlock
from .dropout import Dropout
from .embedding import Embedding
from .normalization import LayerNorm
from .ready_made import ReadyMade

__all__ = ["GPT"]


class GPT(ReadyMade):
    """From ids (batch, time), the logits of each one's successor (batch, time, vocabulary).

    The embeddings of `tokens` and `positions` are added, and go through `depth` causal `blocks` and
    a last `norm`. The logits are the products with the tokens' own embeddings. Sequences may have
    any length up to `context`.
    """

    _checks = {
        **dict.fromkeys(("vocabulary", "context", "width", "depth", "heads"), whole_number),
        "dropout": below_one,
        "bias": flag,
    }
    _structural = tuple(_checks)

    def __init__(
        self,
        vocabulary: int,
        *,
        context: int,
        width: int,
        depth: int,
        heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        trainable: bool = True,
    ) -> None:
        self.vocabulary, self.context, self.width = vocabulary, context, width
        self.depth, self.heads, self.dropout, self.bias = depth, heads, dropout, bias
        self.trainable = trainable

    def build(self, input_shape: Shape) -> None:
        """Makes the layers, with GPT-2's small starting weights."""
        self.tokens = Embedding(self.vocabulary, self.width, init=Normal(0.02))
        self.positions = Embedding(self.context, self.width, init=Normal(0.02))
        options: dict[str, Any] = dict(causal=True, dropout=self.dropout, bias=self.bias)
        self.blocks = [
            TransformerBlock(
                self.heads,
                init=Normal(0.02),
                # Two branches in each block add to one stream, whose variance should not grow.
                output_init=Normal(0.02 / math.sqrt(2 * self.depth)),
                **options,
            )
            for _ in range(self.depth)
        ]
        self.norm = LayerNorm(bias=self.bias)

    def forward(self, ids: Any, *, mask: Any = None) -> Any:
        """`mask` is True at the positions that may be attended to."""
        if len(ids.shape) != 2 or ids.shape[1] > self.context:
            raise ValueError(
                f"a GPT takes ids of shape (batch, time), with time up to its context of "
                f"{self.context}; not {ids.shape}"
            )
        x = Dropout(self.dropout)(self.tokens(ids) + self.positions.W[: ids.shape[1]])
        for block in self.blocks:
            x = block(x, mask=mask)
        return self.norm(x) @ self.tokens.W.T
