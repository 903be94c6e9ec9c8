"""PyTorch: fused optimizers, sliced tensors, channels-last images, no data loader."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

from bench.networks import Network

ACTIVATIONS = {"relu": lambda: nn.ReLU(inplace=True), "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
OPTIMIZERS = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}

Step = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

torch.set_flush_denormal(True)


class FlattenChannelsLast(nn.Module):
    """Flatten images in the order they are stored, which needs no copy."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """A view with images' and filters' axes in PyTorch's order, still stored channels last."""
    tensor = torch.from_numpy(array)
    return tensor.permute(0, 3, 1, 2) if array.ndim == 4 else tensor


def _with_weights(layer: nn.Module, W: np.ndarray) -> nn.Module:
    layer.weight = nn.Parameter(as_tensor(W))
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def build(network: Network) -> nn.Module:
    *hidden, last = network.initial_weights()
    layers = []
    for W in hidden[: len(network.filters)]:
        convolution = nn.Conv2d(W.shape[3], len(W), 3, padding=1, bias=False)
        layers += [_with_weights(convolution, W), nn.BatchNorm2d(len(W))]
        layers += [nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    if network.filters:
        layers.append(FlattenChannelsLast())
    for W in hidden[len(network.filters) :]:
        layers.append(_with_weights(nn.Linear(*W.T.shape, bias=not network.batch_norm), W))
        if network.batch_norm:
            layers.append(nn.BatchNorm1d(len(W)))
        layers.append(ACTIVATIONS[network.activation]())
        if network.dropout:
            layers.append(nn.Dropout(network.dropout))
    layers.append(_with_weights(nn.Linear(*last.T.shape), last))
    return nn.Sequential(*layers).to(getattr(torch, network.dtype))


def eager_step(loss_of: Step, optimizer: torch.optim.Optimizer) -> Step:
    def step(X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(X, y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def compiled_step(loss_of: Step, parameters: list[torch.Tensor], network: Network) -> Step:
    """Forward, backward and update as one graph, called from C++.

    Compiling only the model and leaving the update to a fused optimizer measured up to three times
    slower, so the update is written out here for the compiler to see.
    """
    moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
    count, lr = torch.zeros(()), network.learning_rate

    def step(X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        loss = loss_of(X, y)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            count.add_(1)
            rate, correction = lr / (1 - 0.9**count), (1 - 0.999**count).rsqrt()
            for p, g, (m, v) in zip(parameters, gradients, moments, strict=True):
                if network.optimizer == "sgd":
                    p.sub_(lr * g)
                else:
                    m.lerp_(g, 0.1)
                    v.lerp_(g * g, 0.001)
                    p.sub_(rate * m / (v.sqrt() * correction + 1e-8))
        return loss.detach()

    torch.compiler.reset()
    torch._dynamo.config.trace_autograd_ops = True
    return torch.compile(step, fullgraph=True, dynamic=False, options={"cpp_wrapper": True})


def _rows_of(part: Any, chosen: torch.Tensor) -> Any:
    if isinstance(part, dict):
        return {name: _rows_of(tensor, chosen) for name, tensor in part.items()}
    if part is None:
        return None
    rows = part.index_select(0, chosen)
    return rows.permute(0, 3, 1, 2) if rows.ndim == 4 else rows


def epoch_loop(step: Step, X: Any, y: Any, batch: int) -> Callable[[int], float]:
    """X may be a dict of arrays, and y may be None."""
    inputs, targets = tree_map_only(np.ndarray, torch.from_numpy, (X, y))
    rows = len(tree_leaves(inputs)[0])

    def fit(epochs: int) -> float:
        for _ in range(epochs):
            losses = []
            for chosen in torch.randperm(rows).split(batch):
                losses.append(step(_rows_of(inputs, chosen), _rows_of(targets, chosen)))
        return torch.stack(losses).mean().item()

    return fit


def trainer(network: Network, *, compiled: bool = False) -> Callable[[int], float]:
    torch.manual_seed(0)
    model = build(network)
    parameters = list(model.parameters())
    criterion = nn.MSELoss() if network.outputs == 1 else nn.CrossEntropyLoss()

    def loss_of(X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return criterion(model(X), y)

    if compiled:
        step = compiled_step(loss_of, parameters, network)
    else:
        optimizer = OPTIMIZERS[network.optimizer](parameters, network.learning_rate, fused=True)
        step = eager_step(loss_of, optimizer)
    return epoch_loop(step, *network.data(), network.batch)


def compiled_trainer(network: Network) -> Callable[[int], float]:
    return trainer(network, compiled=True)
