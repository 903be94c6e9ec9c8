"""The compiled kernels, one by one: the same functions as `fastnn.reference`.

They take arrays of any layout, compute in float32 or float64, and give the same bits on any number
of threads.
"""

from ._activations import (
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
from ._dense import dense_backward, dense_forward
from ._dropout import dropout_backward, dropout_forward
from ._images import (
    avgpool2d_backward,
    avgpool2d_forward,
    conv2d_backward,
    conv2d_forward,
    maxpool2d_backward,
    maxpool2d_forward,
)
from ._losses import (
    binary_cross_entropy_loss,
    cross_entropy_loss,
    huber_loss,
    mae_loss,
    mse_loss,
    poisson_loss,
)
from ._normalization import (
    batchnorm_backward,
    batchnorm_forward,
    batchnorm_inference,
    layernorm_backward,
    layernorm_forward,
)
from ._updates import adagrad_update, adam_update, rmsprop_update, sgd_update

__all__ = [
    "adagrad_update",
    "adam_update",
    "avgpool2d_backward",
    "avgpool2d_forward",
    "batchnorm_backward",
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
