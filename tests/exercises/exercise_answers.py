"""Right answers as source text, so that a test can make one slip in them."""

import linecache
import re

import numpy as np

import fastnn as nn

DENSE = """
class Answer(nn.Layer):
    def __init__(self, units):
        self.units = units

    def build(self, input_shape):
        W = self.rng.normal(size=(self.units, input_shape[0])) / input_shape[0] ** 0.5
        self.add_parameter("W", W, penalized=True)
        self.add_parameter("b", np.zeros(self.units))

    def forward(self, A, training):
        self.A = A
        self.Z = A @ self.W.T + self.b
        return self.Z

    def backward(self, dZ):
        self.dW = dZ.T @ self.A
        self.db = dZ.sum(axis=0)
        return dZ @ self.W
"""

DROPOUT = """
class Answer(nn.Layer):
    def __init__(self, p):
        self.p = p

    def forward(self, A, training):
        if not training:
            return A
        self.M = self.rng.random(A.shape) >= self.p
        return A * self.M / (1 - self.p)

    def backward(self, dA_d):
        return dA_d * self.M / (1 - self.p)
"""

BATCH_NORM = """
class Answer(nn.Layer):
    def __init__(self, eps=1e-5, update_rate=0.1):
        self.eps, self.rate = eps, update_rate

    def build(self, input_shape):
        self.add_parameter("gamma", np.ones(input_shape))
        self.add_parameter("beta", np.zeros(input_shape))
        self.running_mean, self.running_var = np.zeros(input_shape), np.ones(input_shape)

    def forward(self, Z, training):
        m, mean, var = len(Z), self.running_mean, self.running_var
        if training:
            mean = Z.mean(axis=0)
            var = Z.var(axis=0)
            self.running_mean += self.rate * (mean - self.running_mean)
            self.running_var += self.rate * (var * m / (m - 1) - self.running_var)
        self.Z, self.r = Z, 1 / np.sqrt(var + self.eps)
        self.Z_norm = (Z - mean) * self.r
        return self.gamma * self.Z_norm + self.beta

    def backward(self, dout):
        m, dbeta, dgamma = len(dout), dout.sum(0), (dout * self.Z_norm).sum(0)
        self.dgamma = dgamma
        self.dbeta = dbeta
        return self.gamma * self.r / m * (m * dout - dbeta - self.Z_norm * dgamma)
"""

L2 = """
def Answer(W, b, lam, n):
    penalty = lam / (2 * n) * np.sum(W**2)
    return penalty, lam / n * W, np.zeros_like(b)
"""

ADAM = """
class Answer(nn.Optimizer):
    moments = 2

    def __init__(self, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(lr)
        self.betas, self.eps = betas, eps

    def update(self, W, dW, moments, lr, step):
        (m, v), (b1, b2) = moments, self.betas
        m[...] = b1 * m + (1 - b1) * dW
        v[...] = b2 * v + (1 - b2) * dW**2
        m_hat, v_hat = m / (1 - b1**step), v / (1 - b2**step)
        W -= lr * m_hat / (np.sqrt(v_hat) + self.eps)
"""

ATTENTION = """
class Answer(nn.Layer):
    def __init__(self, causal=False):
        self.causal = causal

    def forward(self, x):
        Q, K, V = np.split(x, 3, axis=-1)
        _, time, d = Q.shape
        S = Q @ K.swapaxes(1, 2) / np.sqrt(d)
        if self.causal:
            S = np.where(np.tri(time, dtype=bool), S, -np.inf)
        E = np.exp(S - S.max(axis=-1, keepdims=True))
        P = E / E.sum(axis=-1, keepdims=True)
        self.kept = Q, K, V, P
        return P @ V

    def backward(self, dout):
        Q, K, V, P = self.kept
        dP = dout @ V.swapaxes(1, 2)
        dS = P * (dP - (dP * P).sum(-1, keepdims=True)) / Q.shape[-1] ** 0.5
        return np.concatenate([dS @ K, dS.swapaxes(1, 2) @ Q, P.swapaxes(1, 2) @ dout], axis=-1)
"""

SOURCES = dict(
    dense=DENSE, dropout=DROPOUT, batch_norm=BATCH_NORM, l2=L2, adam=ADAM, attention=ATTENTION
)


def defined_by(source):
    """The last thing that the source defines, with lines that a traceback finds, as in Jupyter."""
    name, namespace = f"cell {hash(source)}", {"__name__": "__main__", "np": np, "nn": nn}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return list(namespace.values())[-1]


def as_module(source):
    """Without its backward pass, and what it kept for that."""
    source = source.partition("    def backward")[0].replace("nn.Layer", "nn.Module")
    source = source.replace("self.rng.random(A.shape)", "nn.functional.uniform_like(A)")
    states = r'self.add_state("running_mean", \1); self.add_state("running_var", \2)'
    source = re.sub(r"self.running_mean, self.running_var = (.*), (.*)", states, source)
    return re.sub(r"self\.(A|Z|M|r|Z_norm|kept)\b", r"\1", source)


def answer(name, *edits, module=False):
    """The right answer, with each edit "old => new" made in it."""
    source = SOURCES[name]
    for edit in edits:
        old, new = edit.split(" => ")
        assert old in source, old
        source = source.replace(old, new)
    return defined_by(as_module(source) if module else source)
