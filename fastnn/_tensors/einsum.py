"""`np.einsum`, as transposes and reshapes around matrix products."""

from __future__ import annotations

import math
from collections import Counter
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from .tensor import Tensor, as_tensor, implements, symbol_of


class Labelled(NamedTuple):
    values: Tensor
    labels: str  # one for each axis

    def size(self, label: str) -> Any:
        return self.values.shape[self.labels.index(label)] if label in self.labels else 1

    def summed_to(self, needed: str) -> Labelled:
        axes = tuple(i for i, label in enumerate(self.labels) if label not in needed)
        return Labelled(self.values.sum(axes), _among(self.labels, needed)) if axes else self

    def arranged(self, *groups: str) -> Tensor:
        """With an axis for each group of labels. One that it lacks has size 1."""
        order = [self.labels.index(label) for label in _among("".join(groups), self.labels)]
        sizes = [math.prod(map(self.size, group)) for group in groups]
        return self.values.transpose(order).reshape(sizes)

    @property
    def samples(self) -> str:
        return self.labels[:1] if symbol_of(self.values).batched else ""


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _product(a: Labelled, b: Labelled, needed: str) -> Labelled:
    a, b = a.summed_to(needed + b.labels), b.summed_to(needed + a.labels)
    a, b = (b, a) if b.samples and not a.samples else (a, b)
    inner, shared = _without(a.labels, needed), _among(_among(a.labels, b.labels), needed)
    left, right = _without(a.labels, b.labels), _without(b.labels, a.labels)
    if not (inner and (left or right)) or any(a.size(i) != b.size(i) for i in inner):
        every = a.labels + right
        return Labelled(a.arranged(*every) * b.arranged(*every), every).summed_to(needed)
    if shared:  # a stack of products, among whose axes the samples' must stay first
        stack, left = _among(a.labels, shared + _among(a.samples, left)), _without(left, a.samples)
        out = a.arranged(*stack, left, inner) @ b.arranged(*stack, inner, right)
        sizes = (*out.shape[:-2], *map(a.size, left))
    else:
        out, stack = a.arranged(*left, inner) @ b.arranged(inner, right), ""
        sizes = tuple(map(a.size, left))
    return Labelled(out.reshape((*sizes, *map(b.size, right))), stack + left + right)


def _parsed(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """Each operand's labels and the result's, with letters in place of `...`."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [rank - len(term) + 3 for term, rank in zip(terms, ranks, strict=False)]
    most = max((n for n, term in zip(hidden, terms, strict=False) if "..." in term), default=0)
    spare = _without(ascii_letters, subscripts)[:most]
    inputs = [t.replace("...", spare[most - n :]) for t, n in zip(terms, hidden, strict=False)]
    if not arrow:
        result = "..." + "".join(
            sorted(k for k, n in Counter(given).items() if n == 1 and k.isalpha())
        )
    result = result.replace("...", spare)
    if (
        len(terms) != len(ranks)
        or list(map(len, inputs)) != ranks
        or _without(result, "".join(inputs))
    ):
        raise ValueError(f"the subscripts {subscripts!r} do not fit operands with {ranks} axes")
    if any(len(set(labels)) < len(labels) for labels in (*inputs, result)):
        raise TypeError("a label twice in one operand cannot be recorded; multiply by np.eye")
    return inputs, result


@implements(np.einsum)
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Tensor:
    if not isinstance(subscripts, str):
        raise TypeError('on tensors, np.einsum takes its subscripts as text, such as "bi,ij->bj"')
    tensors = list(map(as_tensor, operands))
    inputs, result = _parsed(subscripts, [x.ndim for x in tensors])
    so_far = Labelled(tensors[0], inputs[0])
    for i in range(1, len(tensors)):
        so_far = _product(
            so_far, Labelled(tensors[i], inputs[i]), "".join([result, *inputs[i + 1 :]])
        )
    out = so_far.summed_to(result).arranged(*result)
    return out != 0 if all(x.dtype == bool for x in tensors) else out


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    left, right = list(ascii_letters[: np.ndim(a)]), list(ascii_letters[::-1][: np.ndim(b)])
    pairs = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    for i, j in zip(*map(np.atleast_1d, pairs), strict=True):
        right[j] = left[i]
    first, second = "".join(left), "".join(right)
    return einsum(f"{first},{second}->{_without(first, second)}{_without(second, first)}", a, b)
