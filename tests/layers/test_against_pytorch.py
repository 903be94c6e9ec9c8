"""Training and image layers against PyTorch in float64. Its side is written out by hand."""

import numpy as np
import pytest
from model_helpers import jiggle
from numpy.testing import assert_allclose

import fastnn as nn

torch = pytest.importorskip("torch")
F, optim = torch.nn.functional, torch.optim
ROWS, BATCH, EPOCHS = 46, 10, 4  # twenty steps, every fifth a short one


@pytest.fixture(autouse=True, scope="module")
def one_torch_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def assert_close(ours, theirs):
    assert_allclose(ours, theirs.detach().numpy(), rtol=0, atol=1e-9)


def leaf(array):
    return torch.tensor(np.ascontiguousarray(array), requires_grad=True)


def dampened(groups):
    """PyTorch starts the velocity at the first gradient; fastnn, like most courses, at zero."""
    optimizer = optim.SGD(groups, 0.1, momentum=0.9, dampening=0.9)
    for group in groups:
        for parameter in group["params"]:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def decaying(groups):
    return optim.AdamW([groups[0] | {"weight_decay": 0.3}, groups[1]], 0.01, weight_decay=0)


OPTIMIZERS = {
    "sgd": (nn.SGD(0.1), lambda g: optim.SGD(g, 0.1)),
    "momentum": (nn.SGD(0.05, momentum=0.9), lambda g: optim.SGD(g, 0.05, momentum=0.9)),
    "dampening": (nn.SGD(0.1, momentum=0.9, dampening=0.9), dampened),
    "nesterov": (
        nn.SGD(0.05, momentum=0.8, nesterov=True),
        lambda g: optim.SGD(g, 0.05, momentum=0.8, nesterov=True),
    ),
    "clipped": (nn.SGD(0.1, clip_norm=0.3), lambda g: optim.SGD(g, 0.1)),
    "adagrad": (nn.AdaGrad(0.05), lambda g: optim.Adagrad(g, 0.05)),
    "rmsprop": (nn.RMSprop(0.01), lambda g: optim.RMSprop(g, 0.01, alpha=0.9)),
    "adam": (nn.Adam(0.01, betas=(0.8, 0.99)), lambda g: optim.Adam(g, 0.01, betas=(0.8, 0.99))),
    "adamw": (nn.Adam(0.01, weight_decay=0.3), decaying),
}
# Ours, theirs, their options, targets.
LOSSES = {
    "mse": ("mse", F.mse_loss, {}, lambda r: r.normal(size=(ROWS, 3))),
    "mae": ("mae", F.l1_loss, {}, lambda r: r.normal(size=(ROWS, 3))),
    "huber": (nn.Huber(0.7), F.huber_loss, {"delta": 0.7}, lambda r: r.normal(size=(ROWS, 3))),
    "poisson": ("poisson", F.poisson_nll_loss, {}, lambda r: r.poisson(2, (ROWS, 3)) * 1.0),
    "multilabel": (
        "binary_cross_entropy",
        F.binary_cross_entropy_with_logits,
        {},
        lambda r: r.integers(0, 2, (ROWS, 3)) * 1.0,
    ),
    "classes": ("cross_entropy", F.cross_entropy, {}, lambda r: r.integers(0, 3, ROWS)),
    "probabilities": ("cross_entropy", F.cross_entropy, {}, lambda r: r.dirichlet([1] * 3, ROWS)),
    "smoothed": (
        nn.CrossEntropy(label_smoothing=0.2),
        F.cross_entropy,
        {"label_smoothing": 0.2},
        lambda r: r.integers(0, 3, ROWS),
    ),
}
ACTIVATIONS = {
    nn.ReLU: F.relu,
    nn.LeakyReLU: F.leaky_relu,
    nn.Sigmoid: F.sigmoid,
    nn.Tanh: F.tanh,
    nn.GELU: F.gelu,
    nn.SiLU: F.silu,
}


