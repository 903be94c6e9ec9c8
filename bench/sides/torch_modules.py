"""The modules in PyTorch, each as its loss: a function of the weights, X and y.

Calling `torch.nn.functional` directly spares PyTorch the cost of its own modules.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch._dynamo  # the optimizers import it on first use, which would then be timed
from torch import Tensor, nn, optim
from torch.nn import functional as F

from bench.module_cases import GPT_DEPTH, GPT_HEADS, Case, Recipe, with_attention_joined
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


def gpt(w: Weights, ids: Tensor, following: Tensor) -> Tensor:
    x = F.embedding(ids, w["0.tokens.W"]) + w["0.positions.W"]
    for block in (f"0.blocks.{index}" for index in range(GPT_DEPTH)):
        joined = _dense(w, f"{block}.attention.joined", _norm(w, f"{block}.norm1", x))
        heads = (part.unflatten(2, (GPT_HEADS, -1)).transpose(1, 2) for part in joined.chunk(3, 2))
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + _dense(w, f"{block}.attention.output", mixed.transpose(1, 2).flatten(2))
        up = _dense(w, f"{block}.up", _norm(w, f"{block}.norm2", x))
        x = x + _dense(w, f"{block}.down", F.gelu(up))
    logits = F.linear(_norm(w, "0.norm", x), w["0.tokens.W"])
    return F.cross_entropy(logits.flatten(0, 1), following.flatten())


def _lstm_loss(w: Weights) -> Step:
    lstm = nn.LSTM(w["1.input.W"].shape[1], w["1.hidden.W"].shape[1])
    lstm.weight_ih_l0, lstm.bias_ih_l0 = w["1.input.W"], w["1.input.b"]
    lstm.weight_hh_l0, lstm.bias_hh_l0 = w["1.hidden.W"], w["1.hidden.b"]

    def loss(ids: Tensor, following: Tensor) -> Tensor:
        states, _ = lstm(F.embedding(ids.T, w["0.W"]))  # time first, which spares it copies
        return F.cross_entropy(_dense(w, "2", states).flatten(0, 1), following.T.flatten())

    return loss


LOSSES = {f.__name__: f for f in (gated, siamese, recommender, autoencoder, oscillator, gpt)}


def _optimizer(parameters: list[Tensor], rate: float, recipe: Recipe | None) -> optim.Optimizer:
    """Fused, which on a CPU is faster than `foreach`."""
    if recipe is None:
        return optim.Adam(parameters, rate, fused=True)
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer, steps = optim.AdamW(groups, rate, recipe.betas, fused=True), itertools.count()

    def clip_and_set_rate(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, recipe.clip_norm, foreach=True)
        if (step := next(steps)) < recipe.warmup:
            now = rate * (step + 1) / recipe.warmup
        else:
            done = min(1, (step - recipe.warmup) / (recipe.steps - recipe.warmup))
            now = recipe.final_rate + (rate - recipe.final_rate) * math.cos(done * math.pi / 2) ** 2
        for group in optimizer.param_groups:
            group["lr"] = now

    optimizer.register_step_pre_hook(clip_and_set_rate)
    return optimizer


def build(case: Case, *, compiled: bool = False) -> tuple[Weights, Step]:
    """The weights, and a step that trains them."""
    arrays = with_attention_joined(case.weights)
    weights = {name: nn.Parameter(torch.tensor(W)) for name, W in arrays.items()}
    loss = _lstm_loss(weights) if case.name == "lstm" else partial(LOSSES[case.name], weights)
    if compiled:  # the update is a small part of these steps, and stays with the fused optimizer
        torch.compiler.reset()
        whole = case.name != "lstm"  # by default it leaves nn.LSTM to its own fused kernel
        loss = torch.compile(loss, fullgraph=whole, dynamic=False, options={"cpp_wrapper": True})
    optimizer = _optimizer(list(weights.values()), case.learning_rate, case.recipe)
    return weights, eager_step(loss, optimizer)


def trainer(
    case: Case, data: tuple | None = None, *, compiled: bool = False
) -> Callable[[int], float]:
    torch.manual_seed(0)
    return epoch_loop(build(case, compiled=compiled)[1], *(data or case.data()), case.batch)


compiled_trainer = partial(trainer, compiled=True)


def follow_recipe(case: Case, training: tuple, validation: tuple) -> tuple[float, float]:
    """Trains a GPT on the batches in order. Returns the seconds and the validation loss."""

    def batches(data: tuple) -> Iterator[tuple[Tensor, Tensor]]:
        return zip(*(torch.from_numpy(part).split(case.batch) for part in data), strict=True)

    start = time.perf_counter()
    weights, step = build(case)
    for X, y in batches(training):
        step(X, y)
    seconds = time.perf_counter() - start
    with torch.no_grad():
        total = sum(gpt(weights, X, y).item() * len(X) for X, y in batches(validation))
    return seconds, total / len(validation[0])
