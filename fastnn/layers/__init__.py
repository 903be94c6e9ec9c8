"""The layers. Each file holds one concept, with its equations in the docstring."""

from . import (
    activations,
    attention,
    base,
    branches,
    convolution,
    convolution_1d,
    dense,
    dropout,
    embedding,
    gpt,
    module,
    normalization,
    pooling,
    recurrent,
    table,
)
from .activations import *
from .attention import *
from .base import *
from .branches import *
from .convolution import *
from .convolution_1d import *
from .dense import *
from .dropout import *
from .embedding import *
from .gpt import *
from .module import *
from .normalization import *
from .pooling import *
from .recurrent import *
from .table import *

__all__: list[str] = []
__all__ += activations.__all__
__all__ += attention.__all__
__all__ += base.__all__
__all__ += branches.__all__
__all__ += convolution.__all__
__all__ += convolution_1d.__all__
__all__ += dense.__all__
__all__ += dropout.__all__
__all__ += embedding.__all__
__all__ += gpt.__all__
__all__ += module.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += recurrent.__all__
__all__ += table.__all__
