"""The compiled kernels, one by one: the same functions as `fastnn.reference`.

They take arrays of any layout, compute in float32 or float64, and give the same bits on any number
of threads.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._ops import OPS as _OPS
from ..reference import activations as _reference
from . import _images, _layers, _losses, _updates
from ._activations import elementwise_function as _elementwise_function
from ._images import *
from ._layers import *
from ._losses import *
from ._updates import *

if _TYPE_CHECKING:  # the activations have the reference's signatures
    from ..reference.activations import *
globals().update({name: _elementwise_function(_OPS[name]) for name in _reference.__all__})

__all__: list[str] = []
__all__ += _reference.__all__
__all__ += _layers.__all__
__all__ += _images.__all__
__all__ += _losses.__all__
__all__ += _updates.__all__
