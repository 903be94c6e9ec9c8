"""The modules in eager PyTorch, each as its loss: a function of the weights, X and y.

Calling `torch.nn.functional` directly spares PyTorch the cost of its own modules.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from bench.module_cases import Case
from bench.sides.with_torch import Step, eager_step, epoch_loop

Weights = dict[str, Tensor]


def _dense(w: Weights, name: str, x: Tensor) -> Tensor:
    return F.linear(x, w[f"{name}.W"], w.get(f"{name}.b"))


def _norm(w: Weights, name: str, x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.gamma"], w.get(f"{name}.beta"))


def gated(w: Weights, X: Tensor, y: Tensor) -> Tensor:
    x = _dense(w, "0", X)
    for block in (1, 2, 3):
        up = _dense(w, f"{block}.up", _norm(w, f"{block}.norm", x))
        x = x + _dense(w, f"{block}.down", F.glu(up))
    return F.mse_loss(_dense(w, "4", x), y)


def siamese(w: Weights, pair: dict[str, Tensor], same: Tensor) -> Tensor:
    def place(image: Tensor) -> Tensor:
        hidden = _dense(w, "0.first", image).relu_()
        return _dense(w, "0.last", _dense(w, "0.second", hidden).relu_())

    distance = torch.linalg.vector_norm(place(pair["left"]) - place(pair["right"]), dim=1)
    return torch.where(same, distance, F.relu(1 - distance)).square().mean()


def recommender(w: Weights, ids: dict[str, Tensor], stars: Tensor) -> Tensor:
    user, film = F.embedding(ids["user"], w["0.users.W"]), F.embedding(ids["film"], w["0.films.W"])
    match = (user[:, 1:] * film[:, 1:]).sum(1)
    return F.mse_loss(w["0.usual"] + user[:, 0] + film[:, 0] + match, stars)


def autoencoder(w: Weights, image: Tensor, y: Tensor) -> Tensor:
    mean, log_variance = _dense(w, "0.summarize", _dense(w, "0.read", image).relu_()).chunk(2, 1)
    code = mean + torch.exp(log_variance / 2) * torch.randn_like(mean)
    logits = _dense(w, "0.paint", _dense(w, "0.expand", code).relu_())
    divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
    return (F.binary_cross_entropy_with_logits(logits, y, reduction="sum") + divergence) / len(y)


def oscillator(w: Weights, t: Tensor, _: None) -> Tensor:
    t = t.detach().requires_grad_()
    h = 2 * t - 3
    for layer in range(3):
        h = _dense(w, f"0.hidden.{layer}", h).tanh()
    u = 1 + t.tanh().square() * _dense(w, "0.last", h)
    (velocity,) = torch.autograd.grad(u.sum(), t, create_graph=True)
    (acceleration,) = torch.autograd.grad(velocity.sum(), t, create_graph=True)
    return (acceleration + velocity + 16 * u).square().mean()


LOSSES = {loss.__name__: loss for loss in (gated, siamese, recommender, autoencoder, oscillator)}


def build(case: Case, **adam: Any) -> tuple[Weights, Step]:
    """The weights, and a step that trains them."""
    weights = {name: torch.tensor(W, requires_grad=True) for name, W in case.weights.items()}
    optimizer = torch.optim.Adam(weights.values(), case.learning_rate, **adam)
    return weights, eager_step(partial(LOSSES[case.name], weights), optimizer)


def trainer(case: Case, data: tuple | None = None) -> Callable[[int], float]:
    torch.manual_seed(0)
    _, step = build(case, fused=True)
    return epoch_loop(step, *(data or case.data()), case.batch)
