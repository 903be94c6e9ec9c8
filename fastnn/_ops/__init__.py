"""One record for each operation, a family to a file. `_graph/op.py` says what a record holds."""

from .._graph.op import Op
from . import activations, batches, dense, dropout, images, losses, moving, normalization, updates

_FAMILIES = (activations, batches, dense, dropout, images, losses, moving, normalization, updates)
OPS = {op.name: op for module in _FAMILIES for op in vars(module).values() if isinstance(op, Op)}