def compare_twenty_steps(optimizer, loss, rng, activation=nn.Tanh, weighted=False, l1=0, l2=0):
    ours, make_theirs = OPTIMIZERS[optimizer]
    our_loss, their_loss, loss_options, targets = LOSSES[loss]
    X, y = rng.normal(size=(ROWS, 5)), targets(rng)
    weights = rng.uniform(0, 3, ROWS) if weighted else np.ones(ROWS)
    layers = [nn.Dense(9, bias=False), nn.BatchNorm(), activation(), nn.Dense(7), nn.LayerNorm()]
    model = nn.Sequential([*layers, nn.Dense(3)], seed=0, dtype="float64").build((5,))
    arrays = [a for layer in jiggle(model, rng).layers for a in layer.parameters.values()]
    running = [model.layers[1].running_mean, model.layers[1].running_var]

    leaves = W1, gamma, beta, W2, b2, gain, shift, W3, b3 = list(map(leaf, arrays))
    mean, var = map(torch.tensor, running)

    def forward(rows, training):
        Z = F.batch_norm(F.linear(torch.tensor(rows), W1), mean, var, gamma, beta, training)
        A = F.layer_norm(F.linear(ACTIVATIONS[activation](Z), W2, b2), (7,), gain, shift)
        return F.linear(A, W3, b3)

    theirs = make_theirs([{"params": [p for p in leaves if p.ndim == k]} for k in (2, 1)])
    losses, penalties = torch.zeros((2, EPOCHS), dtype=torch.float64)
    for epoch, first in np.ndindex(EPOCHS, 5):
        rows = slice(first * BATCH, (first + 1) * BATCH)
        out = forward(X[rows], True)
        terms = their_loss(out, torch.tensor(y[rows]), reduction="none", **loss_options)
        value = (terms.reshape(len(out), -1) * leaf(weights[rows, None] / weights.mean())).mean()
        penalty = sum(l1 * W.abs().sum() + l2 / 2 * W.square().sum() for W in (W1, W2, W3)) / ROWS
        theirs.zero_grad()
        (value + penalty).backward()
        if ours.clip_norm:
            torch.nn.utils.clip_grad_norm_(leaves, ours.clip_norm)
        theirs.step()
        losses[epoch] += value.item() * len(out) / ROWS
        penalties[epoch] += penalty.item() / 5

    history = model.fit(
        X,
        y,
        loss=our_loss,
        optimizer=ours,
        regularizer=nn.L1L2(l1, l2),
        sample_weight=weights if weighted else None,
        epochs=EPOCHS,
        batch_size=BATCH,
        shuffle=False,
    )
    assert model.steps == 20
    for array, tensor in zip([*arrays, *running], [*leaves, mean, var], strict=True):
        assert_close(array, tensor)
    assert_close(history["loss"], losses)
    assert_close(history["penalty"], penalties)
    assert_close(model.predict(X), forward(X, False))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_twenty_steps(optimizer, loss, rng):
    compare_twenty_steps(optimizer, loss, rng)


