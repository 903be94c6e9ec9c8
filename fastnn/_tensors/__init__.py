"""NumPy on tensors: what a module's `forward` does is recorded as ops.

`tensor.py` hands each NumPy call to the function that a family below has registered for it.
"""

from . import einsum, elementwise, indexing, joining, products, rearranging, reductions, shaping

__all__ = [
    "einsum",
    "elementwise",
    "indexing",
    "joining",
    "products",
    "rearranging",
    "reductions",
    "shaping",
]
