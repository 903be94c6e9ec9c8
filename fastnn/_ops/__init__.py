"""One record for each operation, a family to a file. `_graph/op.py` says what a record holds."""

from types import ModuleType

from .._graph.op import Op
from . import (
    activations,
    arithmetic,
    batches,
    broadcasting,
    dense,
    dropout,
    groups,
    images,
    lookups,
    losses,
    moving,
    normalization,
    products,
    reductions,
    storing,
    updates,
)


def _ops_in(*families: ModuleType) -> dict[str, Op]:
    return {op.name: op for one in families for op in vars(one).values() if isinstance(op, Op)}


# What the NumPy in a module is made of. These take arrays of any shape.
PRIMITIVES = _ops_in(arithmetic, broadcasting, lookups, moving, products, reductions, storing)
PRIMITIVES |= _ops_in(groups)
PRIMITIVES |= {op.name: op for op in (activations.logaddexp, dropout.uniform, batches.count_rows)}
OPS = PRIMITIVES | _ops_in(
    activations, batches, dense, dropout, images, losses, normalization, updates
)
