"""A model's input or output is one array, or a dict of them. These treat both alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from .symbol import Shape

Leaf = TypeVar("Leaf")
Tree: TypeAlias = Leaf | dict[str, Leaf]
Shapes = Shape | dict[str, Shape]


def each(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A tree of the function's results. The other trees have the same keys."""
    if not isinstance(tree, dict):
        return function(tree, *others)
    return {key: function(leaf, *(other[key] for other in others)) for key, leaf in tree.items()}


def leaves(tree: Any) -> list[Any]:
    return list(tree.values()) if isinstance(tree, dict) else [tree]


def named(name: str, tree: Any) -> dict[str, Any]:
    """The leaves, by what a message should call them."""
    if not isinstance(tree, dict):
        return {name: tree}
    return {f"{name}[{key!r}]": leaf for key, leaf in tree.items()}