@pytest.mark.parametrize("loss", LOSSES)
def test_twenty_steps_with_weights_and_penalties(loss, rng):
    compare_twenty_steps("clipped", loss, rng, weighted=True, l1=0.1, l2=0.5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_twenty_steps_with_each_activation(activation, rng):
    compare_twenty_steps("adam", "classes", rng, activation, l2=0.5)


@pytest.mark.parametrize("betas", [(0.0, 0.9), (0.5, 0.6)])
def test_adam_until_its_corrections_round_to_one(betas, rng):
    X = rng.normal(size=(ROWS, 5))
    y = 9 * X.sum(axis=1, keepdims=True) + 9  # out of reach, so that no step overshoots
    model = nn.Sequential([nn.Dense(1)], seed=0, dtype="float64").build((5,))
    W, b = map(leaf, model.layers[0].parameters.values())
    ours, theirs = nn.Adam(0.001, betas=betas), optim.Adam([W, b], 0.001, betas=betas)
    for _ in range(500):
        model.fit(X, y, loss="mse", optimizer=ours, epochs=1, batch_size=ROWS)
        theirs.zero_grad()
        F.mse_loss(F.linear(torch.tensor(X), W, b), torch.tensor(y)).backward()
        theirs.step()
    assert_close(model.layers[0].W, W)


def test_one_cycle_is_pytorchs():
    optimizer = optim.SGD([leaf(np.zeros(1))], 1.0)
    theirs = optim.lr_scheduler.OneCycleLR(optimizer, 0.4, total_steps=47)
    for step in range(47):
        assert nn.OneCycle(0.4, 47)(step) == pytest.approx(theirs.get_last_lr()[0], rel=1e-9)
        optimizer.step()
        theirs.step()


def both(size):
    return size if isinstance(size, tuple) else (size, size)


def padded(x, size, padding, value=0.0):
    (height, width), pixels = both(size), both(0 if padding == "valid" else padding)
    if padding == "same":
        return F.pad(x, ((width - 1) // 2, width // 2, (height - 1) // 2, height // 2), value=value)
    return F.pad(x, (pixels[1], pixels[1], pixels[0], pixels[0]), value=value)


def compare_images(layer, theirs, shape, backend, rng):
    """`theirs(x, parameters)` is channels first, and takes the parameters in the layers' order."""
    model = nn.Sequential([layer], seed=0, dtype="float64", backend=backend).build(shape)
    owners = [part for part in jiggle(model, rng)._network.all_layers if part.parameters]
    X = rng.normal(size=(3, *shape))
    x, leaves = leaf(X), [leaf(a) for part in owners for a in part.parameters.values()]
    parameters = (p.permute(0, 3, 1, 2) if p.ndim == 4 else p for p in leaves)
    expected = theirs(x.permute(0, 3, 1, 2), parameters).movedim(1, -1)
    upstream = rng.normal(size=expected.shape)
    expected.backward(torch.tensor(upstream))

    assert_close(model.forward(X, training=True), expected)
    assert_close(model.backward(upstream), x.grad)
    gradients = [gradient for part in owners for gradient in part.gradients.values()]
    for gradient, tensor in zip(gradients, leaves, strict=True):
        assert_close(gradient, tensor.grad)


@pytest.mark.parametrize("padding", ["same", "valid", 2, (0, 1)], ids=str)
@pytest.mark.parametrize("stride", [1, 2, (3, 2)], ids=str)
@pytest.mark.parametrize(
    "shape, filters, size",
    [((7, 9, 3), 5, 3), ((5, 5, 17), 19, 1), ((8, 7, 1), 1, (2, 5)), ((11, 7, 35), 9, (7, 4))],
    ids=str,
)
def test_convolution(shape, filters, size, stride, padding, backend, rng):
    layer = nn.Conv2D(filters, size, stride=stride, padding=padding)
    compare_images(
        layer, lambda x, p: F.conv2d(padded(x, size, padding), *p, stride), shape, backend, rng
    )


@pytest.mark.parametrize("padding", ["same", "valid", 1])
@pytest.mark.parametrize("stride", [None, 1, (2, 4)], ids=str)
@pytest.mark.parametrize("shape, size", [((7, 9, 3), 2), ((5, 8, 19), 3), ((9, 4, 1), (5, 2))])
def test_pooling(shape, size, stride, padding, backend, rng):
    def largest(x, parameters):
        return F.max_pool2d(padded(x, size, padding, -np.inf), size, stride)

    def mean(x, parameters):
        return F.avg_pool2d(padded(x, size, padding), size, stride)

    compare_images(nn.MaxPool2D(size, stride=stride, padding=padding), largest, shape, backend, rng)
    compare_images(nn.AvgPool2D(size, stride=stride, padding=padding), mean, shape, backend, rng)


def test_global_pooling(backend, rng):
    compare_images(nn.GlobalAvgPool2D(), lambda x, p: x.mean((2, 3)), (5, 7, 9), backend, rng)


@pytest.mark.parametrize("pool, stride, single", [("avg", 1, 4), ("max", 1, 17), ("max", 2, 0)])
def test_a_whole_inception_module(pool, stride, single, backend, rng):
    def theirs(x, parameters):
        def block(x, stride=1):
            W, gamma, beta = next(parameters), next(parameters), next(parameters)
            Z = F.conv2d(x, W, None, stride, W.shape[-1] // 2)
            return F.relu(F.batch_norm(Z, None, None, gamma, beta, training=True))

        parts = [block(x)] if single else []
        parts += [block(block(x), stride), block(block(block(x)), stride)]
        pooled = (F.avg_pool2d if pool == "avg" else F.max_pool2d)(x, 3, stride, 1)
        return torch.cat([*parts, block(pooled) if single else pooled], dim=1)

    module = nn.Inception(single, (3, 5), (2, 6), single, pool=pool, stride=stride)
    compare_images(module, theirs, (9, 7, 5), backend, rng)
