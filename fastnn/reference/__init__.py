"""Every kernel in plain NumPy: what to read first, and what the compiled ones are tested against.

The names exported here are public; the rest of each module serves the NumPy backend.
"""

from .activations import (
    gelu_backward,
    gelu_forward,
    leaky_relu_backward,
    leaky_relu_forward,
    relu_backward,
    relu_forward,
    sigmoid_backward,
    sigmoid_forward,
    silu_backward,
    silu_forward,
    tanh_backward,
    tanh_forward,
)
from .batchnorm import (
    batchnorm_backward,
    batchnorm_backward_steps,
    batchnorm_forward,
    batchnorm_inference,
)
from .convolution import conv2d_backward, conv2d_forward
from .dense import dense_backward, dense_forward
from .dropout import dropout_backward, dropout_forward
from .layernorm import layernorm_backward, layernorm_forward
from .losses import (
    binary_cross_entropy_loss,
    cross_entropy_loss,
    huber_loss,
    mae_loss,
    mse_loss,
    poisson_loss,
)
from .pooling import avgpool2d_backward, avgpool2d_forward, maxpool2d_backward, maxpool2d_forward
from .updates import adagrad_update, adam_update, rmsprop_update, sgd_update

__all__ = [
    "adagrad_update",
    "adam_update",
    "avgpool2d_backward",
    "avgpool2d_forward",
    "batchnorm_backward",
    "batchnorm_backward_steps",
    "batchnorm_forward",
    "batchnorm_inference",
    "binary_cross_entropy_loss",
    "conv2d_backward",
    "conv2d_forward",
    "cross_entropy_loss",
    "dense_backward",
    "dense_forward",
    "dropout_backward",
    "dropout_forward",
    "gelu_backward",
    "gelu_forward",
    "huber_loss",
    "layernorm_backward",
    "layernorm_forward",
    "leaky_relu_backward",
    "leaky_relu_forward",
    "mae_loss",
    "maxpool2d_backward",
    "maxpool2d_forward",
    "mse_loss",
    "poisson_loss",
    "relu_backward",
    "relu_forward",
    "rmsprop_update",
    "sgd_update",
    "sigmoid_backward",
    "sigmoid_forward",
    "silu_backward",
    "silu_forward",
    "tanh_backward",
    "tanh_forward",
]
