"""Networks of many kinds follow PyTorch in float64. Each is a module, and then a function of its
parameters `p` for PyTorch, which gives the loss of each row."""

import numpy as np
import pytest

import fastnn as nn
from fastnn import functional as F

torch = pytest.importorskip("torch")
T = torch.nn.functional

rng = np.random.default_rng(0)
ROWS, BATCH = 22, 8  # so the last batch is shorter
TABLE, SEQUENCES = rng.normal(size=(ROWS, 6)), rng.normal(size=(ROWS, 5, 3))
TARGET, LABELS, IDS = rng.normal(size=ROWS), np.arange(ROWS) % 3, rng.integers(7, size=(ROWS, 4))
ADJACENCY = (rng.random((5, 5)) < 0.4) + np.eye(5)
WEIGHTS = rng.random(ROWS)


def linear(p, name, x):
    return T.linear(x, p[f"{name}.W"], p[f"{name}.b"].reshape(-1))


def squared(out, y):
    return (out - y) ** 2


def as_given(out, y):
    return out


class Experts(nn.Module):
    data = TABLE, TARGET, lambda out, y: (out["y"] - y) ** 2 + 0.1 * out["balance"]

    def __init__(self):
        self.gate, self.experts = nn.Dense(3), [nn.Dense(1) for _ in range(3)]

    def forward(self, x):
        gates = F.softmax(self.gate(x))
        chosen = F.one_hot(gates.argmax(axis=1), 3)
        each = np.concatenate([expert(x) for expert in self.experts], axis=1)
        balance = (gates * chosen.mean(axis=0)).sum(axis=1)
        return {"y": (gates * chosen * each).sum(axis=1), "balance": balance}

    def in_torch(p, x, y):
        gates = linear(p, "gate", x).softmax(1)
        chosen = T.one_hot(gates.argmax(1), 3).double()
        each = torch.cat([linear(p, f"experts.{i}", x) for i in range(3)], 1)
        return ((gates * chosen * each).sum(1) - y) ** 2 + 0.1 * (gates * chosen.mean(0)).sum(1)


def contrast(z, y):
    others = 1 - np.eye(len(z))
    log_p = F.log_softmax(np.where(others, z @ z.T / 0.5, -1e9), axis=1)
    same = (y[:, None] == y[None, :]) * others
    return -(same * log_p).sum(axis=1) / np.maximum(same.sum(axis=1), 1)


class Contrastive(nn.Module):
    data = TABLE, LABELS, contrast

    def __init__(self):
        self.project = nn.Dense(4)

    def forward(self, x):
        z = self.project(x)
        return z / np.linalg.norm(z, axis=1, keepdims=True)

    def in_torch(p, x, y):
        z, own = T.normalize(linear(p, "project", x)), torch.eye(len(x), dtype=bool)
        log_p, same = (
            (z @ z.T / 0.5).masked_fill(own, -1e9).log_softmax(1),
            (y[:, None] == y) & ~own,
        )
        return -(same * log_p).sum(1) / same.sum(1).clamp(min=1)


class TwoTowers(nn.Module):
    data = {"a": TABLE, "b": IDS}, None, as_given

    def __init__(self):
        self.left, self.right = nn.Dense(3), nn.Embedding(7, 3)
        self.add_parameter("log_scale", 0.3)

    def forward(self, x):
        logits = np.exp(self.log_scale) * self.left(x["a"]) @ self.right(x["b"]).mean(axis=1).T
        rows = np.arange(logits.shape[0])
        return F.logsumexp(logits, axis=1) + F.logsumexp(logits, axis=0) - 2 * logits[rows, rows]

    def in_torch(p, x, y):
        right = p["right.W"][x["b"].long()].mean(1)
        logits = p["log_scale"].exp() * linear(p, "left", x["a"]) @ right.T
        return logits.logsumexp(1) + logits.logsumexp(0) - 2 * logits.diag()


