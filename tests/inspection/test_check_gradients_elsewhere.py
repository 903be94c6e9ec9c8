"""Slips that the starting values hide must be found, and right layers must pass, whatever their
domain."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import fastnn as nn

X = np.random.default_rng(0).normal(size=(6, 4))
STANDARD = (X - X.mean(axis=0)) / X.std(axis=0)
PROBABILITIES = expit(X)


class Formula(nn.Layer):
    """y = f(x, w) for each entry, with the two derivatives that it claims."""

    def __init__(self, start, f, by_x, by_w):
        self.start, self.formulas = start, (f, by_x, by_w)

    def build(self, input_shape):
        self.add_parameter("w", np.full(input_shape, self.start))

    def forward(self, x, training):
        self.x = x
        return self.formulas[0](x, self.w)

    def backward(self, dy):
        _, by_x, by_w = self.formulas
        self.dw += (dy * by_w(self.x, self.w)).sum(axis=0)  # right: each pass starts from zero
        return dy * by_x(self.x, self.w)


def at_least(x):
    return np.maximum(x, 1e-12)


def positive(x):
    if (x < 0).any():
        raise ValueError("negative")
    return x


def logit(p):
    return np.log(p / (1 - p))


# For each: the rows, w's start, the function, its two derivatives, and a slip in the first.
# fmt: off
FORMULAS = {
    "gain of one": (X, 1, lambda x, w: w * x, lambda x, w: w, lambda x, w: x, lambda x, w: 1),
    "shift of zero": (X, 0, lambda x, w: (x + w) ** 2, lambda x, w: 2 * (x + w),
                      lambda x, w: 2 * (x + w), lambda x, w: 2 * x),
    "tiny weights": (X, 1e-4, lambda x, w: np.tanh(w * x), lambda x, w: w / np.cosh(w * x) ** 2,
                     lambda x, w: x / np.cosh(w * x) ** 2, lambda x, w: w),
    "positive start": (X, 1, lambda x, w: abs(w) * x, lambda x, w: abs(w),
                       lambda x, w: np.sign(w) * x, lambda x, w: w),
    "positive rows": (PROBABILITIES, 0.25, lambda x, w: np.maximum(x, w * x),
                      lambda x, w: np.where(x > 0, 1, w), lambda x, w: np.minimum(x, 0),
                      lambda x, w: 1),
    "a cap": (X, 0, lambda x, w: np.clip(x, 0, 6) + w, lambda x, w: (x > 0) & (x < 6),
              lambda x, w: 1, lambda x, w: x > 0),
    "log": (PROBABILITIES, 1, lambda x, w: w * np.log(x), lambda x, w: w / x,
            lambda x, w: np.log(x), lambda x, w: 1 / x),
    "clamped log": (PROBABILITIES, 1, lambda x, w: w * np.log(at_least(x)), lambda x, w: w / x,
                    lambda x, w: np.log(x), lambda x, w: 1 / x),
    "refusing root": (PROBABILITIES, 1, lambda x, w: w * positive(x) ** 0.5,
                      lambda x, w: w / 2 / x**0.5, lambda x, w: x**0.5, lambda x, w: 0.5 / x**0.5),
    "logit": (PROBABILITIES, 0.5, lambda x, w: logit(x) * (1 + logit(w)),
              lambda x, w: (1 + logit(w)) / x / (1 - x), lambda x, w: logit(x) / w / (1 - w),
              lambda x, w: 1 / x / (1 - x)),
    "power": (PROBABILITIES, 1, lambda x, w: x**w, lambda x, w: w * x ** (w - 1),
              lambda x, w: x**w * np.log(x), lambda x, w: w),
    "variance": (X, 1, lambda x, w: x / w**0.5, lambda x, w: w**-0.5,
                 lambda x, w: -x / 2 / w**1.5, lambda x, w: 1 / w),
    "clamped scale": (X, 1, lambda x, w: x / at_least(w), lambda x, w: 1 / w,
                      lambda x, w: -x / w**2, lambda x, w: w),
    "above ten": (X + 15, 11, lambda x, w: np.log(x - 10) * (w - 10) ** 0.5,
                  lambda x, w: (w - 10) ** 0.5 / (x - 10),
                  lambda x, w: np.log(x - 10) / 2 / (w - 10) ** 0.5, lambda x, w: 1 / (x - 10)),
}
# fmt: on


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("seed", [0, 1])
def test_a_hidden_slip_is_found_and_its_right_twin_passes(name, seed):
    rows, start, f, by_x, by_w, slip = FORMULAS[name]
    report = nn.check_gradients(Formula(start, f, by_x, by_w), rows, seed=seed, samples=8)
    assert report, report
    report = nn.check_gradients(Formula(start, f, slip, by_w), rows, seed=seed, samples=8)
    assert report.culprits == ["0"] and "for its input (seen in a later step" in str(report)


class Norm(nn.Layer):
    """Batch norm, with one slip or none."""

    def __init__(self, slip=None):
        self.slip = slip

    def build(self, input_shape):
        self.add_parameter("gamma", np.ones(input_shape))
        self.add_parameter("beta", np.zeros(input_shape))
        self.mean, self.var = np.zeros(input_shape), np.ones(input_shape)

    def forward(self, x, training):
        mean, var = (x.mean(axis=0), x.var(axis=0)) if training else (self.mean, self.var)
        self.mean, self.var = 0.99 * self.mean + 0.01 * mean, 0.99 * self.var + 0.01 * var
        self.training, self.x, self.used_var = training, x, var
        self.z = (x - mean) / np.sqrt(var + 1e-5)
        self.y = self.gamma * self.z + self.beta
        return self.y

    def backward(self, dy):
        z = {"output for z": self.y, "input for z": self.x}.get(self.slip, self.z)
        self.dgamma, self.dbeta = (dy * z).sum(axis=0), dy.sum(axis=0)
        dz = dy if self.slip == "no gamma" else dy * self.gamma
        if self.training:
            rows = 6 if self.slip == "six rows" else len(dy)
            dz = dz - (dz.sum(axis=0) + self.z * (dz * self.z).sum(axis=0)) / rows
        variances = {"no eps": self.used_var, "no variance": 1}
        return dz / np.sqrt(variances.get(self.slip, self.used_var + 1e-5))


@pytest.mark.parametrize(
    "slip, training",
    [(slip, True) for slip in ("no gamma", "output for z", "input for z", "six rows", "no eps")]
    + [(slip, False) for slip in ("no gamma", "input for z", "no variance")],
)
def test_slips_in_batch_norm(slip, training):
    report = nn.check_gradients(Norm(slip), STANDARD, training=training)
    assert report.culprits == ["0"] and "later step" in str(report)


@pytest.mark.parametrize("training", [True, False])
def test_in_a_model_only_the_slip_is_blamed_and_nothing_changes(training):
    for slip, culprits in ((None, []), ("no gamma", ["1"])):
        model = nn.Sequential([nn.Dense(3), Norm(slip), nn.ReLU(), nn.Dense(2)], seed=0).build(4)
        report = nn.check_gradients(model, training=training)
        assert report.culprits == culprits and report.ok == (slip is None)
        assert (model.layers[1].gamma == 1).all() and not model.layers[1].mean.any()


class Linear(nn.Layer):
    """Starts as the identity, with one slip or none."""

    def __init__(self, slip=None):
        self.slip, self.first, self.total = slip, None, 0

    def build(self, input_shape):
        self.add_parameter("W", np.eye(*input_shape))
        self.add_parameter("b", np.zeros(input_shape))
        self.first_W = np.eye(*input_shape)

    def forward(self, x, training):
        if training and self.first is None:
            self.first = x
        self.x = x
        return x @ self.W + self.b

    def backward(self, dy):
        dW = (self.first if self.slip == "stale input" else self.x).T @ dy
        self.total = self.total + dW
        self.dW = self.total if self.slip == "never cleared" else dW
        self.db = np.ones(dy.shape[self.slip == "wrong axis"]) @ dy
        return dy @ {"no transpose": self.W, "stale W": self.first_W}.get(self.slip, self.W.T)


@pytest.mark.parametrize(
    "slip", [None, "no transpose", "stale W", "stale input", "never cleared", "wrong axis"]
)
def test_slips_in_a_square_linear_layer(slip):
    report = nn.check_gradients(Linear(slip), input_shape=(6,))
    assert report.ok == (slip is None) and ("later step" in str(report)) == (slip is not None)


def test_a_gradient_that_is_never_set_is_wrong_even_where_it_starts_at_zero():
    class Gated(nn.Layer):
        def build(self, input_shape):
            self.add_parameter("gate", 0.0)
            self.add_parameter("shift", 0.0)

        def forward(self, x, training):
            return x + self.gate * self.shift

        def backward(self, dy):
            self.dgate = dy.sum() * self.shift
            return dy

    assert "for its shift" in str(nn.check_gradients(Gated(), X))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("forgets", [False, True])
def test_a_layer_that_draws_from_its_seeded_generator(forgets, training):
    class Jitter(nn.Layer):
        def build(self, input_shape):
            self.add_parameter("g", np.ones(input_shape))

        def forward(self, x, training):
            self.x, self.noise = x, self.rng.normal(1, 0.3, x.shape)
            return self.g * x * self.noise

        def backward(self, dy):
            self.dg = (dy * self.x * self.noise).sum(axis=0)
            return dy * self.noise * (1 if forgets else self.g)

    report = nn.check_gradients(Jitter(), X, training=training, samples=8)
    assert report.ok != forgets and report.culprits == ["0"] * forgets


class Pairs(nn.Layer):
    """Takes only an even number of rows, and has a backward pass only for training."""

    def forward(self, x, training):
        self.mask = np.random.random(x.shape) < 0.5 if training else None
        swapped = x.reshape(-1, 2, x.shape[1])[:, ::-1].reshape(x.shape)
        return swapped * self.mask if training else swapped

    def backward(self, dy):
        return (dy * self.mask).reshape(-1, 2, dy.shape[1])[:, ::-1].reshape(dy.shape)


class Standardize(nn.Layer):
    """On one row its forward pass is finite, but its backward pass is 0 / 0."""

    def forward(self, x, training):
        self.centred, self.std = x - x.mean(axis=0), x.std(axis=0)
        return self.centred / (self.std + 1e-8)

    def backward(self, dy):
        z = self.centred / self.std
        return (dy - dy.mean(axis=0) - z * (dy * z).mean(axis=0)) / self.std


@pytest.mark.parametrize("layer", [Pairs, Standardize])
def test_a_layer_need_not_take_every_batch(layer):
    report = nn.check_gradients(layer(), X)
    assert report, report


def huber_without_its_tails(out, y):
    error = abs(out - y)
    return np.where(error < 1, error**2 / 2, error - 0.5).mean(), (out - y) / out.size


def squares_for_a_square_batch(out, y):
    return np.sum((out - y) ** 2) / len(out), 2 * (out - y) / out.shape[1]


def squares_without_weights(out, y, sample_weight=None):
    return np.average(np.sum((out - y) ** 2, axis=1), weights=sample_weight), 2 * (out - y) / len(y)


def clipped_log_loss(p, y):
    p = np.clip(p, 1e-7, 1 - 1e-7)
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)), (p - y) / (p * (1 - p)) / p.size


def guarded_cross_entropy(out, y):
    p = softmax(out, axis=1)
    return -np.sum(y * np.log(p + 1e-8)) / len(y), (p * y.sum(axis=1)[:, None] - y) / len(y)


def poisson_on_rates(rate, y):
    return np.mean(rate - y * np.log(rate)), (1 - y / rate) / rate.size


@pytest.mark.parametrize(
    "loss, culprits",
    [
        (huber_without_its_tails, ["loss"]),
        (squares_for_a_square_batch, ["loss"]),
        (squares_without_weights, ["loss"]),
        *[(loss, []) for loss in (clipped_log_loss, guarded_cross_entropy, poisson_on_rates)],
        *[(loss, []) for loss in ("mse", "mae", "huber", "poisson", "binary_cross_entropy")],
    ],
)
def test_losses(loss, culprits):
    report = nn.check_gradients(nn.Sigmoid(), X[:4], PROBABILITIES[2:], loss=loss)
    assert report.culprits == culprits and report.ok == (not culprits)
    assert ("later step" in str(report)) == bool(culprits)
