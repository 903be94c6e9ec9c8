"""How threads may share out a compiled kernel's work."""

from __future__ import annotations

import marshal
from functools import cache
from typing import ClassVar

from .builds import FACTS

# By name: the kernel's number, its operands' roles and its settings' types. See signatures.py.
KERNELS: dict[str, tuple[int, dict[str, str], dict[str, str]]] = marshal.loads(FACTS.KERNELS)


class Split:
    """One way to run a kernel, naming its operands as its Cython signature does.

    A thread gets some of the `rows` of these operands and the matching `columns` of those, and sums
    into a copy of its own of the `partial` ones. It sees the others whole, so it may only read
    them, unless the kernel runs `alone`. An `unblocked` kernel gets its whole share at once.
    """

    every: ClassVar[list[Split]] = []  # so that the tests can see that each has been checked

    def __init__(
        self,
        kernel: str,
        *,
        rows: str = "",
        columns: str = "",
        partial: str = "",
        alone: bool = False,
        unblocked: bool = False,
    ) -> None:
        self.kernel, self.unblocked = kernel, unblocked
        self.number, roles, self.settings = KERNELS[kernel]
        ways = {"rows": rows, "columns": columns, "partial": partial}
        named = {name: way for way, names in ways.items() for name in names.split()}
        if unknown := named.keys() - roles.keys():
            raise ValueError(f"{kernel} has no operand {min(unknown)}; it has {list(roles)}")
        self.shares = tuple(named.get(name, "alone" if alone else "whole") for name in roles)
        self.writes = tuple(role != "In" for role in roles.values())
        for name, share, written in zip(roles, self.shares, self.writes, strict=True):
            if written and share == "whole":
                raise ValueError(f"{kernel} writes {name}, so threads cannot all have all of it")
        self.every.append(self)

    def __repr__(self) -> str:
        shares = zip(KERNELS[self.kernel][1], self.shares, strict=True)
        return f"{self.kernel}({', '.join(f'{name}: {share}' for name, share in shares)})"


@cache
def split_by(kernel: str, way: str, names: str) -> Split:
    """For a kernel whose operands broadcast, so that each call decides which of them to share."""
    return Split(kernel, **{way: names})  # type: ignore[arg-type]


def by_rows_or_columns(kernel: str) -> tuple[Split, Split]:
    """For a kernel whose operands all have the same rows, and the same columns."""
    names = " ".join(KERNELS[kernel][1])
    return Split(kernel, rows=names), Split(kernel, columns=names)