class TiedAutoencoder(nn.Module):
    data = TABLE, TABLE, lambda out, y: np.mean(np.square(out - y), axis=-1)

    def build(self, input_shape):
        self.encode = nn.Dense(3)
        self.add_parameter("bias", np.zeros(input_shape))

    def forward(self, x):
        return F.sigmoid(self.encode(x)) @ self.encode.W + self.bias

    def in_torch(p, x, y):
        return ((linear(p, "encode", x).sigmoid() @ p["encode.W"] + p["bias"] - y) ** 2).mean(1)


class GraphConvolution(nn.Module):
    data = SEQUENCES, TARGET, squared

    def __init__(self):
        self.spread = ADJACENCY / ADJACENCY.sum(axis=1, keepdims=True)
        self.steps = {"first": nn.Dense(4), "second": nn.Dense(1)}

    def forward(self, x):
        h = F.relu(self.spread @ self.steps["first"](x))
        return np.einsum("ij,bjk->bik", self.spread, self.steps["second"](h)).max(axis=(1, 2))

    def in_torch(p, x, y):
        A = T.normalize(torch.tensor(ADJACENCY), p=1)
        out = A @ linear(p, "steps.second", (A @ linear(p, "steps.first", x)).relu())
        return (out.amax((1, 2)) - y) ** 2


class Hypernetwork(nn.Module):
    data = TABLE, TARGET, squared

    def __init__(self):
        self.maker = nn.Dense(15)

    def forward(self, x):
        W, v = np.split(self.maker(x[:, :2]), [12], axis=1)
        h = np.tanh(W.reshape(-1, 3, 4) @ x[:, 2:, None]).squeeze(-1)
        return np.einsum("bi,bi->b", h, v)

    def in_torch(p, x, y):
        W, v = linear(p, "maker", x[:, :2]).split([12, 3], 1)
        return (((W.reshape(-1, 3, 4) @ x[:, 2:, None]).tanh()[..., 0] * v).sum(1) - y) ** 2


