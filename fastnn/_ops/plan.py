"""The types that lowerings work with. The compiler supplies the objects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._compiler.planner import Planner
    from .._compiler.schedule import Matrix
else:
    Planner = Matrix = Any

__all__ = ["Matrix", "Planner"]
