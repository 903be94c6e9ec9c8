"""The layers. Each file holds one concept, with its equations in the docstring."""

from . import (
    activations,
    base,
    branches,
    convolution,
    dense,
    dropout,
    embedding,
    module,
    normalization,
    pooling,
)
from .activations import *
from .base import *
from .branches import *
from .convolution import *
from .dense import *
from .dropout import *
from .embedding import *
from .module import *
from .normalization import *
from .pooling import *

__all__: list[str] = []
__all__ += activations.__all__
__all__ += base.__all__
__all__ += branches.__all__
__all__ += convolution.__all__
__all__ += dense.__all__
__all__ += dropout.__all__
__all__ += embedding.__all__
__all__ += module.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