class GradientPenalty(nn.Module):
    data = {"real": TABLE, "fake": TABLE[::-1] * 2}, None, as_given

    def __init__(self):
        self.hidden, self.score = nn.Dense(5), nn.Dense(1)

    def critic(self, x):
        return self.score(F.gelu(self.hidden(x)))[:, 0]

    def forward(self, x):
        slope = nn.grad(lambda v: self.critic(v).sum())(0.3 * x["real"] + 0.7 * x["fake"])
        penalty = (np.linalg.norm(slope, axis=1) - 1) ** 2
        return self.critic(x["fake"]) - self.critic(x["real"]) + 10 * penalty

    def in_torch(p, x, y):
        def critic(x):
            return linear(p, "score", T.gelu(linear(p, "hidden", x)))[:, 0]

        between = (0.3 * x["real"] + 0.7 * x["fake"]).requires_grad_()
        (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        return critic(x["fake"]) - critic(x["real"]) + 10 * (slope.norm(dim=1) - 1) ** 2


class MeanTeacher(nn.Module):
    data = TABLE, TARGET, lambda out, y: (out["y"] - y) ** 2 + out["gap"]

    def __init__(self):
        self.student = nn.Dense(2)
        self.add_state("average", np.zeros((2, 6)))
        self.add_state("count", 0.0)

    def forward(self, x, training):
        out = self.student(x)
        if training:
            self.count += 1
            self.average += (self.student.W - self.average) / self.count
        teacher = F.stop_gradient(x @ self.average.T)
        return {"y": out[:, 0], "gap": ((out - teacher) ** 2).sum(axis=1)}

    def in_torch(p, x, y):
        out = linear(p, "student", x)
        p["count"] = p["count"] + 1
        p["average"] = p["average"] + (p["student.W"].detach() - p["average"]) / p["count"]
        return (out[:, 0] - y) ** 2 + ((out - x @ p["average"].T) ** 2).sum(1)


class SpectralNorm(nn.Module):
    data = TABLE, TARGET, squared

    def __init__(self):
        self.add_parameter("W", "xavier", shape=(3, 6))
        self.add_state("u", np.ones(3))

    def forward(self, x, training):
        v = F.stop_gradient(self.W.T @ self.u)
        v /= np.linalg.norm(v)
        u = F.stop_gradient(self.W @ v)
        if training:
            self.u = u / np.linalg.norm(u)
        return np.tanh(x @ self.W.T / (self.u @ self.W @ v)).sum(axis=1)

    def in_torch(p, x, y):
        v = T.normalize(p["W"].T @ p["u"], dim=0).detach()
        p["u"] = T.normalize(p["W"] @ v, dim=0).detach()
        return ((x @ p["W"].T / (p["u"] @ p["W"] @ v)).tanh().sum(1) - y) ** 2


class Unrolled(nn.Module):
    data = {"steps": SEQUENCES, "length": LABELS + 2}, TARGET, squared

    def __init__(self):
        self.cell, self.norm = nn.Dense(4), nn.LayerNorm()

    def forward(self, x):
        h = np.zeros((x["steps"].shape[0], 4))
        for t in range(x["steps"].shape[1]):
            new = np.tanh(self.norm(self.cell(np.hstack([x["steps"][:, t], h]))))
            h = np.where((t < x["length"])[:, None], new, h)
        return h[:, -1]

    def in_torch(p, x, y):
        h, norm = y.new_zeros(len(y), 4), (p["norm.gamma"], p["norm.beta"])
        for t in range(5):
            z = linear(p, "cell", torch.cat([x["steps"][:, t], h], 1))
            h = torch.where((t < x["length"])[:, None], T.layer_norm(z, [4], *norm).tanh(), h)
        return (h[:, -1] - y) ** 2


class Factorization(nn.Module):
    data = IDS, LABELS > 0, lambda out, y: np.logaddexp(0, np.where(y, -out, out))

    def __init__(self):
        self.factors = nn.Embedding(7, 3)
        self.add_parameter("w", "zeros", shape=7)

    def forward(self, ids):
        v = self.factors(ids)
        return self.w[ids].sum(1) + 0.5 * (v.sum(1) ** 2 - (v**2).sum(1)).sum(1)

    def in_torch(p, x, y):
        v = p["factors.W"][x.long()]
        pairs = (v @ v.mT).triu(1).sum((1, 2))
        return T.binary_cross_entropy_with_logits(
            p["w"][x.long()].sum(1) + pairs, y, reduction="none"
        )


class Coupling(nn.Module):
    def __init__(self):
        self.affine = nn.Dense(6)

    def forward(self, x, log_det):
        kept, moved = np.split(x, 2, axis=1)
        scale, shift = np.split(np.tanh(self.affine(kept)), 2, axis=1)
        return np.concatenate([moved * np.exp(scale) + shift, kept], 1), log_det + scale.sum(1)


class Flow(nn.Module):
    data = TABLE, None, as_given

    def __init__(self):
        self.couplings = Coupling(), Coupling()

    def forward(self, x):
        log_det = 0
        for coupling in self.couplings:
            x, log_det = coupling(x[:, ::-1], log_det)
        return (x**2).sum(axis=1) / 2 - log_det

    def in_torch(p, x, y):
        log_det = 0
        for i in range(2):
            kept, moved = x.flip(1).chunk(2, 1)
            scale, shift = linear(p, f"couplings.{i}.affine", kept).tanh().chunk(2, 1)
            x, log_det = torch.cat([moved * scale.exp() + shift, kept], 1), log_det + scale.sum(1)
        return (x**2).sum(1) / 2 - log_det


class Quantizer(nn.Module):
    data = TABLE, None, as_given

    def __init__(self):
        self.encode, self.decode, self.codes = nn.Dense(2), nn.Dense(6), nn.Embedding(5, 2)

    def forward(self, x):
        z = self.encode(x)
        nearest = self.codes(np.argmin(((z[:, None] - self.codes.W) ** 2).sum(-1), axis=1))
        error = self.decode(z + F.stop_gradient(nearest - z)) - x
        return np.abs(error).mean(axis=1) + np.sum((nearest - F.stop_gradient(z)) ** 2, axis=1)

    def in_torch(p, x, y):
        z = linear(p, "encode", x)
        nearest = p["codes.W"][torch.cdist(z, p["codes.W"]).argmin(1)]
        error = linear(p, "decode", z + (nearest - z).detach()) - x
        return error.abs().mean(1) + ((nearest - z.detach()) ** 2).sum(1)


class LearnsToLearn(nn.Module):
    data = TABLE, None, as_given

    def __init__(self):
        self.add_parameter("w", nn.initializers.Normal(0.5), shape=5)
        self.add_parameter("rate", 0.1)

    def forward(self, x):
        def errors(w):
            return (np.sin(x[:, 1:] @ w) - x[:, 0]) ** 2

        return errors(self.w - self.rate * nn.grad(lambda w: errors(w).mean())(self.w))

    def in_torch(p, x, y):
        def errors(w):
            return ((x[:, 1:] @ w).sin() - x[:, 0]) ** 2

        (slope,) = torch.autograd.grad(errors(p["w"]).mean(), p["w"], create_graph=True)
        return errors(p["w"] - p["rate"] * slope)


class SqueezeAndExcite(nn.Module):
    data = SEQUENCES[..., None], TARGET, squared

    def __init__(self):
        self.conv, self.norm, self.excite = (
            nn.Conv2D(4, 2, padding=0, bias=False),
            nn.BatchNorm(),
            nn.Dense(4),
        )

    def forward(self, x):
        h = self.norm(self.conv(x)) + self.conv(x[:, ::-1])
        return (h * F.sigmoid(self.excite(h.mean(axis=(1, 2))))[:, None, None]).std(axis=(1, 2, 3))

    def in_torch(p, x, y):
        x, W = x.permute(0, 3, 1, 2), p["conv.W"].permute(0, 3, 1, 2)
        h = T.batch_norm(T.conv2d(x, W), None, None, p["norm.gamma"], p["norm.beta"], True)
        h = h + T.conv2d(x.flip(2), W)
        h = h * linear(p, "excite", h.mean((2, 3))).sigmoid()[..., None, None]
        return (h.std((1, 2, 3), correction=0) - y) ** 2


KINDS = [kind for kind in globals().copy().values() if hasattr(kind, "in_torch")]


def arrays_of(layer, prefix=""):
    found = {
        prefix + name: getattr(layer, name) for name in layer._parameters if "running" not in name
    }
    for path, inner in layer._named_sublayers().items() if isinstance(layer, nn.Module) else ():
        found |= arrays_of(inner, f"{prefix}{path}.")
    return found


def as_tensors(data, rows):
    if isinstance(data, dict):
        return {key: as_tensors(part, rows) for key, part in data.items()}
    return None if data is None else torch.tensor(data[rows].astype(float))


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_follows_pytorch(kind, backend):
    (X, y, loss), module = kind.data, kind()
    model = nn.Sequential([module], seed=1, dtype="float64", backend=backend)
    model.predict(X)
    p = {name: torch.tensor(start, requires_grad=True) for name, start in arrays_of(module).items()}
    state = [name for name, part in module._parameters.items() if not part.learned]
    optimizer = torch.optim.SGD([p[name] for name in p if name not in state], 0.02, momentum=0.9)
    p |= {name: p[name].detach() for name in state}

    totals = np.zeros(2)
    for epoch in range(2):
        for first in range(0, ROWS, BATCH):
            rows = slice(first, first + BATCH)
            losses = kind.in_torch(p, as_tensors(X, rows), as_tensors(y, rows))
            losses = losses * as_tensors(WEIGHTS / WEIGHTS.mean(), rows)
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()
            totals[epoch] += losses.sum().item()

    options = dict(epochs=2, batch_size=BATCH, shuffle=False, sample_weight=WEIGHTS)
    history = model.fit(
        X, y, loss=nn.RowLoss(loss), optimizer=nn.SGD(0.02, momentum=0.9), **options
    )
    np.testing.assert_allclose(history["loss"], totals / ROWS, rtol=1e-9)
    for name, array in arrays_of(module).items():
        np.testing.assert_allclose(array, p[name].detach(), rtol=1e-9, atol=1e-11, err_msg=name)
