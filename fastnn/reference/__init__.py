"""Every kernel in plain NumPy: what to read first, and what the compiled ones are tested against.

The names exported here are public; the rest of each module serves the NumPy backend.
"""

from . import (
    activations,
    batchnorm,
    convolution,
    dense,
    dropout,
    layernorm,
    losses,
    pooling,
    updates,
)
from .activations import *
from .batchnorm import *
from .convolution import *
from .dense import *
from .dropout import *
from .layernorm import *
from .losses import *
from .pooling import *
from .updates import *

__all__: list[str] = []
__all__ += activations.__all__
__all__ += batchnorm.__all__
__all__ += convolution.__all__
__all__ += dense.__all__
__all__ += dropout.__all__
__all__ += layernorm.__all__
__all__ += losses.__all__
__all__ += pooling.__all__
__all__ += updates.__all__
